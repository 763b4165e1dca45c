"""Read tables as people save them, with every cell as the text that was typed."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import chardet
import numpy as np
import pandas as pd
from python_calamine import CalamineError

from retinakit.errors import RetinakitError
from retinakit.files import open_file
from retinakit.progress import say
from retinakit.tables.source import SourceLike, as_source
from retinakit.tables.spreadsheet import WORKBOOK_SUFFIXES, unguarded
from retinakit.tables.workbook import read_sheets, typed_text

STANDARD_COLUMNS = ("image", "label", "patient", "group", "eye", "split")

_DELIMITERS = ",;\t|"
_TITLE_LINES = 30
_BLOCK_ROWS = 4096  # only this many rows are ever held as Python objects
# Pasted along with an id, these would make one patient two.
_UNSEEN = str.maketrans("\xa0\u202f", "  ", "\0\u200b\u200e\u200f\ufeff")


def read_table(
    given: SourceLike, *, required: Sequence[str] = ("image",), optional: Sequence[str] = ()
) -> pd.DataFrame:
    """Read CSV, TSV, a workbook or a DataFrame as text. Empty cells are "".

    The index is the row number that a spreadsheet shows, or the position in a DataFrame. Required,
    optional and standard columns are found in any letter case and spacing; others stay as typed.
    """
    source, names = as_source(given), (*required, *optional, *STANDARD_COLUMNS)
    path = source.path
    if source.frame is None:
        start, rows = _file_rows(path, names)
        rows, first_row = islice(rows, start, None), start + 2
    else:
        rows, first_row = _frame_rows(source.frame), 0
    header = _header(next(rows, []), names)
    require_columns(path, header, required)
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise RetinakitError(f"{path} has two columns named {repeated[0]!r}. Rename one.")

    blocks: list[pd.DataFrame] = []
    while len(blocks) == 0 or len(blocks[-1]) == _BLOCK_ROWS:
        first = first_row + len(blocks) * _BLOCK_ROWS
        blocks.append(_block(path, header, list(islice(rows, _BLOCK_ROWS)), first))
    table = pd.concat(blocks)
    filled = (table != "").any(axis=1)
    return table if filled.all() else table[filled]


def require_columns(path: Path, header: Sequence[str], required: Sequence[str]) -> None:
    """Refuse a table that lacks one of `required`, and say which columns it has."""
    if missing := [name for name in required if name not in header]:
        found = ", ".join(filter(None, header)) or "none"
        raise RetinakitError(f"{path} has no column named {missing[0]!r}. Its columns are {found}.")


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


def _find_header(
    rows: Iterable[Sequence[str]], names: Sequence[str]
) -> tuple[tuple[bool, int, int], int]:
    """How well the likeliest of the top rows fits as the header, and its position.

    It holds the first of `names`, then most of the others (a title may say "Image"), and then it
    is the first of the widest.
    """
    fits = []
    for row in islice(rows, _TITLE_LINES):
        header = _header(row, names)
        width = max((place + 1 for place, cell in enumerate(header) if cell), default=0)
        known = len(set(header) & set(names))
        fits.append((names[0] in header, known, width))
    best = max(fits, default=(False, 0, 0))
    # A row of data below a header with known names may be wider, which is a fault of that row.
    rank = 2 if best[1] else 3
    position = next((n for n, fit in enumerate(fits) if fit[:rank] == best[:rank]), 0)
    return fits[position] if fits else best, position


def _file_rows(path: Path, names: Sequence[str]) -> tuple[int, Iterator[list[str]]]:
    """The header's position, and all rows from the top."""
    try:
        with open_file(path) as stream:
            if path.suffix.lower() in WORKBOOK_SUFFIXES:
                return _workbook_rows(path, names)
            return _text_rows(path, stream.read(), names)
    except (OSError, csv.Error, CalamineError, BadZipFile, ZlibError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RetinakitError(f"{path} cannot be read: {cause}") from error


def _text_rows(path: Path, content: bytes, names: Sequence[str]) -> tuple[int, Iterator[list[str]]]:
    encoding = _encoding(path, content)

    def reader(delimiter: str, strict: bool = False) -> Iterator[list[str]]:
        lines = io.TextIOWrapper(io.BytesIO(content), encoding, "replace", newline="")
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
    found = {delimiter: _find_header(reader(delimiter), names) for delimiter in _DELIMITERS}
    delimiter = max(found, key=lambda each: (found[each][0], -found[each][1]))
    return found[delimiter][1], rows(delimiter)


def _encoding(path: Path, content: bytes) -> str:
    era, size = chardet.EncodingEra.MODERN_WEB, len(content) + 1
    found = chardet.detect(content, encoding_era=era, max_bytes=size, prefer_superset=True)
    name = found["encoding"] or "utf-8"
    if not (content.isascii() or codecs.lookup(name).name.startswith("utf")):
        say(
            f"{path} is not Unicode, and was read as {name}. If its text comes out garbled, save "
            'it again as UTF-8: in Excel, choose "CSV UTF-8" under Save As.'
        )
    return name


def _workbook_rows(path: Path, names: Sequence[str]) -> tuple[int, Iterator[list[str]]]:
    """Of the first sheet whose header has the first of `names`, or else of the likeliest."""
    best: tuple[tuple[bool, int, int], int, list[list[str]]] = (False, 0, 0), 0, []
    for sheet in read_sheets(path):
        fit, position = _find_header(sheet.rows, names)
        if fit > best[0]:
            sheet.fill_merged(position)
            best = fit, position, sheet.rows
        if fit[0]:
            break
    return best[1], iter(best[2])


def _frame_rows(frame: pd.DataFrame) -> Iterator[list[str]]:
    """The header, then the rows. A named index counts as a column."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    yield list(map(str, frame.columns))
    columns = [_column_text(frame.iloc[:, place]) for place in range(frame.shape[1])]
    yield from map(list, zip(*columns, strict=True))


def _column_text(column: pd.Series) -> list[str]:
    # One missing value makes floats of whole numbers; beside 10.1, though, 10.0 is a class's name.
    fractions = column.dtype.kind == "f" and (column.dropna() % 1 != 0).any()
    cells = column.astype(str) if fractions else column.astype(object)
    return list(map(typed_text, cells.mask(column.isna(), "").tolist()))
