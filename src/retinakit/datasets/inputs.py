"""Expand a command's PATH arguments into one input for each image."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from retinakit.clinical.identity import EYE_SPELLINGS, Eye, Identity
from retinakit.datasets.pattern import Pattern
from retinakit.errors import RetinakitError
from retinakit.tables.days import visit_of
from retinakit.tables.spreadsheet import TABLE_SUFFIXES

StrPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = StrPath | Iterable[StrPath]

# Anything else is taken for an image, so that one we cannot read is reported and not passed over.
_NOT_IMAGES = {*TABLE_SUFFIXES, ".json", ".xml", ".toml", ".md", ".html", ".log", ".ini", ".db"}
_NOT_IMAGES |= {".pdf", ".doc", ".docx", ".zip", ".parquet"}
_IDENTITY_COLUMNS = ("site", "visit", "date", "field", "only_eye")
_UNKNOWN = Identity()


@dataclass(frozen=True, slots=True)
class Input:
    name: str
    """As the user gave it: the path, or a table's `image` cell."""
    path: Path
    identity: Identity = _UNKNOWN
    cells: Mapping[str, str] = field(default_factory=dict)
    """Its row, if it came from a table."""
    unmatched: bool = False
    """A pattern was given, and the path does not fit it."""


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def collect_inputs(
    paths: Paths, pattern: str | None = None, *, by_slice: bool = False
) -> list[Input]:
    """Files, folders and tables, in order. A table's columns outrank the pattern.

    A file comes once or, `by_slice`, once for each `slice` of it that a table names.
    """
    roots = as_paths(paths)
    matcher = None if pattern is None else Pattern(pattern)
    inputs: dict[tuple[str, str], Input] = {}
    identities: dict[str, Identity] = {}
    for root in roots:
        for item in _expand(root, alone=len(roots) == 1):
            file = os.path.abspath(item.path)
            inputs.setdefault((file, item.cells.get("slice", "") if by_slice else ""), item)
            if identities.setdefault(file, item.identity) != item.identity:
                raise RetinakitError(f"{item.name} is listed twice, with different ids or eyes.")
    if not inputs:
        raise RetinakitError(f"No images found in {', '.join(map(str, roots))}.")
    listed = list(inputs.values())
    return _matched(listed, matcher) if matcher else listed


def images_in(folder: Path) -> Iterator[Path]:
    """Searched recursively and in order, without hidden files, tables and documents."""

    def refuse(error: OSError) -> None:
        raise RetinakitError(f"Cannot list {error.filename}: {error.strerror}.")

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:  # a link back up the tree
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _hidden(name))
        for name in sorted(files):
            if not _hidden(name) and os.path.splitext(name)[1].lower() not in _NOT_IMAGES:
                yield Path(parent, name)


def _hidden(name: str) -> bool:
    return name.startswith(".") or name in ("DICOMDIR", "__MACOSX")


def _expand(root: Path, *, alone: bool) -> Iterable[Input]:
    if not root.exists():
        raise RetinakitError(f"{root} does not exist.")
    if root.is_dir():
        return (Input(str(path), path) for path in images_in(root))
    if root.suffix.lower() in TABLE_SUFFIXES:
        return _listed(root, alone=alone)
    return [Input(str(root), root)]


def _listed(table_path: Path, *, alone: bool) -> Iterator[Input]:
    from retinakit.tables.reading import image_path, read_table  # pandas is slow to import

    table = read_table(table_path, optional=(*_IDENTITY_COLUMNS, "slice"))
    columns = list(table.columns)
    for number, values in zip(table.index, table.to_numpy().tolist(), strict=True):
        cells, where = dict(zip(columns, values, strict=True)), f"{table_path}, row {number}"
        if not cells["image"]:
            raise RetinakitError(f"{where}: the image cell is empty.")
        identity = Identity(
            patient=cells.get("patient", ""),
            eye=_eye(cells.get("eye", ""), where),
            site=cells.get("site", ""),
            visit=visit_of(cells.get("date", ""), cells.get("visit", "")),
            field=cells.get("field", ""),
            only_eye=_eye(cells.get("only_eye", ""), where),
        )
        path = image_path(table_path, cells["image"])
        # Two tables may use the same relative name for different files.
        yield Input(cells["image"] if alone else str(path), path, identity, cells)


def _eye(text: str, where: str) -> Eye | None:
    if text and text.casefold() not in EYE_SPELLINGS:
        raise RetinakitError(f"{where}: {text!r} is not an eye. Use left, right, L, R, OS or OD.")
    return EYE_SPELLINGS.get(text.casefold())


def _matched(inputs: Sequence[Input], pattern: Pattern) -> list[Input]:
    found: list[tuple[Identity | None, tuple[str, ...]]] = []
    for item in inputs:
        path = Path(os.path.abspath(item.path))
        found.append((pattern.match(path), path.parts[: -pattern.depth]))
    folders = list({above for named, above in found if named})
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071  these are parts, not characters
    matched = []
    for item, (named, above) in zip(inputs, found, strict=True):
        if not named:
            matched.append(replace(item, unmatched=True))
            continue
        if named.patient and above[shared:]:
            # Folders that the pattern does not cover may be other clinics or other days.
            named = replace(named, visit=f"{'/'.join(above[shared:])} {named.visit}".strip())
        matched.append(replace(item, identity=item.identity.completed_by(named)))
    return matched
