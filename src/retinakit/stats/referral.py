"""What a yes-or-no decision means for a clinic."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from retinakit.clinical.conditions import CONDITION_IDS, CONDITIONS
from retinakit.datasets.targets import Task, read_target
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import Floats, Predictions
from retinakit.predictions.labels import ClassNames
from retinakit.stats.estimate import Estimate, exact_bounds, from_draws
from retinakit.stats.summary import Summary
from retinakit.tables.faults import Faults

THRESHOLDS = np.arange(1, 100) / 100


def positive_classes(table: Predictions, named: Sequence[str]) -> tuple[str, ...]:
    """The classes that call for referral: those `named`, or else the obvious ones, or none."""
    names = ClassNames(table.classes)
    if unknown := [name for name in named if names.find(name) is None]:
        raise RetinakitError(f"--positive {unknown[0]!r} is not one of {names} of {table.source}.")
    if named:
        places = {names.find(name) for name in named}
        return tuple(name for place, name in enumerate(table.classes) if place in places)
    if len(table.classes) == 1:
        return table.classes
    if len(table.classes) == 2 and table.task is Task.MULTICLASS:
        labels = pd.DataFrame({"label": table.classes})
        return read_target(labels, Task.BINARY, Faults(table.source))[0].classes[1:]
    conditions = [ClassNames(CONDITION_IDS).find(name) for name in table.classes]
    if set(conditions) == set(range(len(CONDITIONS))):
        pairs = zip(table.classes, conditions, strict=True)
        return tuple(name for name, place in pairs if CONDITIONS[place or 0].referable)
    return ()


def at_prevalence(summary: Summary, prevalence: float) -> dict[str, Estimate]:
    """What the measured sensitivity and specificity give where `prevalence` of people are cases."""
    hit, clear = (_plausible(summary, name) for name in ("sensitivity", "specificity"))
    caught, missed = prevalence * hit, prevalence * (1 - hit)
    cleared, needless = (1 - prevalence) * clear, (1 - prevalence) * (1 - clear)
    with np.errstate(invalid="ignore"):
        figures = {
            "ppv": caught / (caught + needless),
            "npv": cleared / (cleared + missed),
            "referrals_per_1000": 1000 * (caught + needless),
            "needless_per_1000": 1000 * needless,
            "missed_per_1000": 1000 * missed,
        }
    reason = "needs cases, controls, referrals and rows that are not referred"
    return {name: from_draws(values[0], values[1:], reason) for name, values in figures.items()}


def _plausible(summary: Summary, name: str) -> Floats:
    """The value and its draws, which follow the exact interval where the figure has one."""
    values, estimate = summary.draws[name].copy(), summary.overall[name]
    if estimate.method == "exact":
        side = summary.table.truth[:, 0] == (name == "sensitivity")
        units, levels = summary.table.effective_units(side), np.linspace(0, 1, len(values) + 1)
        bounds = exact_bounds(values[0], units, levels[1:-1])
        values[1:] = np.random.default_rng(list(name.encode())).permutation(bounds)
    return values


def net_benefit(table: Predictions) -> dict[str, Floats]:
    """Vickers and Elkin's decision curves at `THRESHOLDS`, for one class."""
    case, odds = table.truth[:, 0] == 1, THRESHOLDS / (1 - THRESHOLDS)
    scores = table.scores[..., 0]
    ordered = (np.sort(scores[:, side], axis=None) for side in (case, ~case))
    caught, needless = (
        (len(side) - np.searchsorted(side, THRESHOLDS)) / scores.size for side in ordered
    )
    return {
        "threshold": THRESHOLDS,
        "model": caught - needless * odds,
        "refer_all": case.mean() - (1 - case.mean()) * odds,
    }
