"""Density, fractal dimension, width and tortuosity of a tree of vessels."""

import numpy as np

from retinakit.measuring.centrelines import Centrelines
from retinakit.measuring.maps import LEVEL, Map, Mask, Missing, Points, Values

TREE_MEASURES = ("density", "fractal_dimension", "width", "tortuosity")

# As shares of the field's width, so that the size of the file does not count.
_LEAST_LENGTH = 0.5
_STRETCH = 0.03
_BOXES = 2.0 ** -np.arange(3, 7)
_GRIDS = 8


def tree_measures(kind: str, vessels: Map, lines: Centrelines, region: Mask) -> Values:
    """The `TREE_MEASURES` of one `kind` of vessel, whose centrelines in `region` are `lines`."""
    side, steps = len(vessels), lines.steps
    long = np.bincount(lines.segments, steps) > _STRETCH * side
    if steps[long[lines.segments]].sum() < _LEAST_LENGTH * side:
        too_little = Missing(f"too little {kind} was found to measure")
        return {f"{kind}_{name}": too_little for name in TREE_MEASURES}
    return {
        f"{kind}_density": float((vessels[region] > LEVEL).mean()),
        f"{kind}_fractal_dimension": fractal_dimension(lines.points / side),
        f"{kind}_width": mean_width(lines),
        f"{kind}_tortuosity": tortuosity(lines, _STRETCH * side),
    }


def mean_width(lines: Centrelines) -> float:
    """The width averaged over the length of the centrelines."""
    return float(np.average(lines.widths, weights=lines.steps))


def tortuosity(lines: Centrelines, length: float) -> float:
    """Arc over chord, pooled over every stretch of this `length` that holds no junction.

    Whole segments would not do: a faint branch, seen in one photograph and not in the next,
    halves an arcade and changes its ratio.
    """
    along = np.cumsum(lines.steps)
    ends = np.searchsorted(along, along + length)
    starts = np.flatnonzero(np.append(lines.segments, -1)[ends] == lines.segments)
    chords = np.hypot(*(lines.points[ends[starts]] - lines.points[starts]).T)
    return float((along[ends[starts]] - along[starts]).sum() / chords.sum())


def fractal_dimension(points: Points) -> float:
    """The box-counting dimension of (N, 2) points in the unit square.

    The counts are averaged over turned and shifted grids, so that no one grid's luck decides.
    """
    counts = np.zeros(len(_BOXES))
    for share in np.arange(_GRIDS) / _GRIDS:
        turned = (points @ (1, 1j) - (0.5 + 0.5j)) * np.exp(0.5j * np.pi * share)
        for number, box in enumerate(_BOXES):
            x, y = (((part + 1) / box + share).astype(int) for part in (turned.real, turned.imag))
            counts[number] += np.count_nonzero(np.bincount(x * (y.max() + 1) + y))
    return float(-np.polyfit(np.log(_BOXES), np.log(counts), 1)[0])
