"""The sheets of an Excel or OpenDocument workbook, within limits on their size."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

from python_calamine import CalamineWorkbook

from retinakit.errors import RetinakitError

MAX_UNPACKED_BYTES = 250_000_000
MAX_CELLS = 10_000_000  # from A1 to a sheet's last filled row and column, which are held whole

_FILLED_XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)[^<>]*(?<!/)>""")
_SHARED_TEXT_CELL = re.compile(rb"""\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,9})<""")
_SHARED_TEXT_START = re.compile(rb"<(?:\w+:)?si[\s/>]")
_ODS_ROW_OR_CELL = re.compile(rb"<table:(?:covered-)?(table|table-row|table-cell)([\s/>][^<>]*)")
_ODS_REPEATS = re.compile(rb"-repeated=.(\d+)")


@dataclass(frozen=True)
class Worksheet:
    """A sheet's cells as text, from A1."""

    rows: list[list[str]]
    merged: list[tuple[tuple[int, int], tuple[int, int]]]
    """The first and last (row, column) of each range of merged cells."""

    def fill_merged(self, header: int) -> None:
        """Give a cell that is merged over rows, such as a patient's over both eyes, to each."""
        for (top, column), (bottom, _) in self.merged:
            if header < top < len(self.rows) and column < len(self.rows[top]):
                for row in filter(None, self.rows[top + 1 : bottom + 1]):
                    row[column] = self.rows[top][column]


def read_sheets(path: Path) -> Iterator[Worksheet]:
    """Each sheet in turn."""
    if zipfile.is_zipfile(path):
        _check_archive(path)
    mergeable = path.suffix.lower() != ".ods"  # calamine cannot tell for those
    with CalamineWorkbook.from_path(path) as workbook:
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=mergeable)
            _check_extent(path, sheet.total_height, sheet.total_width)
            rows = [
                [] if row.count("") == len(row) else list(map(typed_text, row))
                for row in sheet.to_python(skip_empty_area=False)
            ]
            yield Worksheet(rows, sheet.merged_cell_ranges if mergeable else [])


def typed_text(value: object) -> str:
    """A number or a date as a spreadsheet shows it."""
    if isinstance(value, float):
        # A formula's 0.1 + 0.2 shows as 0.3, since spreadsheets keep 15 digits.
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def _check_archive(path: Path) -> None:
    """Calamine has no limits of its own, and aborts the process when memory runs out."""
    with zipfile.ZipFile(path) as archive:
        parts = [x for x in archive.infolist() if not x.filename.startswith("xl/media/")]
        _check_bytes(path, sum(part.file_size for part in parts))
        lengths: dict[int, int] = {}
        # A text is stored once, but held in memory once for each cell that shows it.
        for part in sorted(parts, key=lambda x: not _is_shared_text(x)):
            with archive.open(part) as stream:
                content = stream.read(part.file_size + 1)  # fails if the size is understated
            if _is_shared_text(part):
                lengths = dict(enumerate(map(len, _SHARED_TEXT_START.split(content)[1:])))
            elif part.filename == "content.xml":
                rows, columns, size = _ods_extent(content)
                _check_extent(path, rows, columns)
                _check_bytes(path, size)
            else:
                _check_extent(path, *_xlsx_extent(content))
                cells = _SHARED_TEXT_CELL.finditer(content)
                _check_bytes(path, sum(lengths.get(int(cell[1]), 0) for cell in cells))


def _is_shared_text(part: zipfile.ZipInfo) -> bool:
    return part.filename.lower().endswith("sharedstrings.xml")


def _check_bytes(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise RetinakitError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB. "
            "Save the table as CSV."
        )


def _xlsx_extent(content: bytes) -> tuple[int, int]:
    """The last row and column that hold a value. The declared dimension counts mere formats."""
    rows, columns = 0, {b""}
    for cell in _FILLED_XLSX_CELL.finditer(content):
        rows = max(rows, int(cell[2]))
        columns.add(cell[1])
    return rows, max(
        sum((letter - 64) * 26**place for place, letter in enumerate(reversed(name)))
        for name in columns
    )


def _ods_extent(content: bytes) -> tuple[int, int, int]:
    """The last row and column that hold a value, and the bytes of the cells once repeated."""
    row = column = rows = columns = size = height = 0
    for tag, following in pairwise(chain(_ODS_ROW_OR_CELL.finditer(content), [None])):
        assert tag is not None
        count = int(repeats[1]) if (repeats := _ODS_REPEATS.search(tag[2])) else 1
        if tag[1] == b"table-cell":
            column += count
            if b"value-type" in tag[2]:
                rows, columns = max(rows, row), max(columns, column)
                end = following.start() if following else len(content)
                size += height * count * (end - tag.start())
        else:
            row, column, height = row + count if tag[1] == b"table-row" else 0, 0, count
    return rows, columns, size


def _check_extent(path: Path, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise RetinakitError(
            f"{path} has a sheet that reaches row {rows:,} and column {columns:,}, past the limit "
            f"of {MAX_CELLS:,} cells. Delete any stray cell far from the table, or save it as CSV."
        )
