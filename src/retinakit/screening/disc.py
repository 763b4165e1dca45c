"""The optic disc's outline, from the network's map of it."""

from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

Outline: TypeAlias = NDArray[np.float32]
"""(N, 2) x and y."""

_TRACED_SIDE = 448
_SMALLEST, _LARGEST = 0.06, 0.5  # of the field's width


@dataclass(frozen=True)
class Disc:
    """The outline of an optic disc."""

    in_picture: Outline
    """As shares of the cropped field's side."""
    in_photograph: Outline
    """In pixels of the upright photograph."""

    def __str__(self) -> str:
        """Left, top, right and bottom in the photograph."""
        corners = [*self.in_photograph.min(axis=0), *self.in_photograph.max(axis=0)]
        return " ".join(f"{value:.0f}" for value in corners)


def outline_of(logits: NDArray[np.float32], *, surety: float = 0.0) -> Outline | None:
    """Trace the region round a map's peak, if that reaches `surety` and the size fits a disc."""
    smooth = cv2.resize(logits, (_TRACED_SIDE,) * 2)
    _, peak, _, place = cv2.minMaxLoc(smooth)
    contours, _ = cv2.findContours(
        (smooth > 0).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    around = [each for each in contours if cv2.pointPolygonTest(each, place, False) >= 0]
    if peak < surety or not around:
        return None
    outline = (cv2.convexHull(around[0])[:, 0].astype(np.float32) + 0.5) / _TRACED_SIDE
    return outline if _SMALLEST < np.ptp(outline, axis=0).max() < _LARGEST else None


def centre_and_width(outline: Outline) -> tuple[NDArray[np.float32], float]:
    """The middle of an outline's bounding box, and its longer side."""
    low, high = outline.min(axis=0), outline.max(axis=0)
    return (low + high) / 2, float((high - low).max())


def filled(outline: Outline, side: int) -> NDArray[np.uint8]:
    """An outline as a (side, side) mask in 0..255."""
    mask = np.zeros((side, side), np.uint8)
    points = ((outline * side - 0.5) * 16).round().astype(np.int32)
    cv2.fillPoly(mask, [points], 255, shift=4)  # the points are in sixteenths of a pixel
    return mask
