"""A model's predictions beside the truth, as arrays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from retinakit.datasets.targets import Task
from retinakit.tables.cells import by_value
from retinakit.tables.locate import find_files

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

EVEN_ODDS = 0.5
REFERABLE = "referable"
NOT_REFERABLE = "not referable"
REFERRAL, TOP_1 = "referral", "top_1"
"""Two of a screener's questions: whether to refer, and which condition is the likeliest."""
TRUTH_FILE = " file"
"""The column of `rows` with the image as the truth names it. No header starts with a space."""


@dataclass(frozen=True)
class Predictions:
    """N rows by K classes, from R runs on those same rows. A yes-or-no question has K = 1."""

    source: Path
    task: Task
    """Multi-class, multi-label or regression."""
    classes: tuple[str, ...]
    rows: pd.DataFrame
    """The other columns as text, indexed by spreadsheet row."""
    clusters: NDArray[np.int64]
    """(N,) equal for rows of one patient, group or volume."""
    truth: Floats
    """(N, K) of 1, 0 and NaN for unknown; for regression (N, 1) values."""
    scores: Floats
    """(R, N, K) probabilities, or predicted values."""
    called: Flags
    """(R, N, K) the decisions. No ungraded row is called healthy."""
    graded: Flags
    """(N,)"""
    runs: tuple[str, ...] = ("",)
    scored: bool = True
    """False when only decisions are known, as for a human reader."""
    sets: Flags | None = None
    """(R, N, K) conformal sets. A screener's `referable` has a second column, for its opposite."""
    readers: Mapping[str, Floats] = field(default_factory=dict)
    """Each shaped like `truth`."""
    notes: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    """For a yes-or-no question, the model's classes that count as a yes."""
    truth_folder: Path | None = None
    """Where the truth's image paths start from."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def independent(self) -> bool:
        """Whether no two rows share a patient, a group or a volume."""
        return self.units() == len(self)

    @property
    def ordinal(self) -> bool:
        """Whether the classes are grades, which whole numbers are taken to be."""
        numbered = all(name.isdigit() for name in self.classes)
        return self.task is Task.MULTICLASS and numbered

    def units(self, rows: Flags | None = None) -> int:
        """How many clusters the rows under this mask, or all rows, come from."""
        return int(np.count_nonzero(np.bincount(self.clusters, rows)))

    def effective_units(self, rows: Flags) -> float:
        """Kish's sample size of the rows under this mask, were each cluster's rows all alike."""
        sizes = np.bincount(self.clusters, rows)
        return float(sizes.sum() ** 2 / max(sizes @ sizes, 1))

    def take(self, rows: ArrayLike) -> Self:
        """The rows at these positions, or under this mask."""
        chosen = np.arange(len(self))[np.asarray(rows)]
        return replace(
            self,
            rows=self.rows.iloc[chosen],
            clusters=self.clusters[chosen],
            truth=self.truth[chosen],
            scores=self.scores[:, chosen],
            called=self.called[:, chosen],
            graded=self.graded[chosen],
            sets=None if self.sets is None else self.sets[:, chosen],
            readers={name: labels[chosen] for name, labels in self.readers.items()},
        )

    def noting(self, *notes: str) -> Self:
        """A copy with these further notes for the report."""
        return replace(self, notes=self.notes + notes)

    def decided_by(self, labels: Floats) -> Self:
        """A reader's `labels` in the model's place, on the rows that they read."""
        called = (labels == 1)[None]
        return replace(
            self,
            truth=np.where(np.isnan(labels), np.nan, self.truth),
            scores=called.astype(float),
            called=called,
            graded=np.ones(len(self), bool),
            runs=("",),
            scored=False,
            sets=None,
        ).labelled()

    def labelled(self) -> Self:
        """The rows that have at least one known label."""
        known = ~np.isnan(self.truth).all(axis=1)
        return self if known.all() else self.take(known)

    def any_of(self, positive: Collection[str], name: str = REFERABLE) -> Self:
        """The yes-or-no question whether a row has one of the `positive` classes."""
        chosen = np.isin(self.classes, list(positive))
        scores = self.scores[..., chosen]
        combined = scores.sum(axis=-1) if self.task is Task.MULTICLASS else scores.max(axis=-1)
        return replace(
            self,
            task=Task.MULTILABEL,
            classes=(name,),
            members=tuple(compress(self.classes, chosen)),
            truth=any_label(self.truth[:, chosen]),
            scores=np.where(self.graded, combined.clip(max=1), 1)[..., None],
            called=(self.called[..., chosen].any(axis=-1) | ~self.graded)[..., None],
            sets=None,
            readers={who: any_label(labels[:, chosen]) for who, labels in self.readers.items()},
        )

    def files(self, folder: Path | None = None) -> list[Path | None]:
        """Each row's image, where it can be found; `folder` is looked in first."""
        bases = (base.absolute() for base in (folder, self.source.parent, Path()) if base)
        places = [(base, "image") for base in dict.fromkeys(bases)]
        if self.truth_folder:
            places.insert(0, (self.truth_folder, TRUTH_FILE))
        found: list[Path | None] = [None] * len(self)
        for base, column in places:
            cells = self.rows[column].tolist()
            lacking = [row for row, path in enumerate(found) if path is None]
            for row, path in zip(
                lacking, find_files(base, (cells[x] for x in lacking)), strict=True
            ):
                found[row] = path
        return found


Questions = dict[str, Predictions]
"""The questions that one table answers, on the same rows. The first is its main one."""


def any_label(labels: NDArray[Any]) -> Floats:
    """Join (N, K) labels into (N, 1): 1 if any is 1, else unknown if any is unknown."""
    return np.where((labels == 1).any(axis=1), 1, labels.sum(axis=1))[:, None]


def ids_of(rows: pd.DataFrame, key: str, *within: str) -> pd.Series:
    """Column `key`, told apart by those of `within` that exist. Empty where `key` is."""
    if key not in rows:
        return pd.Series("", rows.index)
    ids = rows[key]
    for name in within:
        if name in rows:
            ids = ids + "\n" + rows[name]
    return by_value(ids, str.casefold).where(rows[key] != "", "")
