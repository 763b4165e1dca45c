"""Write CSV that a spreadsheet opens with every name intact and none run as a formula."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)

# Leading apostrophes count too, so that guarding can be undone exactly.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d*\.?\d+(e[+-]?\d+)?")


def guarded(text: str) -> str:
    """Put the apostrophe that marks text before anything a spreadsheet would evaluate."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def unguarded(text: str) -> str:
    """Undo `guarded`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def cell_text(value: object) -> str:
    """A value as it is written in a CSV file."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return guarded(str(value))


@contextmanager
def row_writer(
    path: Path, columns: Sequence[str]
) -> Iterator[Callable[[Mapping[str, object]], object]]:
    """Write rows one at a time, so that a table of any length needs no memory."""
    # Without the byte-order mark, Excel garbles accents and Chinese.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(guarded, columns))
        yield lambda row: writer.writerow(cell_text(row[column]) for column in columns)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write these columns of `rows` as CSV."""
    with row_writer(path, columns) as write:
        for row in rows:
            write(row)


def write_frame(path: Path, frame: "pd.DataFrame") -> None:
    """Write a DataFrame as CSV, without its index."""
    columns, rows = list(frame.columns), frame.to_numpy(object, na_value="").tolist()
    write_table(path, columns, (dict(zip(columns, row, strict=True)) for row in rows))
