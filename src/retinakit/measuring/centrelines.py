"""A map of vessels as smooth centrelines, cut at their junctions, with a width at each point."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.morphology import skeletonize

from retinakit.measuring.maps import LEVEL, Map, Mask, Points, distance_to_edge

# As shares of the field's width. In a 45 degree field, 0.01 is about 130 micrometres.
_LONGEST_SPUR = 0.015
_WIDEST_VESSEL = 0.04
_SMOOTHING = 0.012
_FEWEST_POINTS = 4


@dataclass(frozen=True)
class Centrelines:
    """Points about a pixel apart, in order along each segment, one segment after another."""

    points: Points
    segments: NDArray[np.intp]
    """The number of each point's segment, from 0."""
    widths: NDArray[np.float64]
    """From edge to edge, at right angles to the centreline."""

    @property
    def steps(self) -> NDArray[np.float64]:
        """Each point's distance from the one before it; 0 at the start of a segment."""
        distances = np.hypot(*np.diff(self.points, axis=0, prepend=self.points[:1]).T)
        return np.where(np.diff(self.segments, prepend=-1) == 0, distances, 0)


def trace(vessels: Map, region: Mask) -> Centrelines:
    """The centrelines of the vessels that lie in `region`."""
    side, mask = len(vessels), vessels > LEVEL
    skeleton = _without_spurs(skeletonize(mask), _LONGEST_SPUR * side) & region
    paths = [path for path in _paths(skeleton) if len(path) >= _FEWEST_POINTS]
    if not paths:
        return Centrelines(np.zeros((0, 2)), np.zeros(0, np.intp), np.zeros(0))
    pixels, reach = np.concatenate(paths), max(2, round(_SMOOTHING * side))
    segments = np.repeat(np.arange(len(paths)), list(map(len, paths)))
    windows = _windows(pixels.astype(float), segments, reach)
    # A parabola through each window keeps its bends. Importing SciPy's filter takes a second.
    _, slope, value = np.linalg.pinv(np.vander(np.arange(-reach, reach + 1), 3))
    points, along = value @ windows, slope @ windows
    across = along[:, ::-1] * (1, -1) / np.hypot(*along.T).clip(min=1e-9)[:, None]
    left, right = (
        distance_to_edge(vessels, points, sign * across, _WIDEST_VESSEL * side / 2)
        for sign in (1, -1)
    )
    # A skeleton is up to a pixel off centre. At a junction, a ray runs down the other branch.
    nearer = np.minimum(left, right) + 1.5
    left, right = np.minimum(left, nearer), np.minimum(right, nearer)
    centred = points + across * (left - right)[:, None] / 2
    return Centrelines(value @ _windows(centred, segments, reach), segments, left + right)


def _neighbours(skeleton: Mask) -> NDArray[np.uint8]:
    """How many neighbours each of a skeleton's pixels has; 0 elsewhere."""
    ones = skeleton.view(np.uint8)
    around = cv2.boxFilter(ones, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return np.asarray((around - ones) * ones, np.uint8)


def _without_spurs(skeleton: Mask, longest: float) -> Mask:
    """Drop short dead ends. A ragged edge makes them, and each would cut its vessel in two."""
    neighbours = _neighbours(skeleton)
    count, labels = cv2.connectedComponents((skeleton & (neighbours < 3)).view(np.uint8))
    spurs = np.zeros(count, bool)
    spurs[labels[neighbours == 1]] = True
    spurs &= np.bincount(labels[skeleton], minlength=count) < longest
    return np.asarray(skeletonize(skeleton & ~spurs.take(np.asarray(labels, np.int32))))


def _paths(skeleton: Mask) -> list[NDArray[np.int32]]:
    """The (N, 2) pixels of each stretch between junctions, from one end to the other."""
    stretches = skeleton & (_neighbours(skeleton) < 3)
    ends = _neighbours(stretches) == 1
    contours, _ = cv2.findContours(stretches.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    paths = []
    # The contour of a thin line runs to one end, to the other, and back to where it began.
    for contour in contours:
        pixels = np.asarray(contour[:, 0], np.int32)
        if len(turns := np.flatnonzero(ends[pixels[:, 1], pixels[:, 0]])) == 2:
            paths.append(pixels[turns[0] : turns[1] + 1])
    return paths


def _windows(points: Points, segments: NDArray[np.intp], reach: int) -> Points:
    """(N, 2 * reach + 1, 2): each point's neighbours along its segment, continued past its ends."""
    first = np.searchsorted(segments, segments)[:, None]
    last = np.searchsorted(segments, segments, side="right")[:, None] - 1
    wanted = np.arange(len(points))[:, None] + np.arange(-reach, reach + 1)
    nearest = wanted.clip(first, last)
    return np.asarray(2 * points[nearest] - points[(2 * nearest - wanted).clip(first, last)])
