"""Intervals of an AUROC: DeLong's, and Newcombe's for few cases."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq

from retinakit.predictions.arrays import Floats
from retinakit.stats.estimate import Estimate, Z


@dataclass(frozen=True)
class Placements:
    """DeLong's components: the share of the other side that each row is ranked rightly against."""

    cases: Floats
    controls: Floats

    @classmethod
    def of(cls, truth: Floats, scores: Floats) -> Self:
        """The mean placements of (R, N) `scores`, whose AUROC is the mean of the runs'."""
        cases, controls = scores[:, truth == 1], scores[:, truth == 0]
        pairs = list(zip(cases, controls, strict=True))
        return cls(
            np.mean([_share_below(case, control) for case, control in pairs], axis=0),
            np.mean([1 - _share_below(control, case) for case, control in pairs], axis=0),
        )

    def __sub__(self, other: Self) -> Self:
        """Those of the difference between two AUROCs on the same rows."""
        return type(self)(self.cases - other.cases, self.controls - other.controls)

    @property
    def area(self) -> float:
        """The AUROC, in which a tie counts as a half."""
        return float(self.cases.mean())

    @property
    def standard_error(self) -> float:
        """DeLong's standard error of the area, which needs two cases and two controls."""
        return math.sqrt(sum(side.var(ddof=1) / len(side) for side in (self.cases, self.controls)))

    def interval(self, lowest: float = 0) -> Estimate:
        """The area with DeLong's interval, cut at `lowest` and at 1."""
        area, reach = self.area, Z * self.standard_error
        return Estimate(area, max(area - reach, lowest), min(area + reach, 1), "DeLong")


def score_interval(area: float, cases: float, controls: float) -> Estimate:
    """The AUROCs from which `area` is not a significant departure (Newcombe 2006, method 5).

    The variance is Hanley and McNeil's at each candidate, so it does not vanish at an area of 1.
    """

    def excess(true: float) -> float:
        spread = 1 + ((cases + controls) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        return abs(area - true) - Z * math.sqrt(true * (1 - true) * spread / (cases * controls))

    inside = min(max(area, 1e-12), 1 - 1e-12)
    low, high = (brentq(excess, end, inside) if excess(end) > 1e-9 else end for end in (0.0, 1.0))
    return Estimate(area, low, high, "Newcombe")


def _share_below(values: Floats, others: Floats) -> Floats:
    ordered = np.sort(others)
    twice = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return twice / (2 * len(others))
