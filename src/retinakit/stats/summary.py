"""All the metrics of one set of predictions, with their intervals."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from retinakit.datasets.targets import Task
from retinakit.predictions.arrays import Flags, Floats, Predictions
from retinakit.stats.delong import Placements
from retinakit.stats.estimate import (
    TOO_FEW,
    Estimate,
    across_runs,
    all_or_none,
    allowing_for_bias,
    from_draws,
)
from retinakit.stats.measures import COUNTS, PER_CLASS, measure_of
from retinakit.stats.resampling import Bootstrap

_NEED_SCORES = ("auroc", "aupr", "brier", "ece")
# Each is biased in a class with few cases, and an average over classes keeps all of that bias.
_BIASED = ("f1", "precision", "aupr")
_UNDEFINED = {
    "precision": "never predicted",
    "npv": "always predicted",
    "mcc": "the labels or the predictions are all alike",
    "kappa": "labels and predictions are all of one class",
    "quadratic_kappa": "labels and predictions are all of one class",
    "r2": "the labels are all equal",
}


@dataclass(frozen=True)
class Summary:
    """With several runs on one holdout, each figure is the mean of theirs."""

    table: Predictions = field(repr=False)
    overall: dict[str, Estimate]
    per_class: dict[str, dict[str, Estimate]]
    counts: dict[str, dict[str, float]]
    by_run: dict[str, Floats] = field(repr=False)
    """(R,) for each overall figure."""
    draws: dict[str, Floats] = field(repr=False)
    """As `Bootstrap` gives them."""

    @property
    def units(self) -> int:
        return self.table.units()

    def as_json(self, *, classes: bool = True) -> dict[str, Any]:
        content: dict[str, Any] = {"n": len(self.table), "independent_units": self.units}
        content["overall"] = estimates_json(self.overall)
        if classes:
            content["per_class"] = {
                name: self.counts[name] | estimates_json(figures)
                for name, figures in self.per_class.items()
            }
        if len(self.table.runs) > 1:
            content["runs"] = list(self.table.runs)
            content["across_runs"] = {
                name: across_runs(values).as_json()
                | {"values": [value if np.isfinite(value) else None for value in values.tolist()]}
                for name, values in self.by_run.items()
            }
        return content


def estimates_json(estimates: dict[str, Estimate]) -> dict[str, Any]:
    return {name: estimate.as_json() for name, estimate in estimates.items()}


def summarise(table: Predictions, bootstrap: Bootstrap) -> Summary:
    runs = [bootstrap(measure_of(table, run), table.clusters) for run in range(len(table.runs))]
    draws = {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}
    by_run = {
        name: np.array([run[name][0] for run in runs])
        for name in draws
        if not name.startswith(PER_CLASS)
    }
    per_class, counts = {}, {}
    for place, name in enumerate(table.classes):
        own = {
            metric.removeprefix(PER_CLASS): values[place]
            for metric, values in draws.items()
            if metric.startswith(PER_CLASS)
        }
        tallies = {count: float(own.pop(count)[0]) for count in COUNTS}
        tallies = {"cases": float((table.truth[:, place] == 1).sum()), **tallies}
        counts[name] = {key: int(n) if n.is_integer() else n for key, n in tallies.items()}
        per_class[name] = _class_estimates(table, place, own)
    sole = sole_class(table)
    overall = {name: _overall_estimate(table, name, draws, per_class, sole) for name in by_run}
    if not table.scored:
        unscored = Estimate(None, reason="there are decisions but no probabilities")
        for figures in (overall, *per_class.values()):
            figures |= dict.fromkeys(_NEED_SCORES, unscored)
    return Summary(table, overall, per_class, counts, by_run, draws)


def has_delong(table: Predictions, place: int) -> bool:
    truth = table.truth[:, place]
    return table.scored and min((truth == 1).sum(), (truth == 0).sum()) > 1 and table.independent


def sole_class(table: Predictions) -> int | None:
    """The place of the class whose AUROC is the table's own, if the question is yes or no."""
    if len(table.classes) == 1:
        return 0
    two = table.task is Task.MULTICLASS and len(table.classes) == 2
    return 1 if two and np.allclose(table.scores.sum(axis=-1), 1, atol=1e-3) else None


def _class_estimates(
    table: Predictions, place: int, draws: dict[str, Floats]
) -> dict[str, Estimate]:
    case, control = table.truth[:, place] == 1, table.truth[:, place] == 0
    known, called = case | control, table.called[:, :, place]
    denominators = {
        "sensitivity": case,
        "coverage": case,
        "specificity": control,
        "control_coverage": control,
        "precision": known & called.any(axis=0),
        "npv": known & ~called.all(axis=0),
        "accuracy": known,
        "jaccard": case | (control & called.any(axis=0)),
    }
    lacking = "no cases" if not case.any() else "every row is a case"
    estimates = {}
    for name, values in draws.items():
        reason = _UNDEFINED.get(name, lacking) if known.any() else "no labels"
        estimates[name] = _estimate(table, name, values, reason, denominators.get(name))
    if (overlap := estimates["jaccard"]).method == "exact":
        low, high = (2 * end / (1 + end) for end in (overlap.low or 0, overlap.high or 0))
        estimates["f1"] = replace(overlap, low=low, high=high)
    if has_delong(table, place):
        placements = Placements.of(table.truth[:, place], table.scores[:, :, place])
        estimates["auroc"] = placements.interval()
    elif table.scored and min(table.units(case), table.units(control)) == 1:
        estimates |= {n: Estimate(estimates[n].value, reason=TOO_FEW) for n in ("auroc", "aupr")}
    return estimates


def _overall_estimate(
    table: Predictions,
    name: str,
    draws: dict[str, Floats],
    per_class: dict[str, dict[str, Estimate]],
    sole: int | None,
) -> Estimate:
    metric = name.removeprefix("weighted_")
    parts = [figures[metric] for figures in per_class.values() if metric in figures]
    of_sets = name in ("coverage", "set_size")
    if sole is not None and parts and not of_sets and (len(parts) == 1 or metric == "auroc"):
        return parts[sole]
    reason = _UNDEFINED.get(name, "undefined in every class")
    share = name in ("accuracy", "subset_accuracy", "coverage")
    rows = np.ones(len(table), bool) if share else None
    estimate = _estimate(table, name, draws[name], reason, rows, averaged=True)
    pooled = name in ("kappa", "mcc") and table.task is Task.MULTICLASS
    if estimate.value is None or share or of_sets or pooled:
        return estimate
    unused = sum(f["precision"].value is None and f["f1"].value == 0 for f in per_class.values())
    if metric == "precision" and unused:
        return replace(estimate, reason=f"{unused} never predicted, counted as 0")
    if (defined := sum(part.value is not None for part in parts)) < len(parts):
        return replace(estimate, reason=f"over {defined} of {len(parts)} classes")
    return estimate


def _estimate(
    table: Predictions,
    name: str,
    values: Floats,
    reason: str,
    denominator: Flags | None,
    *,
    averaged: bool = False,
) -> Estimate:
    value, draws = values[0], values[1:]
    if denominator is not None and value in (0, 1):
        return all_or_none(value, table.units(denominator))
    if denominator is not None and np.isfinite(value) and table.units(denominator) == 1:
        return Estimate(float(value), reason=TOO_FEW)
    if name == "ece" or (averaged and name.endswith(_BIASED)):
        return allowing_for_bias(value, draws, reason)
    return from_draws(value, draws, reason)
