"""The optic disc's outline, from the encoder's map of it."""

from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.imaging.pixels import RGB

Outline: TypeAlias = NDArray[np.float32]
"""(N, 2) x and y."""

_TRACED_SIDE = 448
_SMALLEST, _LARGEST = 0.06, 0.5  # of the field's width
_SURE = 2.0  # log-odds that some part of a disc must reach
_CROP_IN_DISCS = 2.2


@dataclass(frozen=True)
class Disc:
    in_picture: Outline
    """As shares of the cropped field's side."""
    in_photograph: Outline
    """In pixels of the upright photograph."""

    def __str__(self) -> str:
        """Left, top, right and bottom in the photograph."""
        corners = [*self.in_photograph.min(axis=0), *self.in_photograph.max(axis=0)]
        return " ".join(f"{value:.0f}" for value in corners)


def outline_of(logits: NDArray[np.float32]) -> Outline | None:
    """Of the surest region, as shares of the side; None if nothing there is like a disc."""
    smooth = cv2.resize(cv2.GaussianBlur(logits, (0, 0), 0.8), (_TRACED_SIDE,) * 2)
    _, peak, _, place = cv2.minMaxLoc(smooth)
    contours, _ = cv2.findContours(
        (smooth > 0).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    around = [each for each in contours if cv2.pointPolygonTest(each, place, False) >= 0]
    if peak < _SURE or not around:
        return None
    outline = (cv2.convexHull(around[0])[:, 0].astype(np.float32) + 0.5) / _TRACED_SIDE
    return outline if _SMALLEST < np.ptp(outline, axis=0).max() < _LARGEST else None


def disc_crop(square: RGB, outline: Outline) -> RGB:
    """The disc and its surroundings, enlarged to the size of `square`."""
    side, low, high = len(square), outline.min(axis=0), outline.max(axis=0)
    zoom = 1 / (_CROP_IN_DISCS * (high - low).max())
    matrix = np.column_stack([zoom * np.eye(2), side * (0.5 - zoom * (low + high) / 2)])
    crop = cv2.warpAffine(square, matrix, (side, side), flags=cv2.INTER_CUBIC)
    return np.asarray(crop, dtype=np.uint8)
