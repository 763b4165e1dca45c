"""A table or class folders as one checked list of image files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from retinakit.datasets.faults import Faults
from retinakit.datasets.groups import linked_groups
from retinakit.datasets.inputs import images_in
from retinakit.datasets.spreadsheet import TABLE_SUFFIXES
from retinakit.datasets.tables import image_path, read_table
from retinakit.errors import RetinakitError

SPLITS = ("train", "val", "test")
GROUPING_COLUMNS = ("patient", "group")

_SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Listing:
    source: Path
    table: pd.DataFrame
    """Text as typed, indexed by spreadsheet row. `split`, if present, holds one of `SPLITS`."""
    paths: tuple[Path, ...]
    groups: NDArray[np.int64]
    """Equal for rows linked by `patient`, `group` or one file."""


def read_listing(path: Path, columns: Sequence[str] = ()) -> tuple[Listing, Faults]:
    """The faults are returned unraised, so that the caller can add those of its own `columns`."""
    if not path.exists():
        raise RetinakitError(f"{path} does not exist.")
    if path.is_dir() and (found := _own_table(path)):
        path = found
    faults = Faults(path)
    if path.is_dir():
        table = _folder_table(path)
        if missing := [name for name in columns if name not in table]:
            raise RetinakitError(f"{path} has no {missing[0]!r}: give a table, or class folders.")
        paths = tuple(path / cell for cell in table["image"])
    else:
        table = read_table(path, required=("image", *columns), optional=("slice",))
        paths = tuple(image_path(path, cell) for cell in table["image"])
        _check_rows(table, paths, faults)
    if table.empty:
        raise RetinakitError(f"{path} holds no images.")
    if "split" in table:
        table = _with_standard_splits(table, faults)
    ids = [table[name].str.casefold() for name in GROUPING_COLUMNS if name in table]
    files = [str(file.resolve()) for file in paths]
    return Listing(path, table, paths, linked_groups(len(table), [*ids, files])), faults


def _own_table(folder: Path) -> Path | None:
    """A folder's `labels` table knows patients and splits that its subfolders do not."""
    names = {f"labels{suffix}" for suffix in TABLE_SUFFIXES if suffix != ".txt"}
    return min((file for file in folder.iterdir() if file.name.lower() in names), default=None)


def _folder_table(folder: Path) -> pd.DataFrame:
    rows = []
    for file in images_in(folder):
        relative = file.relative_to(folder)
        folders = list(relative.parts[:-1])
        split = folders.pop(0) if folders and folders[0].casefold() in _SPLIT_SPELLINGS else ""
        rows.append((relative.as_posix(), folders[0] if folders else "", split))
    table = pd.DataFrame(rows, range(1, len(rows) + 1), ["image", "label", "split"], dtype=str)
    if (table["split"] != "").any() and len(stray := table["image"][table["split"] == ""]):
        raise RetinakitError(
            f"{folder / stray.iloc[0]} is outside the train, val and test folders."
        )
    return table.drop(columns=[name for name in ("label", "split") if (table[name] == "").all()])


def _check_rows(table: pd.DataFrame, paths: Sequence[Path], faults: Faults) -> None:
    for (row, cell), file in zip(table["image"].items(), paths, strict=True):
        if not cell:
            faults.add(row, "the image cell is empty")
        elif not os.path.isfile(file):
            faults.add(row, f"the image {cell!r} does not exist")


def _with_standard_splits(table: pd.DataFrame, faults: Faults) -> pd.DataFrame:
    if (table["split"] == "").all():
        return table.drop(columns="split")
    splits = table["split"].str.casefold().map(_SPLIT_SPELLINGS)
    for row, text in table["split"][splits.isna()].items():
        faults.add(row, f"split {text!r} is not train, val or test")
    return table.assign(split=splits)
