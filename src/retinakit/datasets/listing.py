"""A table or class folders as one checked list of image files."""

import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from retinakit.clinical.missing import is_rounded
from retinakit.datasets.folders import images_in
from retinakit.datasets.groups import linked_groups
from retinakit.errors import RetinakitError
from retinakit.imaging.oct import dicom_patient
from retinakit.tables.faults import Faults
from retinakit.tables.images import read_image_table
from retinakit.tables.locate import locate
from retinakit.tables.reading import STANDARD_COLUMNS
from retinakit.tables.source import SourceLike, as_source
from retinakit.tables.spreadsheet import TABLE_SUFFIXES

SPLITS = ("train", "val", "test")
GROUPING_COLUMNS = ("patient", "group")

SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Folders that name no class, as in "Augmented Dataset/Glaucoma" or "train/images".
_WRAPPER = re.compile(r"(.*[ _-])?data ?set|data|images", re.IGNORECASE)


@dataclass(frozen=True)
class Listing:
    """The rows of a table or of class folders, with each one's file and group."""

    source: Path
    table: pd.DataFrame
    """Text as typed, indexed by spreadsheet row. `split`, if present, holds one of `SPLITS`."""
    paths: tuple[Path, ...]
    groups: NDArray[np.int64]
    """Equal for rows linked by `patient` (or else DICOM's), `group` or one file."""
    images: Path | None = field(default=None, kw_only=True)

    @property
    def folder(self) -> Path:
        """Where the `image` cells start from."""
        return self.images or (self.source if self.source.is_dir() else self.source.parent)


def label_columns(labels: str | Sequence[str]) -> list[str]:
    """The names given, each once; a standard column keeps its standard spelling."""
    names = {name.casefold(): name for name in ([labels] if isinstance(labels, str) else labels)}
    return [key if key in STANDARD_COLUMNS else name for key, name in names.items()]


def read_listing(
    data: SourceLike, columns: Sequence[str] = (), *, files_required: bool = True
) -> tuple[Listing, Faults]:
    """Read a table or class folders. The caller raises the faults, with those of its `columns`."""
    source = as_source(data)
    path = folder = source.path
    if source.frame is None and not path.exists():
        raise RetinakitError(f"{path} does not exist.")
    if path.is_dir() and (found := _own_table(path)):
        path = found
    faults = Faults(path)
    if path.is_dir():
        table = _folder_table(path)
        if len(table) and (missing := [name for name in columns if name not in table]):
            raise RetinakitError(f"{path} has no {missing[0]!r}: give a table, or class folders.")
        paths, files, _ = _files(table["image"].tolist(), path)
    else:
        source = replace(source, path=path)
        table, folder = read_image_table(source, required=columns, optional=("slice",))
        paths, files, present = _files(table["image"].tolist(), folder)
        if files_required and len(table) > 1 and not present.any():
            raise RetinakitError(
                f"None of the images of {path}, such as {table['image'].iloc[0]!r}, is in "
                f"{folder}. Name their folder with --images."
            )
        faults.add_all(table["image"] == "", "the image cell is empty")
        for row, cell in table["image"][~present & files_required].items():
            if cell:
                faults.add(row, f"the image {cell!r} does not exist")
    if table.empty:
        raise RetinakitError(f"{path} holds no images.")
    if "split" in table and (table["split"] != "").any():
        table = table.assign(split=standard_splits(table["split"], faults))
    else:
        table = table.drop(columns="split", errors="ignore")
    for name in table.columns.intersection(list(GROUPING_COLUMNS)):
        refuse_rounded(table[name], faults)
    ids = [table[name].str.casefold().tolist() for name in GROUPING_COLUMNS if name in table]
    if "patient" not in table:
        ids.append(_tagged_patients(paths))
    groups = linked_groups(len(table), [*ids, files])
    return Listing(path, table, paths, groups, images=folder), faults


def refuse_rounded(ids: pd.Series, faults: Faults) -> None:
    """Note the ids that a spreadsheet has rounded, as to 1.23457E+11, which merges people."""
    for row, text in ids[ids.isin(set(filter(is_rounded, ids.unique())))].items():
        faults.add(row, f"{ids.name} {text!r} was rounded; export the ids again, as text")


def _files(cells: list[str], base: Path) -> tuple[tuple[Path, ...], list[str], NDArray[np.bool_]]:
    """Each cell's path, the same with its links followed, and whether a file is there."""
    real_folder = cache(os.path.realpath)

    def found(cell: str) -> tuple[Path, str, bool]:
        path = base / cell
        with suppress(OSError, ValueError):
            # Nearly every row names a plain file, which takes one question to the disk.
            if stat.S_ISREG(os.lstat(text := str(path)).st_mode):
                folder, _, name = text.rpartition(os.sep)
                return path, f"{real_folder(folder)}{os.sep}{name}", True
        present = os.path.isfile(path := locate(base, cell))
        return path, os.path.realpath(path) if present else str(path), present

    paths, real, present = zip(*map(found, cells), strict=True) if cells else ((), (), ())
    return paths, list(real), np.array(present, bool)


def _own_table(folder: Path) -> Path | None:
    """A folder's `labels` table knows patients and splits that its subfolders do not."""
    names = {f"labels{suffix}" for suffix in TABLE_SUFFIXES if suffix != ".txt"}
    return min((file for file in folder.iterdir() if file.name.lower() in names), default=None)


def _folder_table(folder: Path) -> pd.DataFrame:
    rows = []
    for file in images_in(folder):
        relative = file.relative_to(folder)
        folders = [name for name in relative.parts[:-1] if not _WRAPPER.fullmatch(name)]
        split = next((name for name in folders if name.casefold() in SPLIT_SPELLINGS), "")
        label = next((name for name in folders if name != split), "")
        rows.append((relative.as_posix(), label, split))
    table = pd.DataFrame(rows, range(1, len(rows) + 1), ["image", "label", "split"], dtype=str)
    if (table["split"] != "").any() and len(stray := table["image"][table["split"] == ""]):
        raise RetinakitError(
            f"{folder / stray.iloc[0]} is outside the train, val and test folders."
        )
    return table.drop(columns=[name for name in ("label", "split") if (table[name] == "").all()])


def standard_splits(cells: pd.Series, faults: Faults) -> pd.Series:
    """Each cell as one of `SPLITS`."""
    splits = cells.str.casefold().map(SPLIT_SPELLINGS)
    for row, text in cells[splits.isna()].items():
        faults.add(row, f"split {text!r} is not train, val or test")
    return splits


def _tagged_patients(paths: Sequence[Path]) -> list[str]:
    patients = [dicom_patient(file) for file in paths]
    # An anonymiser may give every file the same id.
    return patients if len(set(patients) - {""}) > 1 else [""] * len(paths)
