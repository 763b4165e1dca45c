"""Read the lesion network's map: where it marks bleeds and deposits, and how surely."""

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.screening.disc import Outline

RED, BRIGHT = 0, 1
"""Planes of the map: microaneurysms and bleeds; exudates, cotton-wool spots and drusen."""
EDGE = 3
"""Cells at the border of a map, which see too little around them to be trained or trusted."""
_APART = np.ones((5, 5), np.uint8)
_SUREST = 3
_FAINT = -2.0  # a smooth or hazy picture is no proof of health
_NOTHING = -8.0
_USUAL_DISC = 0.15  # of the field's width
_TO_FOVEA, _FOVEAL = (2.5, 0.25), 0.85  # in disc widths


def trimmed(maps: NDArray[np.float32]) -> NDArray[np.float32]:
    inner = maps[:, EDGE:-EDGE, EDGE:-EDGE]
    return np.pad(inner, ((0, 0), (EDGE, EDGE), (EDGE, EDGE)), constant_values=_NOTHING)


def peaks(plane: NDArray[np.float32], count: int) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """The `count` highest separate log-odds, and their (count, 2) rows and columns."""
    summits = np.flatnonzero(plane >= cv2.dilate(plane, _APART))
    highest = summits[np.argsort(-plane.ravel()[summits])]
    highest = np.pad(highest[:count], (0, max(0, count - len(highest))), mode="edge")
    places = np.column_stack(np.unravel_index(highest, plane.shape))
    return plane.ravel()[highest], places


def lesion_clues(maps: NDArray[np.float32]) -> dict[str, float]:
    """For each kind, the mean log-odds of the surest few."""
    return {
        name: float(peaks(maps[plane], _SUREST)[0].clip(min=_FAINT).mean())
        for name, plane in (("red", RED), ("bright", BRIGHT))
    }


def oedema_clue(maps: NDArray[np.float32], disc: Outline | None, *, right_eye: bool) -> float:
    """The log-odds of hard exudates at the fovea, which is how a photograph shows oedema."""
    fovea, reach = np.full(2, 0.5), 2 * _USUAL_DISC
    if disc is not None:
        # An outline is a noisy ruler, so it is averaged with the usual width.
        width = (np.ptp(disc, axis=0).max() + _USUAL_DISC) / 2
        middle = (disc.min(axis=0) + disc.max(axis=0)) / 2
        fovea = middle + width * np.multiply(_TO_FOVEA, (-1 if right_eye else 1, 1))
        reach = _FOVEAL * width
    y, x = (np.indices(maps.shape[1:]) + 0.5) / maps.shape[1]
    near = maps[BRIGHT][np.hypot(x - fovea[0], y - fovea[1]) < reach]
    return float(near.max(initial=_NOTHING))
