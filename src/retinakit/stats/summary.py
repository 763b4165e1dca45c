"""All the metrics of one set of predictions, with their intervals."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from retinakit.predictions.arrays import Floats, Predictions
from retinakit.stats.estimate import Estimate, across_runs
from retinakit.stats.intervals import class_estimates, overall_estimates
from retinakit.stats.measures import COUNTS, PER_CLASS, measure_of
from retinakit.stats.resampling import Bootstrap

NEED_SCORES = ("auroc", "aupr", "brier", "ece")


@dataclass(frozen=True)
class Summary:
    """Every metric of one table. With several runs on one holdout, each is the mean of theirs."""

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
        """How many independent patients or groups the rows come from."""
        return self.table.units()

    def as_json(self, *, classes: bool = True) -> dict[str, Any]:
        """The figures as metrics.json holds them, with those of each class if `classes`."""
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
    """Figures by name, as metrics.json holds them."""
    return {name: estimate.as_json() for name, estimate in estimates.items()}


def summarise(table: Predictions, bootstrap: Bootstrap) -> Summary:
    """Measure every metric of `table`, with its interval."""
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
        per_class[name] = class_estimates(table, place, own)
    overall = overall_estimates(table, draws, per_class)
    if not table.scored:
        unscored = Estimate(None, reason="there are decisions but no probabilities")
        for figures in (overall, *per_class.values()):
            figures |= dict.fromkeys(NEED_SCORES, unscored)
    return Summary(table, overall, per_class, counts, by_run, draws)
