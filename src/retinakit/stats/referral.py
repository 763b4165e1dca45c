"""What a yes-or-no decision means for a clinic."""

import numpy as np

from retinakit.predictions.arrays import Floats, Predictions
from retinakit.stats.estimate import Estimate, exact_bounds, from_draws
from retinakit.stats.summary import Summary

THRESHOLDS = np.arange(1, 100) / 100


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
