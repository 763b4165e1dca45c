"""Find the same image in two tables that spell its path differently."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from retinakit.datasets.cells import number
from retinakit.datasets.faults import Faults
from retinakit.errors import RetinakitError

_EXTENSION = re.compile(r"\.(jpe?g|png|tiff?|bmp|webp|dcm)$")
_SHOWN = 3

Keys = Callable[[str], Iterable[Hashable]]


def plain_path(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/"))


def row_keys(table: pd.DataFrame, *columns: str) -> pd.Series:
    """The image, with those of `columns` that the table has."""
    keys = table["image"].map(plain_path)
    for name in columns:
        if name in table:
            keys = keys + f" ({name} " + table[name].map(_plain_number) + ")"
    return keys


def check_keys(table: pd.DataFrame, faults: Faults, *columns: str) -> None:
    for row in table.index[table["image"] == ""]:
        faults.add(row, "the image cell is empty")
    keys = row_keys(table[table["image"] != ""], *columns)
    repeated = keys.duplicated()
    first = pd.Series(keys.index[~repeated], keys[~repeated].to_numpy())
    for row, key in keys[repeated].items():
        faults.add(row, f"the image {key!r} is already in row {first[key]}")


def match_rows(
    wanted: pd.DataFrame, source: Path, offered: pd.DataFrame, other: Path
) -> NDArray[np.intp]:
    """For each row of `wanted`, a position in `offered` or -1. No match is ever a guess."""
    ours, theirs = (table["image"].map(plain_path) for table in (wanted, offered))
    matches = _match_images(list(ours.unique()), source, list(theirs.unique()), other)
    renamed = wanted.assign(image=[matches.get(cell, "\0") for cell in ours])
    columns = ["slice"] if "slice" in wanted and "slice" in offered else []
    keys = row_keys(offered, *columns)
    if keys.duplicated().any():
        raise RetinakitError(f"{other} has a row for each slice, and {source} does not.")
    return np.asarray(pd.Index(keys).get_indexer(pd.Index(row_keys(renamed, *columns))))


def difference(one: str, only_one: Sequence[str], other: str, only_other: Sequence[str]) -> str:
    """As in "2 only in a.csv (x.jpg, y.jpg); 1 only in b.csv (z.jpg)"."""
    return "; ".join(
        f"{len(images)} only in {name} ({', '.join(images[:_SHOWN])}"
        f"{', ...' * (len(images) > _SHOWN)})"
        for name, images in ((one, only_one), (other, only_other))
        if len(images)
    )


def _match_images(ours: list[str], source: Path, theirs: list[str], other: Path) -> dict[str, str]:
    def places(table: Path) -> Keys:
        return lambda cell: {os.path.abspath(table.parent / cell), os.path.abspath(cell)}

    matches = {cell: cell for cell in set(ours) & set(theirs)}
    # Last, one path may end with the other: "left/7.jpg" is in "/photos/left/7.jpg".
    stages: list[tuple[Keys, Keys]] = [(places(source), places(other))]
    stages += [(_whole, _endings), (_endings, _whole)]
    for our_keys, their_keys in stages:
        if len(matches) in (len(ours), len(theirs)):
            break
        taken = set(matches.values())
        index = defaultdict(set)
        for cell in set(theirs) - taken:
            for key in their_keys(cell):
                index[key].add(cell)
        claimed: dict[str, str] = {}
        for cell in (cell for cell in ours if cell not in matches):
            found = sorted({match for key in our_keys(cell) for match in index.get(key, ())})
            if len(found) > 1:
                raise _ambiguous(cell, source, found, other)
            for match in found:
                if claimed.setdefault(match, cell) != cell:
                    raise _ambiguous(match, other, [claimed[match], cell], source)
                matches[cell] = match
    return matches


def _ambiguous(cell: str, table: Path, candidates: Sequence[str], other: Path) -> RetinakitError:
    return RetinakitError(
        f"The image {cell!r} of {table} could be {candidates[0]!r} or {candidates[1]!r} of "
        f"{other}. Give enough of its folders to tell them apart."
    )


def _whole(cell: str) -> list[tuple[str, ...]]:
    parts = _EXTENSION.sub("", cell.casefold()).split("/")
    return [tuple(part for part in parts if part not in ("", ".."))]


def _endings(cell: str) -> list[tuple[str, ...]]:
    (parts,) = _whole(cell)
    return [parts[start:] for start in range(len(parts))]


def _plain_number(text: str) -> str:
    value = number(text)
    return str(int(value)) if value is not None and value.is_integer() else text
