"""Paired tests between models that were scored on the same rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from retinakit.predictions.arrays import Floats
from retinakit.stats.delong import Placements
from retinakit.stats.estimate import TOO_FEW, Estimate, from_draws
from retinakit.stats.intervals import FEWEST_EVENTS, FEWEST_UNITS, has_delong, sole_class
from retinakit.stats.measures import rows_right
from retinakit.stats.summary import Summary

_COMPARED = ("accuracy", "auroc", "aupr", "f1", "mae", "rmse")
_NO_SPREAD = 1e-12


class PValueCorrection(StrEnum):
    """A correction of p-values for multiple tests."""

    HOLM = "holm"
    BONFERRONI = "bonferroni"


@dataclass(frozen=True)
class PairedTest:
    """One test of the difference between two models in one metric."""

    first: str
    second: str
    metric: str
    test: str
    difference: Estimate
    """The first less the second."""
    p: float | None
    of_class: str | None = None
    adjusted_p: float | None = None

    def as_json(self) -> dict[str, Any]:
        """The test as metrics.json holds it."""
        fields = vars(self) | {"difference": self.difference.as_json()}
        fields["class"] = fields.pop("of_class")
        return fields


def compare(summaries: Mapping[str, Summary], correction: PValueCorrection) -> list[PairedTest]:
    """Test every pair. Each overall metric is one family of tests, and the classes' AUROCs one."""
    families: dict[tuple[str, str], list[PairedTest]] = {}
    for (first, one), (second, other) in combinations(summaries.items(), 2):
        graded = one.table.ordinal and len(one.table.classes) > 2
        compared = (*_COMPARED, *["quadratic_kappa"] * graded)
        for metric in (name for name in compared if name in one.draws and name in other.draws):
            test = PairedTest(first, second, metric, *_overall_test(one, other, metric))
            families.setdefault((metric, "overall"), []).append(test)
            if len(one.table.runs) > 1 and len(other.table.runs) > 1:
                result = _t_test(one.by_run[metric], other.by_run[metric])
                test = PairedTest(first, second, metric, *result)
                families.setdefault((metric, "runs"), []).append(test)
        if one.table.scored and other.table.scored and sole_class(one.table) is None:
            for place, name in enumerate(one.table.classes):
                test = PairedTest(first, second, "auroc", *_auroc_test(one, other, place), name)
                families.setdefault(("auroc", "classes"), []).append(test)
    corrected = []
    for family in families.values():
        adjusted = iter(adjust(np.array([t.p for t in family if t.p is not None]), correction))
        corrected += [
            test if test.p is None else replace(test, adjusted_p=float(next(adjusted)))
            for test in family
        ]
    return corrected


def adjust(p: Floats, correction: PValueCorrection) -> Floats:
    """The p-values of one family of tests, corrected."""
    if correction is PValueCorrection.BONFERRONI:
        return (p * len(p)).clip(max=1)
    order = np.argsort(p)
    stepped = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return stepped[np.argsort(order)]


_Result = tuple[str, Estimate, float | None]


def _overall_test(one: Summary, other: Summary, metric: str) -> _Result:
    if metric == "auroc" and (place := sole_class(one.table)) is not None:
        return _auroc_test(one, other, place)
    test, difference, p = _bootstrap_test(
        one.draws[metric] - other.draws[metric], one.units, FEWEST_UNITS
    )
    single = len(one.table.runs) == len(other.table.runs) == 1
    if metric != "accuracy" or not single or not one.table.independent:
        return test, difference, p
    ours, theirs = (rows_right(s.table.truth, s.table.called[0]) for s in (one, other))
    won, lost = int((ours & ~theirs).sum()), int((theirs & ~ours).sum())
    p = float(stats.binomtest(won, won + lost).pvalue) if won + lost else 1
    return "McNemar", difference, p


def _auroc_test(one: Summary, other: Summary, place: int) -> _Result:
    truth = one.table.truth[:, place]
    units = min(one.table.units(truth == side) for side in (0, 1))
    if units >= FEWEST_EVENTS and has_delong(one.table, place):
        ours, theirs = (Placements.of(truth, s.table.scores[:, :, place]) for s in (one, other))
        gap = ours - theirs
        if gap.standard_error > _NO_SPREAD:
            return "DeLong", gap.interval(-1), _two_sided(gap.area, gap.standard_error, math.inf)
    gaps = one.draws["class_auroc"][place] - other.draws["class_auroc"][place]
    return _bootstrap_test(gaps, units, FEWEST_EVENTS)


def _bootstrap_test(gaps: Floats, units: int, fewest: int) -> _Result:
    """The difference over its spread among paired draws, against Student's t."""
    name, draws = "paired bootstrap", gaps[1:][np.isfinite(gaps[1:])]
    difference = from_draws(gaps[0], draws, "undefined for one of the two")
    if difference.value is None:
        return name, difference, None
    if units < fewest or len(draws) < 2:
        return name, Estimate(difference.value, reason=TOO_FEW), None
    error = float(draws.std(ddof=1)) * math.sqrt(units / (units - 1))
    if error > _NO_SPREAD:
        return name, difference, _two_sided(difference.value, error, units - 1)
    # Every unit agrees, which shows no more than a sign test does.
    return name, difference, 2.0 ** (1 - units) if abs(difference.value) > _NO_SPREAD else 1


def _t_test(ours: Floats, theirs: Floats) -> _Result:
    """RETFound's two-sided test between training runs."""
    name, gap = "t-test across runs", float(ours.mean() - theirs.mean())
    if not math.isfinite(gap):
        return name, Estimate(None, reason="undefined in a run"), None
    if max(np.ptp(ours), np.ptp(theirs)) < _NO_SPREAD:
        return name, Estimate(gap, reason="the runs do not vary"), None
    sides = [(side.mean(), side.std(ddof=1), len(side)) for side in (ours, theirs)]
    return name, Estimate(gap), float(stats.ttest_ind_from_stats(*sides[0], *sides[1]).pvalue)


def _two_sided(difference: float, error: float, freedom: float) -> float:
    return 2 * float(stats.t.sf(abs(difference) / error, freedom))
