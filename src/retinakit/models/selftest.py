"""Refuse a graph that this computer miscomputes, or whose outputs ignore the picture."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retinakit.errors import RetinakitError
from retinakit.imaging.field import through_aperture
from retinakit.models.card import Card, Graph
from retinakit.models.runner import Runner
from retinakit.settings import faults_named

KNOWN_OUTPUTS = "selftest.json"

_BANDS = 69  # a screener's logits are kept one by one, and larger outputs as means of parts
_TOLERANCE = 0.25  # log-odds; AVX, AVX2 and int8 simulated in floats differ by up to 0.09

_Outputs = dict[str, NDArray[np.float64]]


def tested_runner(folder: Path, graph: Graph, *, concurrent: bool, size: int) -> Runner:
    """A runner that gave the folder's known outputs or, if there are none, heeded its input."""
    runner, path = Runner(folder, graph, concurrent=concurrent, size=size), folder / KNOWN_OUTPUTS
    with faults_named(path):
        known = json.loads(path.read_bytes()).get(_key(graph, size)) if path.exists() else None
    if known is None:
        _heeding_outputs(runner, folder, graph, size)
        return runner
    outputs = _outputs(runner, graph, size)
    for name, values in known.items():
        if not (error := np.abs(outputs[name] - values).max()) <= _TOLERANCE:
            raise RetinakitError(
                f"{folder / graph.file} fails its self-test on this computer: its output {name!r} "
                f"is off by {error:.2g}. Reinstall openvino and retinakit, or use another computer."
            )
    return runner


def record_known_outputs(folder: Path) -> None:
    """Write a finished screener's self-test, on a computer where it is known to work."""
    graph = Card.read(folder).graphs["encoder"]
    size = graph.preprocessing.size
    outputs = _heeding_outputs(Runner(folder, graph, concurrent=False), folder, graph, size)
    known = {_key(graph, size): {name: x.round(2).tolist() for name, x in outputs.items()}}
    (folder / KNOWN_OUTPUTS).write_text(json.dumps(known, sort_keys=True) + "\n", "utf-8")


def _key(graph: Graph, size: int) -> str:
    return f"{graph.sha256} at {size}"


def _heeding_outputs(runner: Runner, folder: Path, graph: Graph, size: int) -> _Outputs:
    outputs, others = (_outputs(runner, graph, size, rings) for rings in (6, 20))
    name = "logits" if "logits" in outputs else "maps"
    if not 1e-6 < np.abs(outputs[name] - others[name]).max() < np.inf:
        raise RetinakitError(
            f"{folder / graph.file} fails its self-test: its outputs do not follow the picture."
        )
    return outputs


def _outputs(runner: Runner, graph: Graph, size: int, rings: int = 6) -> _Outputs:
    """For an orange field of rings, which passes through the graph's own preprocessing."""
    y, x = np.ogrid[0 : 1 : size * 1j, 0 : 1 : size * 1j]
    waves = np.sin((2 * np.pi * rings * (x * x + y * y)).astype(np.float32))
    picture = np.dstack([150 + 30 * waves, 80 + 20 * waves, 40 + 8 * waves]).astype(np.uint8)
    outputs = runner.outputs(graph.preprocessing.pixels(through_aperture(picture)))
    return {name: _band_means(values.ravel()) for name, values in outputs.items()}


def _band_means(values: NDArray[np.float32]) -> NDArray[np.float64]:
    bands = np.arange(len(values)) * min(_BANDS, len(values)) // len(values)
    return np.asarray(np.bincount(bands, values) / np.bincount(bands))
