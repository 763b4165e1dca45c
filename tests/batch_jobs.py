"""A job with no model, for testing the batch runner, and quick inputs for its commands."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageEnhance

from retinakit.datasets.inputs import collect_inputs
from retinakit.files import checksum
from retinakit.imaging.decode import unreadable_on_failure
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.card import Card, Graph
from retinakit.runs.batch import run_batch
from retinakit.runs.job import ItemResult, Work
from retinakit.runs.output import Output
from retinakit.runs.scans import Scan


@dataclass(frozen=True)
class Echo:
    """Answers with the text of its "model" file and of each input, and logs what it does."""

    home: Path

    def load(self, *, concurrent):
        model = Path(os.environ.get("ECHO_MODEL") or self.home / "model").read_text()
        if model == "too-big":
            os.kill(os.getpid(), signal.SIGKILL)
        self.log(f"load:{os.getpid()}")

        def run(task):
            self.log(task.path.name)
            with unreadable_on_failure():
                text = task.path.read_text()
                if (self.home / f"busy-{text}").exists():
                    raise OSError("busy")
            if text == "poison":
                os.kill(os.getpid(), signal.SIGKILL)
            if text == "odd":
                raise ValueError(text)
            if (self.home / f"stop-{text}").exists():
                raise KeyboardInterrupt
            if (self.home / f"unplug-{text}").exists():
                task.path.parent.rename(self.home / "unplugged")
            return ItemResult(f"{model} {text}{task.identity.patient}".encode())

        return Work(run, model)

    def log(self, line):
        with (self.home / "log").open("a") as stream:
            stream.write(f"{line}\n")

    def logged(self):
        """Since the last call."""
        lines = (self.home / "log").read_text().split()
        (self.home / "log").write_text("")
        return lines

    def run(self, *, source="in", pattern=None, overwrite=False, scheduler=None, last=None):
        """The lines of the table. `last` is called once the outputs are ready."""
        scans = [Scan(item) for item in collect_inputs(self.home / source, pattern)]
        output = Output(self.home / "out", ["table", "summary"], overwrite=overwrite)
        with run_batch(self, scans, output, "Echoing", scheduler=scheduler) as batch:
            lines = [outcome.error or outcome.content.decode() for _, outcome in batch]
            (batch.folder / "table").write_text("\n".join(lines))
            (batch.folder / "summary").write_text(str(len(lines)))
            if last:
                last()
        return (self.home / "out" / "table").read_text().splitlines()


def echo_in(home, texts="abcde"):
    (home / "in").mkdir()
    for number, text in enumerate(texts):
        (home / "in" / f"{number}.jpg").write_text(text)
    (home / "model").write_text("m")
    return Echo(home)


def write_photographs(folder, example):
    """Six that all differ, of three patients, and a broken file."""
    folder.mkdir()
    small = Image.open(example).reduce(3)
    for number in range(6):
        varied = ImageEnhance.Brightness(small).enhance(1 - 0.15 * number)
        varied.save(folder / f"{number // 2}_{'LR'[number % 2]}.jpg")
    (folder / "0_broken.jpg").write_text("no")
    return folder


def write_small_model(folder, classes=3):
    """Its logits mix a picture's mean colours, so it loads and answers at once."""
    from onnx import parser, save

    weights = ", ".join(f"{n * 7 % 11 / 999:f}" for n in range(3 * classes))
    graph = f"""<ir_version: 8, opset_import: ["" : 17]>
        small (float[1, 16, 16, 3] pixels)
            => (float[1, {classes}] logits, float[1, 3] features, float[1, 3, 16, 16] maps)
            <float[3, {classes}] weights = {{{weights}}}> {{
            maps = Transpose <perm = [0, 3, 1, 2]> (pixels)
            features = ReduceMean <axes = [1, 2], keepdims = 0> (pixels)
            logits = MatMul (features, weights)
        }}"""
    folder.mkdir()
    save(parser.parse_model(graph), file := folder / "encoder.onnx")
    encoder = Graph(
        file=file.name,
        sha256=checksum(file),
        architecture="none",
        precision="float32",
        preprocessing=Preprocessing(size=16, method="whole"),
    )
    names = [f"c{n}" for n in range(classes)]
    Card(name="small", task="multiclass", classes=names, graphs={"encoder": encoder}).write(folder)
    return folder


def files_in(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}
