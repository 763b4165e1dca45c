"""Run a screener of format 1, as users calibrated and adapted them, with its original results.

It has two graphs, runs up to four passes, and weighs them by the `judgement` in its card.
"""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt

from retinakit.clinical.conditions import CLASS_COUNT, CONDITION_IDS, DISC_CLASS, HEALTHY_CLASS
from retinakit.clinical.grading import Note
from retinakit.clinical.identity import Eye
from retinakit.clinical.probabilities import Probabilities, sigmoid
from retinakit.imaging.crop import resized
from retinakit.imaging.pixels import RGB
from retinakit.models.card import Card
from retinakit.models.selftest import tested_runner
from retinakit.screening.disc import Outline, centre_and_width, outline_of
from retinakit.screening.outputs import ScreenerOutputs
from retinakit.settings import Settings, faults_named

# Every number in this module is part of the format.
_GLAUCOMA, _ATROPHY = (CLASS_COUNT + CONDITION_IDS.index(x) for x in ("10.0", "10.1"))
_NO_LESION = -8.0


class _Fusion(Settings):
    scale: PositiveFloat = 1.0
    terms: dict[int, dict[str, float]] = {}  # noqa: RUF012
    """By output, the weight of each named score."""


class _Judgement(Settings):
    second_look: PositiveInt
    doubtful: tuple[float, float] = (0.0, 1.0)
    fusion: _Fusion = _Fusion()
    decisive: float = 0.0
    foreign: float = 1e9
    unusual: float = 1e9

    def fused(self, own: NDArray[np.floating], scores: Mapping[str, float]) -> NDArray[np.float64]:
        logits = self.fusion.scale * own.astype(np.float64)
        for output, weights in self.fusion.terms.items():
            values = {**scores, "own": float(own[output]), "bias": 1}
            logits[output] += sum(weight * values[name] for name, weight in weights.items())
        if "atrophy" in scores:
            lean = logits[_ATROPHY] - logits[_GLAUCOMA] + 3
            logits[_ATROPHY] = logits[_GLAUCOMA] + scores["atrophy"] + lean / 2
        ceiling = max(40 * (1 - scores["unusual"] / self.unusual), -2)
        logits[HEALTHY_CLASS] = min(logits[HEALTHY_CLASS], ceiling)
        return logits

    def needs_second_pass(self, chances: Probabilities) -> bool:
        if chances.referable <= self.doubtful[1]:
            return chances.referable >= self.doubtful[0]
        second, first = np.sort(chances.conditions)[-2:]
        return bool(first < self.decisive * (first + second))


class Format1Runner:
    """The graphs of a format 1 screener. Safe to share between threads."""

    def __init__(self, folder: Path, card: Card, *, concurrent: bool) -> None:
        with faults_named(folder / "card.json"):
            self._judgement = _Judgement.model_validate(card.judgement)
        encoder, lesions = card.graphs["encoder"], card.graphs["lesions"]
        self._preprocessing, self._lesion_preprocessing = (
            encoder.preprocessing,
            lesions.preprocessing,
        )
        self.size = lesions.preprocessing.size
        runner = partial(tested_runner, folder, concurrent=concurrent)
        self._encoder_at = cache(lambda size: runner(encoder, size=size))
        self._encoder_at(encoder.preprocessing.size)
        self._lesions = runner(lesions, size=self.size)

    def __call__(self, square: RGB, *, has_rim: bool = True) -> ScreenerOutputs:
        """The outputs for a cropped field of `size`."""
        judgement, first = self._judgement, self._encode(square, self._preprocessing.size)
        lesions = self._lesions.outputs(self._lesion_preprocessing.pixels(square))["maps"]
        lesions = np.pad(
            lesions[:, 3:-3, 3:-3], ((0, 0), (3, 3), (3, 3)), constant_values=_NO_LESION
        )
        smooth = np.asarray(cv2.GaussianBlur(first["disc"], (0, 0), 0.8), np.float32)
        disc = outline_of(smooth, surety=2)
        scores = {name: first[name].item() for name in ("right_eye", "clouded", "foreign")}
        scores |= {"red": _strength(lesions[0]), "bright": _strength(lesions[1])}
        patch = np.sort(first["unusual"], axis=None)[-4:].mean()
        scores["unusual"] = float(patch) + scores["foreign"] / 2
        scores["oedema"] = _at_fovea(lesions[1], disc, right_eye=scores["right_eye"] > 0)

        logits, maps = first["logits"], first["maps"]
        if judgement.needs_second_pass(Probabilities.from_logits(judgement.fused(logits, scores))):
            second = self._encode(square[:, ::-1], judgement.second_look)
            logits, maps = logits + 0.65 * (second["logits"] - logits), second["maps"][..., ::-1]
        if disc is not None and sigmoid(judgement.fused(logits, scores)[DISC_CLASS]) >= 0.15:
            closer = self._encode(_disc_crop(square, disc), self._preprocessing.size)
            scores["atrophy"] = closer["atrophy"].item()

        sureness = abs(scores["right_eye"]) / (2 if disc is None else 1)
        foreign = scores["foreign"] + (0 if has_rim else 2.25 * (1 + (disc is None)))
        return ScreenerOutputs(
            judgement.fused(logits, scores),
            first["features"],
            maps,
            lesions,
            oedema=float(sigmoid(scores["oedema"])),
            clouded=scores["clouded"] > 0,
            eye=None if sureness < 0.5 else Eye.RIGHT if scores["right_eye"] > 0 else Eye.LEFT,
            eye_is_certain=sureness >= 3,
            refusal=Note.NOT_COLOUR_FUNDUS if foreign > judgement.foreign else None,
            disc=disc,
        )

    def _encode(self, square: RGB, size: int) -> dict[str, NDArray[np.float32]]:
        return self._encoder_at(size).outputs(self._preprocessing.pixels(resized(square, size)))


def _strength(plane: NDArray[np.float32]) -> float:
    """The mean log-odds of the three surest lesions."""
    peaks = np.sort(plane[plane >= cv2.dilate(plane, np.ones((5, 5), np.uint8))])[::-1][:3]
    return float(np.pad(peaks, (0, 3 - len(peaks)), mode="edge").clip(min=-2).mean())


def _at_fovea(plane: NDArray[np.float32], disc: Outline | None, *, right_eye: bool) -> float:
    """The highest log-odds near where the fovea should be."""
    fovea, reach = np.full(2, 0.5), 0.3
    if disc is not None:
        centre, width = centre_and_width(disc)
        width = (width + 0.15) / 2
        fovea, reach = centre + width * np.array([-2.5 if right_eye else 2.5, 0.25]), 0.85 * width
    y, x = (np.indices(plane.shape) + 0.5) / len(plane)
    return float(plane[np.hypot(x - fovea[0], y - fovea[1]) < reach].max(initial=_NO_LESION))


def _disc_crop(square: RGB, outline: Outline) -> RGB:
    (centre, width), side = centre_and_width(outline), len(square)
    zoom = 1 / (2.2 * np.float32(width))
    matrix = np.column_stack([zoom * np.eye(2), side * (0.5 - zoom * centre)])
    return np.asarray(cv2.warpAffine(square, matrix, (side, side), flags=cv2.INTER_CUBIC), np.uint8)
