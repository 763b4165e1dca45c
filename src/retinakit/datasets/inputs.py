"""Expand a command's PATH arguments into one input for each image."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from retinakit.clinical.identity import Identity
from retinakit.datasets.folders import images_in
from retinakit.datasets.id_columns import ID_COLUMNS, IdColumns
from retinakit.datasets.pattern import Pattern
from retinakit.errors import RetinakitError
from retinakit.tables.locate import locate
from retinakit.tables.source import Source, Sources, as_sources
from retinakit.tables.spreadsheet import TABLE_SUFFIXES

_UNKNOWN = Identity()


@dataclass(frozen=True, slots=True)
class Input:
    """One image that a command was given, and what its row or path says of it."""

    name: str
    """As the user gave it: the path, or a table's `image` cell."""
    path: Path
    identity: Identity = _UNKNOWN
    cells: Mapping[str, str] = field(default_factory=dict)
    """Its row, if it came from a table."""
    unmatched: bool = False
    """A pattern was given, and the path does not fit it."""
    other_columns: Sequence[str] = ()
    """Those of `cells` that `identity` was not read from."""


def collect_inputs(
    paths: Sources, pattern: str | None = None, *, by_slice: bool = False
) -> list[Input]:
    """The images of files, folders and tables, in order. A table's columns outrank the pattern.

    A file comes once or, `by_slice`, once for each `slice` of it that a table names.
    """
    roots = as_sources(paths)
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


def _expand(root: Source, *, alone: bool) -> Iterable[Input]:
    path = root.path
    if root.frame is not None:
        return _listed(root, alone=alone)
    if not path.exists():
        raise RetinakitError(f"{root} does not exist.")
    if path.is_dir():
        return (Input(str(file), file) for file in images_in(path))
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _listed(root, alone=alone)
    return [Input(str(path), path)]


def _listed(source: Source, *, alone: bool) -> Iterator[Input]:
    from retinakit.tables.images import read_image_table  # pandas is slow to import

    table, folder = read_image_table(source, optional=(*ID_COLUMNS, "slice"))
    columns = list(table.columns)
    ids = IdColumns(columns)
    for number, values in zip(table.index, table.to_numpy().tolist(), strict=True):
        cells, where = dict(zip(columns, values, strict=True)), f"{source}, row {int(number)}"
        if not cells["image"]:
            raise RetinakitError(f"{where}: the image cell is empty.")
        path = locate(folder, cells["image"])
        # Two tables may use the same relative name for different files.
        name = cells["image"] if alone else str(path)
        yield Input(name, path, ids.identity(cells, where), cells, other_columns=ids.others)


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
