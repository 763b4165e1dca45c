"""Labelled images, checked once, before any compute is spent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from retinakit.datasets.groups import linked_groups
from retinakit.datasets.listing import Listing, label_columns, read_listing
from retinakit.datasets.targets import Target, Task, read_target
from retinakit.errors import RetinakitError
from retinakit.tables.cells import number
from retinakit.tables.faults import Faults, rows_named
from retinakit.tables.source import SourceLike


@dataclass(frozen=True)
class Dataset(Listing):
    """A listing with its labels. Every field has one entry a row, in the table's order."""

    target: Target
    truth: NDArray[Any]
    """(N,) int64 places in `target.classes`; for regression (N,) float64; for multi-label
    (N, classes) float32 of 1, 0 and NaN for unknown."""
    notes: tuple[str, ...] = ()
    """What the user should be told, such as rows left out."""

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, rows: ArrayLike) -> Self:
        """The rows at these positions, or under this mask, with the same classes."""
        chosen = np.arange(len(self))[np.asarray(rows)]
        return replace(
            self,
            table=self.table.iloc[chosen],
            paths=tuple(self.paths[row] for row in chosen.tolist()),
            groups=self.groups[chosen],
            truth=self.truth[chosen],
        )

    def joined(self, groups: ArrayLike) -> Self:
        """A copy in which rows that share one of `groups`, such as copies, also share a group."""
        return replace(self, groups=linked_groups(len(self), [self.groups, groups]))


def read_dataset(
    path: SourceLike, *, labels: Sequence[str] = (), task: str | None = None
) -> Dataset:
    """Read a table or class folders. `labels` are columns, and `task` overrides the inferred one.

    Rows without any label are left out, and named in `notes`.
    """
    if task is not None and (task := task.lower().replace("-", "")) not in tuple(Task):
        raise RetinakitError(f"The task {task!r} is not one of {', '.join(Task)}.")
    columns = label_columns(labels) or ["label"]
    listing, faults = read_listing(path, columns)
    _check_keys(listing, faults)
    target, truth = read_target(listing.table[columns], Task(task) if task else None, faults)
    faults.raise_any()

    labelled = ~np.isnan(truth).reshape(len(truth), -1).all(axis=1)
    if not labelled.any():
        raise RetinakitError(f"{listing.source} has no labelled row.")
    notes = []
    if len(unlabelled := listing.table["image"][~labelled]):
        where = unlabelled.iloc[0] if listing.source.is_dir() else rows_named(unlabelled.index, 10)
        notes.append(f"Left out {len(unlabelled)} without a label ({where}).")
    for first, second in pairwise(target.classes):
        if number(first) is not None and number(first) == number(second):
            notes.append(f"{first!r} and {second!r} are kept as two classes.")
    if target.task not in (Task.MULTILABEL, Task.REGRESSION):
        truth = np.nan_to_num(truth).astype(np.int64)
    return Dataset(**vars(listing), target=target, truth=truth, notes=tuple(notes)).take(labelled)


def _check_keys(listing: Listing, faults: Faults) -> None:
    table = listing.table
    first_rows: dict[tuple[str, str], int] = {}
    slices = table["slice"].tolist() if "slice" in table else [""] * len(table)
    for row, cell, file, part in zip(
        table.index, table["image"].tolist(), map(str, listing.paths), slices, strict=True
    ):
        if cell and (first := first_rows.setdefault((file, part), row)) != row:
            faults.add(row, f"the image {cell!r} is already in row {first}")
        if part and not part.isdecimal():
            faults.add(row, f"slice {part!r} is not a whole number")
