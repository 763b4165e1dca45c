"""The images that `pretrain` may learn from: all that its paths name, less the held-out ones."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from retinakit.datasets.groups import fellow_eye_keys
from retinakit.datasets.listing import read_listing, standard_splits
from retinakit.errors import RetinakitError
from retinakit.imaging.oct import Slices
from retinakit.runs.scans import Scan, collect_scans
from retinakit.tables.faults import Faults
from retinakit.tables.source import Source, SourceLike, as_sources
from retinakit.tables.spreadsheet import TABLE_SUFFIXES

_HELD_OUT = ("val", "test")
_MOST_CLASS_FOLDERS = 100


@dataclass(frozen=True, slots=True)
class Item:
    """One image of the corpus."""

    scan: Scan
    file: str
    """With links resolved."""
    root: Path
    """The PATH that it came from."""


@dataclass
class Corpus:
    """The images to pretrain on, and what their tables and folders say of them."""

    items: list[Item] = field(default_factory=list)
    held_out: set[str] = field(default_factory=set)
    held_names: set[str] = field(default_factory=set)
    """Without extensions, of the held-out files that are not where their table says."""
    identified: set[str] = field(default_factory=set)
    """The files whose patient a table names."""
    labels: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    """By file, as the labels are."""
    notes: list[str] = field(default_factory=list)


def collect_corpus(
    roots: Sequence[SourceLike], *, slices: Slices, label: str | None, ours: Sequence[Path]
) -> Corpus:
    """List the images of `roots`, less those that any of them holds out.

    `ours` are this run's own files, which are no images.
    """
    corpus, found = Corpus(), dict[tuple[str, str], Item]()
    outputs = tuple(os.path.realpath(path) + os.sep for path in ours)
    for source in as_sources(roots):
        root, scans = source.path, collect_scans(source, slices)
        items = (Item(scan, os.path.realpath(scan.input.path), root) for scan in scans)
        listed = [item for item in items if not (item.file + os.sep).startswith(outputs)]
        if root.is_dir():
            _read_folder(corpus, source, listed, label)
        elif source.frame is not None or root.suffix.lower() in TABLE_SUFFIXES:
            _read_table(corpus, source, label)
        for item in listed:
            found.setdefault((item.file, item.scan.slice), item)
    corpus.items = _not_held_out(corpus, list(found.values()))
    if not corpus.items:
        raise RetinakitError("There is nothing to pretrain on but val and test images.")
    if label and not corpus.labels:
        raise RetinakitError(f"No table has labels in a column named {label!r}.")
    if left := len(found) - len(corpus.items):
        corpus.notes.append(
            f"Left out {left:,} image(s) of the val and test splits, or of their patients."
        )
    return corpus


def _not_held_out(corpus: Corpus, items: Sequence[Item]) -> list[Item]:
    """Also without the fellow eyes of held-out images, where only the names tell the patient."""
    paths = [item.scan.input.path for item in items]
    held = [
        item.file in corpus.held_out or path.stem.casefold() in corpus.held_names
        for item, path in zip(items, paths, strict=True)
    ]
    keys = fellow_eye_keys(paths) if any(held) else [""] * len(items)
    patients = set(compress(keys, held)) - {""}
    return [
        item
        for item, is_held, key in zip(items, held, keys, strict=True)
        if not (is_held or (key in patients and item.file not in corpus.identified))
    ]


def _read_table(corpus: Corpus, path: Source, label: str | None) -> None:
    listing, faults = read_listing(path, files_required=False)
    faults.raise_any()
    table, files = listing.table, np.array(list(map(os.path.realpath, listing.paths)), object)
    if "split" in table:
        held = table["split"].isin(_HELD_OUT).to_numpy()
        # A row whose file is not found could be any of the images that the other paths name.
        lost = [path for path in np.array(listing.paths)[held] if not path.is_file()]
        corpus.held_names.update(path.stem.casefold() for path in lost)
        corpus.held_out.update(files[np.isin(listing.groups, listing.groups[held])])
    if "patient" in table:
        corpus.identified.update(files[(table["patient"] != "").to_numpy()])
    wanted = (label or "label").casefold()
    for column in (name for name in table.columns if name.casefold() == wanted):
        for file, text, group in zip(files, table[column], listing.groups, strict=True):
            if text:
                corpus.labels[file], corpus.groups[file] = text, f"{path} {group}"


def _read_folder(corpus: Corpus, source: Source, items: Sequence[Item], label: str | None) -> None:
    """Its `labels` tables at any depth, its val and test folders, and its class folders."""
    root = source.path
    tables = sorted(
        path
        for path in root.rglob("[Ll][Aa][Bb][Ee][Ll][Ss].*")
        if path.suffix.lower() in TABLE_SUFFIXES and path.suffix.lower() != ".txt"
    )
    for table in tables:
        try:
            _read_table(corpus, replace(source, path=table), label)
        except RetinakitError as error:
            raise RetinakitError(
                f"{table} may hold out test images, so it must be read. Mend it, or move it "
                f"out of {root}. {error}"
            ) from None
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
