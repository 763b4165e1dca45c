"""Dice and AUPR of predicted masks, as metrics.json and a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from retinakit.datasets.segmentation import MaskedImage, read_mask
from retinakit.reports.document import Section, fragment, write_document
from retinakit.reports.result_tables import Cell, Table
from retinakit.stats.estimate import Estimate
from retinakit.stats.overlap import dice, level_counts, mean_of, pixel_aupr
from retinakit.stats.resampling import Bootstrap

_METRICS = {"dice": "Dice", "aupr": "AUPR"}
_WORST_SHOWN = 12
_METHOD = (
    "Dice is the mean over images, without those in which nothing is marked or found. AUPR is the "
    "average precision over all their pixels. A mask that could not be drawn counts as empty. "
    "The 95% intervals resample whole patients or groups."
)


@dataclass(frozen=True)
class MaskScore:
    """How one predicted mask compares with the true one."""

    image: str
    name: str
    """The class."""
    dice: float
    counts: NDArray[np.int64] | None
    """Its `level_counts`, if it came with probabilities."""
    cluster: int = 0
    subsets: tuple[str, ...] = ()
    """Those of the breakdown that it counts in, such as "source: drive"."""

    def within(self, cluster: int, *subsets: str) -> Self:
        """A copy with its patient or group, and its subsets."""
        return replace(self, cluster=cluster, subsets=subsets)


def score_levels(
    image: str, row: MaskedImage, levels: Mapping[str, NDArray[np.uint8]], classes: Sequence[str]
) -> list[MaskScore]:
    """Score a picture's probability maps for each of `classes` that has true masks."""
    scores = []
    for name in classes:
        if row.masks.get(name):
            truth = read_mask(row.masks[name], levels[name].shape if name in levels else None)
            found = levels.get(name, np.zeros(truth.shape, np.uint8))
            scores.append(
                MaskScore(image, name, dice(found > 127, truth), level_counts(found, truth))
            )
    return scores


class MaskEvaluation:
    """The figures of some scores: by class, and by class within each subset."""

    def __init__(
        self, scores: Sequence[MaskScore], bootstrap: Bootstrap, notes: Sequence[str] = ()
    ) -> None:
        self.scores, self.notes = scores, notes
        grouped: dict[tuple[str, str], list[MaskScore]] = {}
        for score in scores:
            for subset in ("", *score.subsets):
                grouped.setdefault((subset, score.name), []).append(score)
        self._grouped = dict(sorted(grouped.items(), key=lambda item: item[0][0]))
        self.figures = {key: _figures(each, bootstrap) for key, each in self._grouped.items()}
        clusters = np.array([score.cluster for score in scores])
        self.overall = mean_of([score.dice for score in scores], clusters, bootstrap)
        """The mean Dice of all masks."""

    def as_json(self) -> dict[str, Any]:
        """What metrics.json holds."""
        subsets: dict[str, dict[str, Any]] = {}
        for (subset, name), figures in self.figures.items():
            count = {"images": len(self._grouped[subset, name])}
            subsets.setdefault(subset, {})[name] = count | {
                metric: figure.as_json() for metric, figure in figures.items()
            }
        return {
            "task": "segmentation",
            "overall": {"dice": self.overall.as_json()},
            "per_class": subsets.pop(""),
            "subsets": subsets,
            "notes": list(self.notes),
        }

    @property
    def table(self) -> pd.DataFrame:
        """A row for each subset, class and metric. `subset` is empty for all images."""
        rows = [
            (*key, metric, figure.value, figure.low, figure.high)
            for key, figures in self.figures.items()
            for metric, figure in figures.items()
        ]
        numbers = dict.fromkeys(("value", "low", "high"), float)
        return pd.DataFrame(rows, columns=["subset", "class", "metric", *numbers]).astype(numbers)

    def write_report(self, folder: Path) -> None:
        """Write report.html and its tables."""
        worst = sorted((x for x in self.scores if x.dice < 1), key=lambda x: x.dice)[:_WORST_SHOWN]
        rows: list[list[Cell]] = [[x.image, x.name, x.dice] for x in worst]
        table = Table("worst", "The masks with the lowest Dice", ["Image", "Class", "Dice"], rows)
        sections = [self._section(), Section("Worst errors", tables=[table])]
        write_document(folder, "Segmentation", self._lead(), self.notes, sections)

    def html(self) -> str:
        """The figures for a notebook's cell."""
        return fragment(self.notes, self._section())

    def __str__(self) -> str:
        lines = [
            f"{f'{subset}, ' if subset else ''}{name}: "
            + ", ".join(f"{_METRICS[metric]} {figure}" for metric, figure in figures.items())
            for (subset, name), figures in self.figures.items()
        ]
        return "\n".join([self._lead(), *self.notes, *lines])

    def _lead(self) -> str:
        return f"{len(self.scores)} masks of {len({x.image for x in self.scores})} images."

    def _section(self) -> Section:
        rows: list[list[Cell]] = [
            [subset or "All", name, len(self._grouped[subset, name]), *figures.values()]
            for (subset, name), figures in self.figures.items()
        ]
        columns = ["Subset", "Class", "Images", *_METRICS.values()]
        table = Table("overlap", "Overlap with the true masks", columns, rows)
        return Section("Overlap", _METHOD, tables=[table])


def _figures(scores: Sequence[MaskScore], bootstrap: Bootstrap) -> dict[str, Estimate]:
    clusters = np.array([score.cluster for score in scores])
    counts = [score.counts for score in scores if score.counts is not None]
    return {
        "dice": mean_of([score.dice for score in scores], clusters, bootstrap),
        "aupr": pixel_aupr(counts, clusters, bootstrap)
        if len(counts) == len(scores)
        else Estimate(None, reason="the table names no probability maps"),
    }
