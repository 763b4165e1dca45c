"""Run a screener's graph once, and read its outputs."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.grading import Note
from retinakit.clinical.identity import Eye
from retinakit.clinical.probabilities import sigmoid
from retinakit.imaging.field import brightest_channel
from retinakit.imaging.pixels import RGB
from retinakit.models.card import Card
from retinakit.models.screener_outputs import ATTRIBUTES
from retinakit.models.selftest import tested_runner
from retinakit.screening.disc import Outline, centre_and_width, filled, outline_of
from retinakit.screening.outputs import ScreenerOutputs

# Log-odds of a side: enough to name the eye, and enough to contradict a label.
_SURE_OF_SIDE, _CERTAIN_OF_SIDE = 1.5, 2.5
_FAINTEST_FOVEA = 0.25
# As shares of the field's width. The fovea lies about a third of it from the disc.
_NEAR_THE_CENTRE, _NEAR_THE_RIM = 0.15, 0.27
_MACULA = 0.1 * np.column_stack([f(np.linspace(0, 2 * np.pi, 24)) for f in (np.cos, np.sin)])
_LEAST_LIT = (0.75, 0.85)  # of the disc, and of the macula
_BLACK = 8


class ScreenerRunner:
    """A screener's graph. Safe to share between threads."""

    def __init__(self, folder: Path, card: Card, *, concurrent: bool) -> None:
        graph = card.graphs["encoder"]
        self.size, self._preprocessing = graph.preprocessing.size, graph.preprocessing
        self._runner = tested_runner(folder, graph, concurrent=concurrent, size=self.size)

    def __call__(self, square: RGB, *, has_rim: bool = True) -> ScreenerOutputs:
        """The outputs for a cropped field of `size`."""
        raw = self._runner.outputs(self._preprocessing.pixels(square))
        odds = dict(zip(ATTRIBUTES, raw["attributes"].tolist(), strict=True))
        chance = {name: float(sigmoid(value)) for name, value in odds.items()}
        disc, fovea = outline_of(raw["masks"][0]), _fovea_of(raw["masks"][1])
        # With no rim to go by, a field that was cut in half would look centred on its disc.
        disc_centred = (
            has_rim
            and disc is not None
            and _from_centre(centre_and_width(disc)[0]) < _NEAR_THE_CENTRE
            and (fovea is None or _from_centre(fovea) > _NEAR_THE_RIM)
        )
        hidden = _out_of_sight(square, disc, fovea)
        faults = {
            Note.BLURRED: chance["ungradable"],
            Note.DISC_HIDDEN: max(chance["disc_hidden"], hidden[0]),
        }
        if not disc_centred:  # such a field is not meant to show the macula
            faults[Note.MACULA_HIDDEN] = max(chance["macula_hidden"], hidden[1])
        refusals = {Note.NOT_COLOUR_FUNDUS: odds["not_fundus"], Note.OTHER_VIEW: odds["other_view"]}
        refusal = max(refusals, key=refusals.__getitem__)
        # Without both landmarks there is less to go by.
        sureness = abs(odds["right_eye"]) / (2 if disc is None or fovea is None else 1)
        eye = Eye.RIGHT if odds["right_eye"] > 0 else Eye.LEFT
        return ScreenerOutputs(
            raw["logits"],
            raw["features"],
            raw["maps"],
            lesions=raw["masks"][2:],
            oedema=chance["oedema"],
            clouded=odds["ungradable"] < 0,
            eye=eye if sureness >= _SURE_OF_SIDE else None,
            eye_is_certain=sureness >= _CERTAIN_OF_SIDE,
            refusal=refusal if refusals[refusal] > 0 else None,
            disc=disc,
            fovea=fovea,
            disc_centred=disc_centred,
            faults=faults,
        )


def _fovea_of(logits: NDArray[np.float32]) -> NDArray[np.float64] | None:
    """The centre of the map's highest hill, as shares of the side."""
    chances, side = cv2.blur(sigmoid(logits), (3, 3)), len(logits)
    _, peak, _, (left, top) = cv2.minMaxLoc(chances)
    if peak < _FAINTEST_FOVEA:
        return None
    y, x = np.mgrid[:side, :side]
    weights = (chances - peak / 2).clip(min=0) * (np.hypot(x - left, y - top) < side / 8)
    return np.array([(np.average(each, weights=weights) + 0.5) / side for each in (x, y)])


def _out_of_sight(
    square: RGB, disc: Outline | None, fovea: NDArray[np.floating] | None
) -> list[bool]:
    """Whether the disc, and the macula, was not found or lies too far in the black."""
    lit = brightest_channel(square[::4, ::4]) > _BLACK
    macula = None if fovea is None else (fovea + _MACULA).astype(np.float32)
    areas = (np.zeros_like(lit) if x is None else filled(x, len(lit)) > 0 for x in (disc, macula))
    return [
        bool((lit & area).sum() <= least * area.sum())
        for area, least in zip(areas, _LEAST_LIT, strict=True)
    ]


def _from_centre(point: NDArray[np.floating]) -> float:
    return float(np.hypot(*(point - 0.5)))
