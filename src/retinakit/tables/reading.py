"""Read tables as people save them, with every cell as the text that was typed."""

import csv
import datetime
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from retinakit.errors import RetinakitError
from retinakit.tables.locate import locate
from retinakit.tables.spreadsheet import WORKBOOK_SUFFIXES, unguarded

STANDARD_COLUMNS = ("image", "label", "patient", "group", "eye", "split")

_LEGACY_ENCODINGS = ["utf_16", "cp1252", "gb18030", "cp1251"]
_DELIMITERS = ",;\t|"
_TITLE_LINES = 30
_BLOCK_ROWS = 4096  # only this many rows are ever held as Python objects
# Pasted along with an id, these would make one patient two.
_UNSEEN = str.maketrans("\xa0\u202f", "  ", "\0\u200b\u200e\u200f\ufeff")


def read_table(
    path: Path, *, required: Sequence[str] = ("image",), optional: Sequence[str] = ()
) -> pd.DataFrame:
    """Read CSV, TSV or a workbook; the index is the row number that a spreadsheet shows.

    The header is a row near the top that names the first `required` column. Required, optional
    and standard columns are found in any letter case and spacing; others stay as typed. Empty
    cells are "".
    """
    names = (*required, *optional, *STANDARD_COLUMNS)
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    try:
        start, rows = (_workbook_rows if is_workbook else _text_rows)(path, names)
    except (OSError, csv.Error, CalamineError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RetinakitError(f"{path} cannot be read: {cause}") from error
    if start is None:
        raise RetinakitError(f"{path} has no column named {required[0]!r}.")
    header = _header(next(islice(rows, start, None)), names)
    _check_header(path, header, required)

    blocks: list[pd.DataFrame] = []
    while len(blocks) == 0 or len(blocks[-1]) == _BLOCK_ROWS:
        first = start + 2 + len(blocks) * _BLOCK_ROWS
        blocks.append(_block(path, header, list(islice(rows, _BLOCK_ROWS)), first))
    table = pd.concat(blocks)
    filled = (table != "").any(axis=1)
    return table if filled.all() else table[filled]


def image_path(table: Path, cell: str) -> Path:
    """The file that an `image` cell names; relative paths start at the table's folder."""
    return locate(table.parent, cell)


def _block(path: Path, header: list[str], rows: list[list[str]], first: int) -> pd.DataFrame:
    columns = {}
    for place, (name, *cells) in enumerate(zip_longest(header, *rows, fillvalue="")):
        if name:
            # A file's name may really hold an unseen character.
            columns[name] = _cleaned(cells, {} if name == "image" else _UNSEEN)
        elif place >= len(header) and any(filled := _cleaned(cells, _UNSEEN)):
            raise RetinakitError(
                f"{path}, row {first + np.flatnonzero(filled)[0]} has more cells than the header. "
                "Put quotes round a value that holds the separator."
            )
    return pd.DataFrame(columns, range(first, first + len(rows)), dtype=str)


def _cleaned(cells: Sequence[str], unseen: dict[int, int | None]) -> list[str]:
    together = "".join(cells)
    if together.isascii() and "'" not in together and "\0" not in together:
        return list(map(str.strip, cells))
    return [unguarded(unicodedata.normalize("NFC", x.translate(unseen)).strip()) for x in cells]


def _header(row: Sequence[str], names: Sequence[str]) -> list[str]:
    """The row's cells, with those that stand for one of `names` spelt like it."""

    def bare(name: str) -> str:
        return re.sub(r"[\s_-]", "", name.casefold())

    spelling = {name.casefold(): name for name in reversed(names)}
    header = [spelling.get(cell.casefold(), cell) for cell in _cleaned(row, _UNSEEN)]
    lacking = {bare(name): name for name in spelling.values() if name not in header}
    if "patient" in lacking:  # passed over, it would let patients leak across splits
        lacking.setdefault("patientid", lacking["patient"])
    return [cell if cell in names else lacking.get(bare(cell), cell) for cell in header]


def _header_position(rows: Iterable[Sequence[str]], names: Sequence[str]) -> int | None:
    """Of the rows that hold the first name, the one with most names: a title may say "Image"."""
    held = [set(_header(row, names)) & set(names) for row in islice(rows, _TITLE_LINES)]
    naming = [position for position, found in enumerate(held) if names[0] in found]
    return max(naming, key=lambda position: len(held[position]), default=None)


def _check_header(path: Path, header: list[str], required: Sequence[str]) -> None:
    if missing := [name for name in required if name not in header]:
        found = ", ".join(filter(None, header))
        raise RetinakitError(f"{path} has no column named {missing[0]!r}, only {found}.")
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise RetinakitError(f"{path} has two columns named {repeated[0]!r}. Rename one.")


def _text_rows(path: Path, names: Sequence[str]) -> tuple[int | None, Iterator[list[str]]]:
    """The header's position, and all rows from the top."""
    content = _as_utf_8(path.read_bytes())

    def reader(delimiter: str, strict: bool = False) -> Iterator[list[str]]:
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="")
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def rows(delimiter: str) -> Iterator[list[str]]:
        count = 0
        try:
            # Strict, or a quote left open would swallow all later rows without a word.
            for row in reader(delimiter, strict=True):
                count += 1
                yield row
        except csv.Error as error:
            raise RetinakitError(f"{path}, row {count + 1}: check its quotes ({error}).") from None

    # The header settles the separator: cells may hold decimal commas, and titles anything.
    def header_width(delimiter: str) -> int:
        top = list(islice(reader(delimiter), _TITLE_LINES))
        position = _header_position(top, names)
        return 0 if position is None else len(top[position])

    delimiter = max(_DELIMITERS, key=header_width)
    return _header_position(reader(delimiter), names), rows(delimiter)


def _as_utf_8(content: bytes) -> bytes:
    try:
        content.decode()  # left to guess, the library takes some UTF-8 for Cyrillic or Chinese
    except UnicodeDecodeError:
        guess = charset_normalizer.from_bytes(content, cp_isolation=_LEGACY_ENCODINGS).best()
        return str(guess or "").encode()
    return content


def _workbook_rows(path: Path, names: Sequence[str]) -> tuple[int | None, Iterator[list[str]]]:
    """The header's position, and all rows from the top, of the first sheet that has a header."""
    mergeable = path.suffix.lower() != ".ods"  # calamine cannot tell for those
    with CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=mergeable)
            values = sheet.to_python(skip_empty_area=False)
            rows = [list(map(_cell_text, row)) for row in values]
            if (header := _header_position(rows, names)) is not None:
                # A patient's cell, merged over the rows of both eyes, belongs to both.
                for (top, column), (bottom, _) in sheet.merged_cell_ranges if mergeable else ():
                    if top > header and column < len(rows[header]):
                        for row in rows[top + 1 : bottom + 1]:
                            row[column] = rows[top][column]
                return header, iter(rows)
    return None, iter(())


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        # A formula's 0.1 + 0.2 shows as 0.3, since spreadsheets keep 15 digits.
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)
