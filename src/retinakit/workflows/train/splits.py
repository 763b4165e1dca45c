"""Decide which rows train, validate and test, and say what the user should know of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.listing import SPLITS
from retinakit.datasets.splits import by_date, describe_leaks, find_leaks, holdout
from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.copies import find_copies
from retinakit.imaging.oct import Slices
from retinakit.runs.scans import slices_of
from retinakit.tables.faults import Faults
from retinakit.training.recipe import Split


def divided(dataset: Dataset, settings: Split, seed: int, given: Sequence[str] | None) -> Dataset:
    """With a `split` for every row; it is empty for a row that `given` leaves out."""
    if given is None:
        dataset = _with_copies_joined(dataset)
        shares = {"val": settings.val, "test": settings.test}
        if settings.by_date:
            splits = by_date(dataset, settings.by_date, **shares)
        else:
            splits = holdout(dataset, seed=seed, **shares)
    else:
        splits = np.array(given, dtype=str)
        if splits.shape != (len(dataset),) or not set(splits) <= {*SPLITS, ""}:
            raise RetinakitError(
                f"`splits` needs train, val, test or '' for each of the {len(dataset)} rows."
            )
    if absent := [name for name in SPLITS[:2] if name not in splits]:
        raise RetinakitError(f"{dataset.source} leaves no rows for {absent[0]}.")
    dataset = replace(dataset, table=dataset.table.assign(split=splits))
    leaks = describe_leaks(find_leaks(dataset.take(splits != "")))
    return replace(dataset, notes=(*dataset.notes, leaks)) if leaks else dataset


def describe_splits(dataset: Dataset) -> str:
    counts = Counter(dataset.table["split"])
    return "\n".join([f"Images: {', '.join(f'{counts[x]} {x}' for x in SPLITS)}.", *dataset.notes])


def with_slices(dataset: Dataset, which: Slices) -> Dataset:
    """A row for each wanted slice of a volume, unless the table names the slice itself."""
    faults = Faults(dataset.source)
    typed = dataset.table.get("slice", pd.Series("", dataset.table.index))
    wanted: list[list[str]] = []
    for (row, cell), path in zip(typed.items(), dataset.paths, strict=True):
        try:
            wanted.append(slices_of(path, cell, which))
        except UnreadableImageError as error:
            faults.add(row, f"{path.name}: {error}")
    faults.raise_any()
    cells = [cell for each in wanted for cell in each]
    if not any(cells):
        return dataset
    dataset = dataset.take(np.repeat(np.arange(len(dataset)), [len(each) for each in wanted]))
    return replace(dataset, table=dataset.table.assign(slice=cells))


def _with_copies_joined(dataset: Dataset) -> Dataset:
    files, file_of_row = np.unique(np.array(dataset.paths), return_inverse=True)
    copies, faults = find_copies(files.tolist()), Faults(dataset.source)
    for (row, image), file in zip(dataset.table["image"].items(), file_of_row, strict=True):
        if file in copies.unreadable:
            faults.add(row, f"{image}: {copies.unreadable[file]}")
    faults.raise_any()
    joined = dataset.joined(copies.groups[file_of_row])
    if len(set(joined.groups)) == len(set(dataset.groups)):
        return dataset
    note = f"{len(copies.pairs)} image(s) are copies of others, and are grouped with them."
    # So that intervals resample copies together too.
    table = joined.table.assign(group=joined.groups.astype(str))
    return replace(joined, table=table, notes=(*dataset.notes, note))


def noting_untaught(dataset: Dataset) -> Dataset:
    if dataset.target.task is Task.REGRESSION:
        return dataset
    truth = dataset.truth[dataset.table["split"] == "train"]
    taught = np.nonzero(truth == 1)[1] if truth.ndim == 2 else truth
    missing = [name for place, name in enumerate(dataset.target.classes) if place not in taught]
    note = f"The model cannot learn what has no training case: {', '.join(missing)}."
    return replace(dataset, notes=(*dataset.notes, note)) if missing else dataset
