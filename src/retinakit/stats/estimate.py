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
    """A figure with its 95% interval. What is undefined is None, and `reason` says why."""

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

    def spanning(self, other: "Estimate") -> "Estimate":
        """This figure, with an interval that holds both its own and the `other`."""
        if self.low is None or self.high is None or other.low is None or other.high is None:
            return other
        ends = min(self.low, other.low), max(self.high, other.high)
        return Estimate(self.value, *ends, f"{self.method}, widened to {other.method}")

    def as_json(self) -> dict[str, float | str | None]:
        """The figure as metrics.json holds it."""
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
    if high - low < 1e-12:
        return Estimate(float(value), reason="no interval: the resamples do not vary")
    return Estimate(float(value), float(low), float(high), "bootstrap")


def allowing_for_bias(value: float, draws: Floats, undefined: str) -> Estimate:
    """The interval of a figure from 0 to 1 that small samples bias, such as ECE or macro F1.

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
    """`count` out of `total`, with Clopper and Pearson's interval."""
    return exact_interval(count / total, total)


def exact_interval(share: float, units: float) -> Estimate:
    """Clopper and Pearson's interval. An effective sample size need not be a whole number."""
    low, high = exact_bounds(share, units, np.array([TAIL, 1 - TAIL]))
    return Estimate(share, float(low), float(high), "exact")


def exact_bounds(share: float, units: float, levels: Floats) -> Floats:
    """Clopper and Pearson's lower bounds at `levels` below a half, and upper bounds above it."""
    upper = levels > 0.5
    hits, misses = share * units + upper, (1 - share) * units + ~upper
    return np.asarray(np.where((hits > 0) & (misses > 0), betaincinv(hits, misses, levels), upper))


def across_runs(values: Floats) -> Estimate:
    """RETFound's mean ± 1.96 standard errors over training runs. It ignores the test set's size."""
    if not np.isfinite(values).all():
        return Estimate(None, reason="undefined in a run")
    mean, reach = float(values.mean()), 1.96 * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(mean, mean - reach, mean + reach, "runs")
