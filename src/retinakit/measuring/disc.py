"""The optic disc and its cup: position, ratios and the widths of the rim."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from skimage.measure import find_contours

from retinakit.measuring.maps import LEVEL, Map, Mask, Missing, Points, Values, sampled

DISC_MEASURES = ("disc_x", "disc_y", "disc_diameter")
RATIOS = ("cdr_vertical", "cdr_horizontal", "cdr_area")
RIMS = ("rim_inferior", "rim_superior", "rim_nasal", "rim_temporal")

# A disc's diameter as a share of the field's width, from a 60 degree field to a 15 degree one.
_SMALLEST, _LARGEST = 0.05, 0.5
_LEAST_SOLID, _LEAST_ROUND = 0.85, 0.55
_SMALLEST_CUP = 0.1  # of the disc's diameter


@dataclass(frozen=True)
class Shape:
    """A region without holes."""

    outline: Points
    centre: Points
    area: float

    @classmethod
    def largest_in(cls, plane: Map) -> Self | None:
        """The map's largest region, traced between its pixels; None if it has none."""
        left, top, width, height = cv2.boundingRect((plane > LEVEL).view(np.uint8))
        if not width:
            return None
        # The border of zeros closes an outline that meets the map's edge.
        window = np.pad(plane, 1)[top : top + height + 2, left : left + width + 2]
        outlines = (each[:, ::-1] + (left - 1, top - 1) for each in find_contours(window, LEVEL))
        outline = max(outlines, key=lambda each: cv2.contourArea(each.astype(np.float32)))
        moments = cv2.moments(outline.astype(np.float32))
        if (area := moments["m00"]) < 1:
            return None
        return cls(outline, np.array([moments["m10"], moments["m01"]]) / area, area)

    @property
    def diameter(self) -> float:
        """That of a circle of the same area."""
        return float(2 * np.sqrt(self.area / np.pi))

    def mask(self, side: int) -> Mask:
        """(side, side): the pixels whose centres lie inside, to within half a pixel."""
        corners = [self.outline.round().astype(np.int32)]
        return np.asarray(cv2.fillPoly(np.zeros((side, side), np.uint8), corners, 1) > 0)

    def span(self, through: Points, axis: int) -> tuple[float, float]:
        """Where a line through an inner point, along x (0) or y (1), first and last meets it."""
        along, beside = self.outline[:, axis], self.outline[:, 1 - axis] - through[1 - axis]
        before = np.flatnonzero(np.diff(beside > 0))
        part = beside[before] / (beside[before] - beside[before + 1])
        crossings = along[before] + part * (along[before + 1] - along[before])
        return float(crossings.min()), float(crossings.max())


def find_disc(plane: Map, lit: Mask) -> Shape | Missing:
    """The disc in its map, if it is whole, in view and of a size and shape that a disc can have."""
    disc = Shape.largest_in(plane)
    if disc is None or not _SMALLEST < disc.diameter / len(plane) < _LARGEST:
        return Missing("the optic disc was not found")
    # A mask stops a little short of the black, so the test looks just beyond the outline.
    beyond = disc.centre + 1.05 * (disc.outline - disc.centre)
    if (sampled(lit, beyond) > LEVEL).mean() < 0.9:
        return Missing("the optic disc is partly out of the field")
    outline = disc.outline.astype(np.float32)
    short, long = sorted(cv2.minAreaRect(outline)[1])
    solidity = disc.area / cv2.contourArea(cv2.convexHull(outline))
    if solidity < _LEAST_SOLID or short / long < _LEAST_ROUND:
        return Missing("the optic disc's outline is unclear")
    return disc


def find_cup(plane: Map, disc_plane: Map, disc: Shape) -> Shape | Missing:
    """The cup in its map, cut to the disc."""
    cup = Shape.largest_in(np.minimum(plane, disc_plane) * disc.mask(len(plane)))
    if cup is None or cup.diameter < _SMALLEST_CUP * disc.diameter:
        return Missing("no cup was found")
    return cup


def cup_measures(disc: Shape, cup: Shape, *, nose_on_right: bool | None) -> Values:
    """The cup-to-disc ratios, and the rim's widths on lines through the cup's centre."""
    horizontal, vertical = np.ptp(cup.outline, axis=0) / np.ptp(disc.outline, axis=0)
    (left, right), (top, bottom) = (
        np.abs(np.subtract(disc.span(cup.centre, axis), cup.span(cup.centre, axis))).tolist()
        for axis in (0, 1)
    )
    nasal, temporal = (right, left) if nose_on_right else (left, right)
    if nose_on_right is None:
        nasal = temporal = Missing("the nasal side cannot be told from the temporal")
    values = float(vertical), float(horizontal), cup.area / disc.area, bottom, top, nasal, temporal
    return dict(zip((*RATIOS, *RIMS), values, strict=True))
