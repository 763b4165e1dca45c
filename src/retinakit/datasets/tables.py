"""Read tables as people save them, with every cell as the text that was typed."""

import csv
import datetime
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import charset_normalizer
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from retinakit.datasets.spreadsheet import WORKBOOK_SUFFIXES, unguarded
from retinakit.errors import RetinakitError

STANDARD_COLUMNS = ("image", "label", "patient", "group", "eye", "split")

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
_DELIMITERS = ",;\t|"
_TITLE_LINES = 30


def read_table(
    path: Path, *, required: Sequence[str] = ("image",), optional: Sequence[str] = ()
) -> pd.DataFrame:
    """Read CSV, TSV or a workbook; the index is the row number that a spreadsheet shows.

    The header is the first row that names the first `required` column. Required, optional and
    standard columns are found in any letter case; other names stay as typed. Empty cells are "".
    """
    try:
        is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
        rows = (_workbook_rows if is_workbook else _text_rows)(path, required[0])
    except (OSError, csv.Error, CalamineError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RetinakitError(f"{path} cannot be read: {cause}") from error
    start = _header_position(rows, required[0])
    if start is None:
        raise RetinakitError(f"{path} has no column named {required[0]!r}.")
    spelling = {name.casefold(): name for name in (*STANDARD_COLUMNS, *optional, *required)}
    header = [spelling.get(cell.strip().casefold(), _cleaned(cell)) for cell in rows[start]]
    _check_header(path, header, required)

    width = max(position for position, name in enumerate(header) if name) + 1
    body = {}
    for number, row in enumerate(rows[start + 1 :], start=start + 2):
        cells = [_cleaned(cell) for cell in row]
        if not is_workbook and any(cells[len(header) :]):
            raise RetinakitError(
                f"{path}, row {number} has more cells than the header. "
                "Put quotes round a value that holds the separator."
            )
        if any(cells[:width]):
            body[number] = cells[:width] + [""] * (width - len(cells))
    table = pd.DataFrame(list(body.values()), list(body), header[:width], dtype=str)
    return table.loc[:, table.columns != ""]


def image_path(table: Path, cell: str) -> Path:
    """The file that an `image` cell names; relative paths start at the table's folder."""
    return table.parent / cell.replace("\\", "/")


def _cleaned(cell: str) -> str:
    return unguarded(cell.strip())


def _header_position(rows: Iterable[Sequence[str]], name: str) -> int | None:
    for position, row in zip(range(_TITLE_LINES), rows, strict=False):
        if name.casefold() in (cell.strip().casefold() for cell in row):
            return position
    return None


def _check_header(path: Path, header: list[str], required: Sequence[str]) -> None:
    if missing := [name for name in required if name not in header]:
        raise RetinakitError(f"{path} has no column named {missing[0]!r}.")
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise RetinakitError(f"{path} has two columns named {repeated[0]!r}. Rename one.")


def _text_rows(path: Path, key: str) -> list[list[str]]:
    text = str(charset_normalizer.from_path(path, cp_isolation=_ENCODINGS).best() or "")

    def rows(delimiter: str) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)

    # The header settles the separator: cells may hold decimal commas, and titles anything.
    for delimiter in _DELIMITERS:
        if _header_position(rows(delimiter), key) is not None:
            return list(rows(delimiter))
    return []


def _workbook_rows(path: Path, key: str) -> list[list[str]]:
    with CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            values = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            rows = [[_cell_text(value) for value in row] for row in values]
            if _header_position(rows, key) is not None:
                return rows
    return []


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)
