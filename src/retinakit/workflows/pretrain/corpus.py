"""The images that `pretrain` may learn from: all that its paths name, less the held-out ones."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from retinakit.datasets.listing import read_listing, standard_splits
from retinakit.errors import RetinakitError
from retinakit.imaging.oct import Slices
from retinakit.runs.scans import Scan, collect_scans
from retinakit.tables.faults import Faults
from retinakit.tables.spreadsheet import TABLE_SUFFIXES

_HELD_OUT = ("val", "test")
_MOST_CLASS_FOLDERS = 100


@dataclass(frozen=True, slots=True)
class Item:
    scan: Scan
    file: str
    """With links resolved."""
    root: Path
    """The PATH that it came from."""


@dataclass
class Corpus:
    items: list[Item] = field(default_factory=list)
    held_out: set[str] = field(default_factory=set)
    labels: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    """With the two before, by file."""
    notes: list[str] = field(default_factory=list)


def collect_corpus(
    roots: Sequence[Path], *, slices: Slices, label: str | None, ours: Sequence[Path]
) -> Corpus:
    """What any table or folder holds out is held out of all. `ours` are this run's own files."""
    corpus, found = Corpus(), dict[tuple[str, str], Item]()
    outputs = tuple(os.path.realpath(path) + os.sep for path in ours)
    for root in roots:
        items = (Item(x, os.path.realpath(x.input.path), root) for x in collect_scans(root, slices))
        listed = [item for item in items if not (item.file + os.sep).startswith(outputs)]
        if root.is_dir():
            _read_folder(corpus, root, listed, label)
        elif root.suffix.lower() in TABLE_SUFFIXES:
            _read_table(corpus, root, label)
        for item in listed:
            found.setdefault((item.file, item.scan.slice), item)
    corpus.items = [item for item in found.values() if item.file not in corpus.held_out]
    if not corpus.items:
        raise RetinakitError("There is nothing to pretrain on but val and test images.")
    if label and not corpus.labels:
        raise RetinakitError(f"No table has labels in a column named {label!r}.")
    if left := len(found) - len(corpus.items):
        corpus.notes.append(
            f"Left out {left:,} image(s) of the val and test splits, or of their patients."
        )
    return corpus


def _read_table(corpus: Corpus, path: Path, label: str | None, *, named: bool = True) -> None:
    try:
        listing, faults = read_listing(path, files_required=False)
    except RetinakitError as error:
        if named:
            raise
        corpus.notes.append(f"Any split in {path} was not respected: {error}")
        return
    faults.raise_any()
    table, files = listing.table, np.array(list(map(os.path.realpath, listing.paths)), object)
    if "split" in table:
        held = listing.groups[table["split"].isin(_HELD_OUT)]
        corpus.held_out.update(files[np.isin(listing.groups, held)])
    wanted = (label or "label").casefold()
    for column in (name for name in table.columns if name.casefold() == wanted):
        for file, text, group in zip(files, table[column], listing.groups, strict=True):
            if text:
                corpus.labels[file], corpus.groups[file] = text, f"{path} {group}"


def _read_folder(corpus: Corpus, root: Path, items: Sequence[Item], label: str | None) -> None:
    """Its `labels` tables at any depth, its val and test folders, and its class folders."""
    tables = sorted(
        path
        for path in root.rglob("[Ll][Aa][Bb][Ee][Ll][Ss].*")
        if path.suffix.lower() in TABLE_SUFFIXES and path.suffix.lower() != ".txt"
    )
    for table in tables:
        _read_table(corpus, table, label, named=False)
    depth = len(root.parts)
    folders = [item.scan.input.path.parts[depth:-1] for item in items]
    names = pd.Series(sorted({name for parts in folders for name in parts}), dtype=str)
    splits = standard_splits(names, Faults(root))  # a folder that is no split is no fault here
    held, any_split = set(names[splits.isin(_HELD_OUT)]), set(names[splits.notna()])
    classes = Counter(parts[-1] for parts in folders if parts and parts[-1] not in any_split)
    by_class = not (tables or label) and len(classes) <= _MOST_CLASS_FOLDERS
    for item, parts in zip(items, folders, strict=True):
        if held.intersection(parts):
            corpus.held_out.add(item.file)
        elif by_class and parts and parts[-1] in classes:
            corpus.labels.setdefault(item.file, parts[-1])
