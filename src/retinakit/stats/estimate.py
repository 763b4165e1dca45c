"""A figure with its 95% interval, or the reason why it has none."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri

from retinakit.predictions.arrays import Floats

TOO_FEW = "too few for an interval"
TAIL = 0.025
Z = float(ndtri(1 - TAIL))


@dataclass(frozen=True)
class Estimate:
    value: float | None
    low: float | None = None
    high: float | None = None
    method: str = ""
    reason: str = ""
    """Why the value or its interval is undefined, or what it leaves out."""

    def __str__(self) -> str:
        if self.value is None:
            return f"undefined ({self.reason})"
        interval = "" if self.low is None else f" ({self.low:.3f} to {self.high:.3f})"
        return f"{self.value:.3f}{interval}"

    def as_json(self) -> dict[str, float | str | None]:
        words = {name: text for name in ("method", "reason") if (text := getattr(self, name))}
        return {"value": self.value, "low": self.low, "high": self.high, **words}


def from_draws(value: float, draws: Floats, undefined: str) -> Estimate:
    """The percentile interval of the draws in which the figure is defined."""
    if not math.isfinite(value):
        return Estimate(None, reason=undefined)
    defined = draws[np.isfinite(draws)]
    if not len(defined):
        return Estimate(float(value), reason=TOO_FEW)
    low, high = np.quantile(defined, [TAIL, 1 - TAIL])
    return Estimate(float(value), float(low), float(high), "bootstrap")


def allowing_for_bias(value: float, draws: Floats, undefined: str) -> Estimate:
    """For a figure from 0 to 1 that small samples bias, as they do ECE or macro F1.

    The draws are biased again about the value, so that their percentiles miss the truth by twice
    as much. This spans the interval centred on the value and the one with both biases taken off.
    """
    plain = from_draws(value, draws, undefined)
    if plain.low is None or plain.high is None:
        return plain
    bias = float(np.nanmean(draws) - value)
    low, high = plain.low - max(bias, 2 * bias), plain.high - min(bias, 2 * bias)
    return Estimate(plain.value, max(low, 0), min(high, 1), "bootstrap, allowing for bias")


def exact_share(count: int, total: int) -> Estimate:
    """With Clopper and Pearson's interval."""
    low = betaincinv(count, total - count + 1, TAIL) if count else 0.0
    high = betaincinv(count + 1, total - count, 1 - TAIL) if count < total else 1.0
    return Estimate(count / total, float(low), float(high), "exact")


def all_or_none(share: float, units: int) -> Estimate:
    """For a share of 0 or 1, where every resample is alike."""
    return exact_share(units if share else 0, units)


def across_runs(values: Floats) -> Estimate:
    """RETFound's mean ± 1.96 standard errors over training runs. It ignores the test set's size."""
    if not np.isfinite(values).all():
        return Estimate(None, reason="undefined in a run")
    mean, reach = float(values.mean()), 1.96 * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(mean, mean - reach, mean + reach, "runs")
