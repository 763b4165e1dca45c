"""Read tables as people save them, with every cell as the text that was typed."""

import csv
import datetime
import io
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from retinakit.datasets.locate import locate
from retinakit.datasets.spreadsheet import WORKBOOK_SUFFIXES, unguarded
from retinakit.errors import RetinakitError

STANDARD_COLUMNS = ("image", "label", "patient", "group", "eye", "split")

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030", "cp1251"]
_DELIMITERS = ",;\t|"
_TITLE_LINES = 30


def read_table(
    path: Path, *, required: Sequence[str] = ("image",), optional: Sequence[str] = ()
) -> pd.DataFrame:
    """Read CSV, TSV or a workbook; the index is the row number that a spreadsheet shows.

    The header is a row near the top that names the first `required` column. Required, optional
    and standard columns are found in any letter case; others stay as typed. Empty cells are "".
    """
    names = (*required, *optional, *STANDARD_COLUMNS)
    try:
        is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
        rows = (_workbook_rows if is_workbook else _text_rows)(path, names)
    except (OSError, csv.Error, CalamineError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RetinakitError(f"{path} cannot be read: {cause}") from error
    start = _header_position(rows, names)
    if start is None:
        raise RetinakitError(f"{path} has no column named {required[0]!r}.")
    spelling = {name.casefold(): name for name in (*STANDARD_COLUMNS, *optional, *required)}
    header = [spelling.get(_cleaned(cell).casefold(), _cleaned(cell)) for cell in rows[start]]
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
    return locate(table.parent, cell)


def _cleaned(cell: str) -> str:
    return unguarded(unicodedata.normalize("NFC", cell).strip())


def _header_position(rows: Iterable[Sequence[str]], names: Sequence[str]) -> int | None:
    """Of the rows that hold the first name, the one with most names: a title may say "Image"."""
    wanted = [name.casefold() for name in names]
    held = [{_cleaned(cell).casefold() for cell in row} for row in islice(rows, _TITLE_LINES)]
    naming = [position for position, cells in enumerate(held) if wanted[0] in cells]
    return max(naming, key=lambda position: len(held[position] & set(wanted)), default=None)


def _check_header(path: Path, header: list[str], required: Sequence[str]) -> None:
    if missing := [name for name in required if name not in header]:
        found = ", ".join(filter(None, header))
        raise RetinakitError(f"{path} has no column named {missing[0]!r}, only {found}.")
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise RetinakitError(f"{path} has two columns named {repeated[0]!r}. Rename one.")


def _text_rows(path: Path, names: Sequence[str]) -> list[list[str]]:
    text = str(charset_normalizer.from_path(path, cp_isolation=_ENCODINGS).best() or "")

    def reader(delimiter: str, strict: bool = False) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline="")
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    # The header settles the separator: cells may hold decimal commas, and titles anything.
    def header_width(delimiter: str) -> int:
        top = list(islice(reader(delimiter), _TITLE_LINES))
        position = _header_position(top, names)
        return 0 if position is None else len(top[position])

    rows: list[list[str]] = []
    try:
        # Strict, or a quote left open would swallow all later rows without a word.
        if header_width(delimiter := max(_DELIMITERS, key=header_width)):
            rows.extend(reader(delimiter, strict=True))
    except csv.Error as error:
        raise RetinakitError(f"{path}, row {len(rows) + 1}: check its quotes ({error}).") from None
    return rows


def _workbook_rows(path: Path, names: Sequence[str]) -> list[list[str]]:
    mergeable = path.suffix.lower() != ".ods"  # calamine cannot tell for those
    with CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=mergeable)
            values = sheet.to_python(skip_empty_area=False)
            rows = [[_cell_text(value) for value in row] for row in values]
            if (header := _header_position(rows, names)) is not None:
                # A patient's cell, merged over the rows of both eyes, belongs to both.
                for (top, column), (bottom, _) in sheet.merged_cell_ranges if mergeable else ():
                    if top > header and column < len(rows[header]):
                        for row in rows[top + 1 : bottom + 1]:
                            row[column] = rows[top][column]
                return rows
    return []


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)
