"""The inputs that interfaces.py times, made when first asked for and kept in one folder."""

import itertools
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
from PIL import Image
from pydicom.uid import OphthalmicPhotography8BitImageStorage
from scipy.special import softmax
from screening import link_as_patients
from service import fill
from timing import RETINAKIT

from retinakit.datasets.folders import images_in
from retinakit.service.access.actors import COMMAND_LINE
from retinakit.service.access.sites import issue_token
from retinakit.service.programme import Programme

_CONVERTED = 8
# Networks that cost next to nothing, so that what is timed is everything round them.
_TINY = "pretrained = false\nprobe = true\nimages = { sizes = [64] }\n"
_TEXTS = {
    "recipe": f'name = "tiny"\nbackbones = ["test_convnext"]\n{_TINY}',
    "study": f'backbones = ["test_convnext", "test_resnet"]\nfolds = 2\n[changes]\n{_TINY}',
    "mae": 'backbone = "test_vit"\npretrained = false\nsize = 64\nepochs = 1\ndecoder_depth = 1\n',
}


def simulate(rows: int, classes: int, noise_seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Labels, ever rarer from class to class, and a fair model's probabilities."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, classes + 1)
    labels = rng.choice(classes, rows, p=shares / shares.sum())
    noise = (np.random.default_rng(noise_seed) if noise_seed else rng).normal(size=(rows, classes))
    return labels, softmax(2 * (noise + 3 * np.eye(classes)[labels]), axis=1).round(6)


def _kept(make: Callable[..., None]) -> Callable[..., Path]:
    """For a method that writes `path`. It is renamed into place, so no half-made input is kept."""

    @wraps(make)
    def made(self: "Inputs", name: str, *settings: object) -> Path:
        path = self.folder / "-".join([*map(str, settings), name])
        if not path.exists():
            partial = self.folder / f"partial-{path.name}"
            shutil.rmtree(partial, ignore_errors=True)
            make(self, partial, *settings)
            partial.rename(path)
        return path

    return made


@dataclass(frozen=True)
class Inputs:
    camera_files: Path
    different: Path
    folder: Path

    def path(self, name: str, size: int, classes: int) -> Path:
        """What $name stands for in a case."""
        match name:
            case "jpeg" | "png" | "dicom" | "reduced":
                return self._photographs("photographs", name, size)
            case "photograph":
                return min(images_in(self.camera_files))
            case "programme":
                return self._programme("programme", size)
            case "labelled":
                return self._labelled("labelled.csv", size, classes)
            case "model":
                return self._trained("trained", classes) / "model"
            case "predictions" | "rival" | "patients" | "unlabelled" | "truth":
                return self._predictions("table.csv", name, size, classes)
            case "scans" | "diagnoses":
                return self._records("table.csv", name, size)
        (path := self.folder / f"{name}.toml").write_text(_TEXTS[name])
        return path

    @_kept
    def _photographs(self, path: Path, kind: str, size: int) -> None:
        source = self.different if kind == "reduced" else self.camera_files
        if kind in ("png", "dicom"):
            source = self._converted("converted", kind)
        link_as_patients(list(images_in(source)), size, path)

    @_kept
    def _converted(self, path: Path, kind: str) -> None:
        path.mkdir()
        photos = list(images_in(self.camera_files))
        for number, photo in enumerate(photos[:: -(-len(photos) // _CONVERTED)]):
            picture = Image.open(photo).convert("RGB")
            if kind == "png":
                picture.save(path / f"{number}.png", compress_level=1)
            else:
                dataset = pydicom.Dataset()
                dataset.SOPClassUID, dataset.Modality = OphthalmicPhotography8BitImageStorage, "OP"
                dataset.set_pixel_data(np.asarray(picture), "RGB", 8)
                dataset.save_as(path / f"{number}.dcm", enforce_file_format=True, implicit_vr=False)

    @_kept
    def _labelled(self, path: Path, size: int, classes: int) -> None:
        """No photograph twice, since `train` and `audit` look for copies. Labels are arbitrary."""
        photos = [photo.resolve() for photo in itertools.islice(images_in(self.different), size)]
        if len(photos) < size:
            sys.exit(f"{self.different} has fewer than {size} photographs.")
        labels = np.arange(size) % classes
        pd.DataFrame({"image": photos, "label": labels}).to_csv(path, index=False)

    @_kept
    def _trained(self, path: Path, classes: int) -> None:
        table = pd.read_csv(self.path("labelled", max(classes + 4, 12), classes))
        table["split"] = ["train"] * (len(table) - 4) + ["val", "val", "test", "test"]
        table.to_csv(listing := self.folder / "to-train.csv", index=False)
        recipe, task = self.path("recipe", 0, 0), "binary" if classes == 2 else "multiclass"
        subprocess.run(
            [RETINAKIT, "train", listing, "--recipe", recipe, "--task", task, "--out", path],
            check=True,
            stdout=subprocess.DEVNULL,
        )

    @_kept
    def _predictions(self, path: Path, kind: str, size: int, classes: int) -> None:
        labels, scores = simulate(size, classes, noise_seed=kind == "rival")
        rows = pd.Series(np.arange(size))
        table = pd.DataFrame({"image": rows.map("photos/{:07}.jpg".format), "label": labels})
        if kind == "patients":
            table = table.assign(patient=rows // 2, eye=np.where(rows % 2, "right", "left"))
            table = table.assign(site=rows // 2 % 5, age=30 + rows // 2 * 7919 % 60)
        if kind == "truth":  # as another person would list them
            table = table.assign(image=rows.map("{:07}".format)).sample(frac=1, random_state=0)
        else:
            table = table.join(pd.DataFrame(scores).add_prefix("p_"))
        table.drop(columns=["label"] * (kind == "unlabelled")).to_csv(path, index=False)

    @_kept
    def _programme(self, path: Path, cases: int) -> None:
        with Programme(path) as programme:
            issue_token(programme, COMMAND_LINE, "Benchmark")
            fill(programme, cases)

    @_kept
    def _records(self, path: Path, kind: str, size: int) -> None:
        rng, rows = np.random.default_rng(len(kind)), pd.Series(np.arange(size))
        dates = np.datetime64("2010-01-01") + rng.integers(5000, size=size)
        if kind == "scans":
            columns = {"image": rows.map("{}.jpg".format), "patient": rows // 2}
            columns |= {"eye": np.where(rows % 2, "right", "left"), "age": 40 + rows // 2 % 50}
        else:
            codes = rng.choice(["I50.1", "I10", "E11.9", "H35.3", "J45"], size)
            columns = {"patient": rng.integers(-(-size // 2), size=size), "code": codes}
        pd.DataFrame(columns).assign(date=dates).to_csv(path, index=False)
