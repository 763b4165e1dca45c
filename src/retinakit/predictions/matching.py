"""Find the same image in two tables that spell its path differently."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from retinakit.errors import RetinakitError
from retinakit.tables.cells import by_value, number
from retinakit.tables.faults import Faults
from retinakit.tables.locate import IMAGE_SUFFIXES

_EXTENSION = f"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})$"
_NOT_PLAIN = r"^$|\\|//|/$|(?:^|/)\.\.?(?:/|$)"
_SHOWN = 3

Keys = Callable[[pd.Series], Iterator[pd.Series]]
"""The other names of paths, each indexed as its path is."""


def plain_paths(cells: pd.Series) -> pd.Series:
    """The paths with forward slashes, and no needless "." or ".."."""
    odd = np.flatnonzero(cells.str.contains(_NOT_PLAIN))
    plain = cells.copy()
    plain.iloc[odd] = [posixpath.normpath(cell.replace("\\", "/")) for cell in cells.iloc[odd]]
    return plain


def row_keys(table: pd.DataFrame, *columns: str) -> pd.Series:
    """What identifies each row: its image, with those of `columns` that the table has."""
    keys = plain_paths(table["image"])
    for name in columns:
        if name in table:
            keys = keys + f" ({name} " + by_value(table[name], _plain_number) + ")"
    return keys


def check_keys(table: pd.DataFrame, faults: Faults, *columns: str) -> None:
    """Note each row whose image is empty, or whose key repeats an earlier row's."""
    for row in table.index[table["image"] == ""]:
        faults.add(row, "the image cell is empty")
    keys = row_keys(table[table["image"] != ""], *columns)
    first: dict[str, object] = {}
    for row, key in keys[keys.duplicated(keep=False)].items():
        if first.setdefault(key, row) != row:
            faults.add(row, f"the image {key!r} is already in row {first[key]}")


def match_rows(
    wanted: pd.DataFrame, source: Path, offered: pd.DataFrame, other: Path
) -> NDArray[np.intp]:
    """For each row of `wanted`, a position in `offered` or -1. No match is ever a guess."""
    our_codes, ours = pd.factorize(plain_paths(wanted["image"]))
    their_codes, theirs = pd.factorize(plain_paths(offered["image"]))
    our_keys = _match_images(pd.Series(ours), source, pd.Series(theirs), other)[our_codes]
    their_keys = their_codes
    if "slice" in wanted and "slice" in offered:
        cells = by_value(pd.concat([wanted["slice"], offered["slice"]]), _plain_number)
        codes, slices = pd.factorize(cells)
        our_keys = our_keys * len(slices) + codes[: len(wanted)]
        their_keys = their_keys * len(slices) + codes[len(wanted) :]
    if not (index := pd.Index(their_keys)).is_unique:
        raise RetinakitError(f"{other} has a row for each slice, and {source} does not.")
    return np.asarray(index.get_indexer(pd.Index(our_keys)))


def difference(one: str, only_one: Sequence[str], other: str, only_other: Sequence[str]) -> str:
    """Say what only one of two tables has, as in "2 only in a.csv (x.jpg, y.jpg)"."""
    return "; ".join(
        f"{len(images)} only in {name} ({', '.join(images[:_SHOWN])}"
        f"{', ...' * (len(images) > _SHOWN)})"
        for name, images in ((one, only_one), (other, only_other))
        if len(images)
    )


def _match_images(
    ours: pd.Series, source: Path, theirs: pd.Series, other: Path
) -> NDArray[np.intp]:
    """For each of our distinct paths, the position of one of theirs or -1."""
    codes = pd.factorize(pd.concat([theirs, ours]))[0][len(theirs) :]
    matches = np.where(codes < len(theirs), codes, -1)
    # Last, one path may end with the other: "left/7.jpg" is in "/photos/left/7.jpg".
    stages: list[tuple[Keys, Keys]] = [
        (partial(_places, source), partial(_places, other)),
        (_whole, _endings),
        (_endings, _whole),
    ]
    for our_keys, their_keys in stages:
        left, free = ours[matches < 0], theirs.drop(matches[matches >= 0])
        if left.empty or free.empty:
            break
        offers = [keys.reset_index(name="key") for keys in their_keys(free)]
        pairs = pd.concat(
            keys.reset_index(name="key").merge(offer, on="key").drop(columns="key")
            for keys in our_keys(left)
            for offer in offers
        ).drop_duplicates()
        mine, its = pairs.to_numpy().T
        _refuse_ambiguity(ours.iloc[mine], source, theirs.iloc[its], other)
        _refuse_ambiguity(theirs.iloc[its], other, ours.iloc[mine], source)
        matches[mine] = its
    return matches


def _refuse_ambiguity(cells: pd.Series, table: Path, partners: pd.Series, other: Path) -> None:
    if cells.index.has_duplicates:
        place = cells.index[cells.index.duplicated()].min()
        first, second, *_ = sorted(partners[cells.index == place])
        raise RetinakitError(
            f"The image {cells.loc[[place]].iloc[0]!r} of {table} could be {first!r} or {second!r} "
            f"of {other}. Give enough of its folders to tell them apart."
        )


def _places(table: Path, cells: pd.Series) -> Iterator[pd.Series]:
    """As absolute paths, from the table's folder and from the working one."""
    absolute = cells.str.match(r"/|[A-Za-z]:/")
    for folder in {os.path.abspath(table.parent), os.getcwd()}:
        start = Path(folder).as_posix().removesuffix("/") + "/"
        yield plain_paths(cells.where(absolute, start + cells))


def _whole(cells: pd.Series) -> Iterator[pd.Series]:
    """In any letter case, without the extension and without leading "/" or "../"."""
    yield cells.str.casefold().str.replace(rf"^(?:/|\.\./)+|{_EXTENSION}", "", regex=True)


def _endings(cells: pd.Series) -> Iterator[pd.Series]:
    (endings,) = _whole(cells)
    while len(endings):
        yield endings
        endings = endings[endings.str.contains("/")].str.replace(r"^[^/]*/(.*)", r"\1", regex=True)


def _plain_number(text: str) -> str:
    value = number(text)
    return str(int(value)) if value is not None and value.is_integer() else text
