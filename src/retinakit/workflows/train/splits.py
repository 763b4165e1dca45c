"""Decide which rows train, validate and test, and say what the user should know of them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.groups import fellow_eye_keys, linked_groups
from retinakit.datasets.listing import SPLITS
from retinakit.datasets.splits import by_date, holdout
from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.copies import find_copies
from retinakit.imaging.oct import Slices
from retinakit.runs.scans import slices_of
from retinakit.tables.faults import Faults
from retinakit.training.files import file_stamps, stamp, written_whole
from retinakit.training.recipe import Split


def divided(
    dataset: Dataset, settings: Split, seed: int, given: Sequence[str] | None = None
) -> Dataset:
    """The dataset with a `split` for every row, which is empty for a row that is not used.

    `given` replaces the data's own splits. No group is left in more than one split.
    """
    return sealed(with_splits(dataset, settings, seed, given), ("test", "val"))


def with_splits(
    dataset: Dataset, settings: Split, seed: int, given: Sequence[str] | None = None
) -> Dataset:
    """The dataset with the `given` splits or its own, and any that it lacks drawn."""
    shares = {"val": settings.val, "test": settings.test}
    if given is not None:
        splits = np.array(given, dtype=str)
        if splits.shape != (len(dataset),) or not set(splits) <= {*SPLITS, ""}:
            raise RetinakitError(
                f"`splits` needs train, val, test or '' for each of the {len(dataset)} rows."
            )
    elif settings.by_date:
        splits = by_date(dataset, settings.by_date, **shares)
    else:
        splits = holdout(dataset, seed=seed, **shares)
    return replace(dataset, table=dataset.table.assign(split=splits))


def sealed(dataset: Dataset, held_out: Sequence[str]) -> Dataset:
    """Leave out each row that shares a group with a row of a `held_out` split, taken in order."""
    splits, notes = dataset.table["split"].to_numpy("U5"), list(dataset.notes)
    for name in held_out:
        held = splits == name
        leaking = ~held & (splits != "") & np.isin(dataset.groups, dataset.groups[held])
        if leaking.any():
            splits[leaking] = ""
            notes.append(
                f"The given splits leak: {leaking.sum()} image(s), such as "
                f"{dataset.table['image'][leaking].iloc[0]}, share a patient, group or eye with a "
                f"{name} image, and were not used."
            )
    if absent := [name for name in SPLITS[:2] if name not in splits]:
        fault = f"{dataset.source} leaves no rows for {absent[0]}."
        raise RetinakitError(" ".join([fault, *notes]))
    return replace(dataset, table=dataset.table.assign(split=splits), notes=tuple(notes))


def grouped(dataset: Dataset, cache: Path) -> Dataset:
    """The dataset with copies, and the eyes that file names pair, joined into its groups."""
    links = {"are copies of others": copy_groups([dataset], cache)}
    if (dataset.table.get("patient", pd.Series([""])) == "").any():
        reason = "are fellow eyes of others by their names (a `patient` column overrules this)"
        links[reason] = linked_groups(len(dataset), [fellow_eye_keys(dataset.paths)])
    for reason, groups in links.items():
        joined = dataset.joined(groups)
        if count := len(set(dataset.groups)) - len(set(joined.groups)):
            note = f"{count} image(s) {reason}, and are grouped with them."
            # In the table too, so that intervals resample each group as one.
            table = joined.table.assign(group=joined.groups.astype(str))
            dataset = replace(joined, table=table, notes=(*dataset.notes, note))
    return dataset


def copy_groups(datasets: Sequence[Dataset], cache: Path) -> NDArray[np.int64]:
    """A number for each row of all `datasets`, equal for copies. The search is kept in `cache`."""
    paths = np.array([path for dataset in datasets for path in dataset.paths])
    files, file_of_row = np.unique(paths, return_inverse=True)
    record = cache / f"copies-{stamp(file_stamps(files))[:16]}.json"
    if not record.exists():
        copies, places = find_copies(files.tolist()), iter(file_of_row)
        for dataset in datasets:
            faults = Faults(dataset.source)
            for (row, image), file in zip(dataset.table["image"].items(), places, strict=False):
                if file in copies.unreadable:
                    faults.add(row, f"{image}: {copies.unreadable[file]}")
            faults.raise_any()
        with written_whole(record) as partial:
            partial.write_text(json.dumps(copies.groups.tolist()))
    return np.asarray(np.array(json.loads(record.read_bytes()))[file_of_row])


def describe_splits(dataset: Dataset) -> str:
    """The size of each split, and the dataset's notes."""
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


def noting_untaught(dataset: Dataset) -> Dataset:
    """The dataset with a note on any classes that have no training case."""
    if dataset.target.task is Task.REGRESSION:
        return dataset
    truth = dataset.truth[dataset.table["split"] == "train"]
    taught = np.nonzero(truth == 1)[1] if truth.ndim == 2 else truth
    missing = [name for place, name in enumerate(dataset.target.classes) if place not in taught]
    note = f"The model cannot learn what has no training case: {', '.join(missing)}."
    return replace(dataset, notes=(*dataset.notes, note)) if missing else dataset
