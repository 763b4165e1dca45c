"""Choose each figure's interval: the bootstrap's, or a wider one where cases or errors are few.

Resampling cannot produce a kind of error that the sample lacks, so its intervals are too narrow
for a small sample and for a nearly perfect model.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from retinakit.datasets.targets import Task
from retinakit.predictions.arrays import Flags, Floats, Predictions
from retinakit.stats.delong import Placements, score_interval
from retinakit.stats.estimate import (
    TOO_FEW,
    Estimate,
    allowing_for_bias,
    exact_interval,
    from_draws,
)
from retinakit.stats.measures import PER_CLASS

FEWEST_EVENTS = 10
FEWEST_UNITS = 20
# In simulation, DeLong's interval covers less than 90% of the time below either of these.
_FEWEST_RANKED, _FEWEST_MISRANKED = 30, 3
# Each is biased in a class with few cases, and an average over classes keeps all of that bias.
_BIASED = ("f1", "precision", "aupr")
_OF_CONTROLS = ("specificity", "npv")
_AVERAGED = (*_BIASED, *_OF_CONTROLS, "sensitivity", "jaccard", "auroc")
_AGREEMENT = ("kappa", "quadratic_kappa", "mcc")
_UNDEFINED = {
    "precision": "never predicted",
    "npv": "always predicted",
    "mcc": "the labels or the predictions are all alike",
    "kappa": "labels and predictions are all of one class",
    "quadratic_kappa": "labels and predictions are all of one class",
    "r2": "the labels are all equal",
    "icc": "the values are all equal",
    **dict.fromkeys(("lower_limit_of_agreement", "upper_limit_of_agreement"), "needs two rows"),
}

Estimates = dict[str, Estimate]


def has_delong(table: Predictions, place: int) -> bool:
    """Whether DeLong's variance applies to the class at `place`: the rows must be independent."""
    truth = table.truth[:, place]
    return table.scored and min((truth == 1).sum(), (truth == 0).sum()) > 1 and table.independent


def sole_class(table: Predictions) -> int | None:
    """The place of the class whose AUROC is the table's own, if the question is yes or no."""
    if len(table.classes) == 1:
        return 0
    two = table.task is Task.MULTICLASS and len(table.classes) == 2
    return 1 if two and np.allclose(table.scores.sum(axis=-1), 1, atol=1e-3) else None


def class_estimates(table: Predictions, place: int, draws: Mapping[str, Floats]) -> Estimates:
    """The figures of the class at `place`, from each one's value and bootstrap draws."""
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
    cases, controls = table.effective_units(case), table.effective_units(control)
    lacking = "no cases" if not case.any() else "every row is a case"
    estimates = {}
    for name, values in draws.items():
        estimate = _resampled(values, _UNDEFINED.get(name, lacking) if known.any() else "no labels")
        if name in denominators:
            estimate = _of_share(estimate, table, denominators[name])
        elif name in ("auroc", "aupr"):
            if name == "auroc" and has_delong(table, place):
                truth, scores = table.truth[:, place], table.scores[:, :, place]
                estimate = Placements.of(truth, scores).interval()
            estimate = _widened(name, estimate, cases, controls)
        elif min(cases, controls) < FEWEST_EVENTS:
            estimate = _without_interval(estimate)
        elif name == "ece":
            estimate = allowing_for_bias(values[0], values[1:], lacking)
        estimates[name] = estimate
    overlap = estimates["jaccard"]
    if overlap.low is None or overlap.high is None:
        estimates["f1"] = _without_interval(estimates["f1"])
    else:
        low, high = (2 * end / (1 + end) for end in (overlap.low, overlap.high))
        estimates["f1"] = replace(overlap, value=estimates["f1"].value, low=low, high=high)
    return _with_few_errors(estimates)


def overall_estimates(
    table: Predictions, draws: Mapping[str, Floats], per_class: Mapping[str, Estimates]
) -> Estimates:
    """The figures of the whole table. Those of a yes-or-no question are its one class's."""
    sole, estimates = sole_class(table), {}
    for name in (name for name in draws if not name.startswith(PER_CLASS)):
        metric = name.removeprefix("weighted_")
        parts = [figures[metric] for figures in per_class.values() if metric in figures]
        of_sets = name in ("coverage", "set_size")
        if sole is not None and parts and not of_sets and (len(parts) == 1 or metric == "auroc"):
            estimates[name] = parts[sole]
            continue
        reason = _UNDEFINED.get(name, "undefined in every class")
        estimate = _resampled(draws[name], reason, biased=metric in (*_BIASED, "ece"))
        pooled = of_sets or (name in _AGREEMENT and table.task is Task.MULTICLASS)
        if name in ("accuracy", "subset_accuracy", "coverage"):
            estimate, pooled = _of_share(estimate, table, np.ones(len(table), bool)), True
        elif metric in _AVERAGED:
            estimate = _of_average(table, name, estimate)
        elif table.units() < FEWEST_UNITS:
            estimate = _without_interval(estimate)
        if estimate.value is not None and not pooled:
            estimate = replace(estimate, reason=_left_out(metric, per_class) or estimate.reason)
        estimates[name] = estimate
    return _with_few_errors(estimates) if table.task is Task.MULTICLASS else estimates


def _resampled(values: Floats, undefined: str, *, biased: bool = False) -> Estimate:
    return (allowing_for_bias if biased else from_draws)(values[0], values[1:], undefined)


def _without_interval(estimate: Estimate) -> Estimate:
    return estimate if estimate.value is None else Estimate(estimate.value, reason=TOO_FEW)


def _events(share: float, units: float) -> float:
    return units * min(share, 1 - share)


def _of_share(estimate: Estimate, table: Predictions, denominator: Flags) -> Estimate:
    """Clopper and Pearson's interval, where either outcome is rare."""
    units = table.effective_units(denominator)
    if estimate.value is None or _events(estimate.value, units) >= FEWEST_EVENTS:
        return estimate
    return exact_interval(estimate.value, units)


def _widened(
    metric: str, estimate: Estimate, cases: float, controls: float, *, always: bool = False
) -> Estimate:
    """`estimate`, spanning also the interval of a formula where that covers better."""
    if (value := estimate.value) is None:
        return estimate
    if metric == "auroc":
        fewer = min(cases, controls)
        if fewer < 2:
            return _without_interval(estimate)
        few = fewer < _FEWEST_RANKED or _events(value, fewer) < _FEWEST_MISRANKED
        return (
            estimate.spanning(score_interval(value, cases, controls)) if few or always else estimate
        )
    units = controls if metric in _OF_CONTROLS else cases
    few = _events(value, units) < FEWEST_EVENTS
    return estimate.spanning(exact_interval(value, units)) if few or always else estimate


def _of_average(table: Predictions, name: str, estimate: Estimate) -> Estimate:
    """An average over classes is taken for one figure from a sample of the same precision."""
    metric = name.removeprefix("weighted_")
    cases, controls = (
        np.array([table.effective_units(column == side) for column in table.truth.T])
        for side in (1, 0)
    )
    counted = controls if metric in _OF_CONTROLS else cases
    if not (present := (cases > 0) & (counted > 0)).any():
        return _without_interval(estimate)
    weights = (np.ones_like(cases) if name == metric else cases)[present]
    whole = table.effective_units(np.ones(len(table), bool))
    sizes = (
        min(weights.sum() ** 2 / (weights**2 / side[present].clip(min=1)).sum(), whole)
        for side in (cases, controls)
    )
    return _widened(metric, estimate, *sizes, always=counted[present].min() < FEWEST_EVENTS)


def _with_few_errors(estimates: Estimates) -> Estimates:
    """One less kappa or MCC grows with the error rate, so it gets that rate's exact interval."""
    right = estimates["accuracy"]
    if right.method != "exact" or right.value is None or right.value == 1:
        return estimates
    for name in _AGREEMENT:
        found = estimates.get(name, Estimate(None))
        if found.value is not None and found.low is not None:
            scale = (1 - found.value) / (1 - right.value)
            low, high = (max(1 - scale * (1 - (end or 0)), -1) for end in (right.low, right.high))
            estimates[name] = found.spanning(Estimate(found.value, low, high, "exact"))
    return estimates


def _left_out(metric: str, per_class: Mapping[str, Estimates]) -> str:
    """What an average over classes does with those in which the figure is undefined."""
    classes = [figures for figures in per_class.values() if metric in figures]
    unused = sum(f["precision"].value is None and f["f1"].value == 0 for f in classes)
    if metric == "precision" and unused:
        return f"{unused} never predicted, counted as 0"
    needed = (metric, "sensitivity") if metric in _OF_CONTROLS else (metric,)
    defined = sum(all(f[name].value is not None for name in needed) for f in classes)
    return f"over {defined} of {len(classes)} classes" if defined < len(classes) else ""
