"""Run a model folder's graphs without PyTorch."""

import sys
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retinakit.errors import RetinakitError
from retinakit.files import checksum
from retinakit.models.card import Graph
from retinakit.parallel import core_count

# Importing OpenVINO sends a usage event and writes to the home folder, unless this import fails.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino  # noqa: E402

# One for the process: its libraries are unloaded with it, even under threads still in them.
_CORE = openvino.Core()
# OpenVINO sets up its NumPy bindings on first use, and two threads doing so at once deadlock.
_FIRST_INFERENCE = threading.Lock()
_BINDINGS_READY = threading.Event()


@dataclass(frozen=True)
class Outputs:
    """What every model's graph gives for one picture."""

    logits: NDArray[np.float32]  # (outputs,)
    features: NDArray[np.float32]  # (width,)
    maps: NDArray[np.float32]
    """(outputs, rows, columns) class activation maps; each one's mean is its logit."""


def checked_path(folder: Path, graph: Graph) -> Path:
    """A graph's file, once its checksum has been found right."""
    path = folder / graph.file
    if not path.is_file() or checksum(path) != graph.sha256:
        raise RetinakitError(f"{path} is missing or damaged: its checksum is not the card's.")
    return path


class Runner:
    """A compiled graph, callable from any number of threads."""

    def __init__(
        self, folder: Path, graph: Graph, *, concurrent: bool, size: int | None = None
    ) -> None:
        """`concurrent` gives each core a picture of its own: more a second, but each is slower.

        A convolutional graph can take another `size` than its own.
        """
        model = _CORE.read_model(checked_path(folder, graph))
        if size not in (None, graph.preprocessing.size):
            model.reshape([1, size, size, 3])
        cores = core_count()
        settings = {
            "NUM_STREAMS": cores if concurrent else 1,
            "INFERENCE_NUM_THREADS": cores,
            # Left alone, some processors switch to 16 bits and give other probabilities.
            "INFERENCE_PRECISION_HINT": "f32",
            # Pinned threads would wait for a core that is busy decoding while another is idle.
            "ENABLE_CPU_PINNING": False,
        }
        try:
            compiled = _CORE.compile_model(model, "CPU", settings)
        except RuntimeError as error:
            raise RetinakitError(
                f"OpenVINO cannot run {folder / graph.file} on this processor "
                f"({str(error).strip().splitlines()[-1]}). One from Intel or AMD needs AVX, "
                "which many Celerons, Pentiums and Atoms lack."
            ) from error
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(cores if concurrent else 1):
            self._idle.put(compiled.create_infer_request())

    def __call__(self, pixels: NDArray[np.float32]) -> Outputs:
        outputs = self.outputs(pixels)
        return Outputs(outputs["logits"], outputs["features"], outputs["maps"])

    def outputs(self, pixels: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        """All of the graph's outputs for (size, size, 3) pixels, by name."""
        request = self._idle.get()
        try:
            with nullcontext() if _BINDINGS_READY.is_set() else _FIRST_INFERENCE:
                outputs = request.infer(pixels[None])
                _BINDINGS_READY.set()
        finally:
            self._idle.put(request)
        return {name: values[0] for port, values in outputs.items() for name in port.names}
