"""Write an Excel workbook in which ids stay text and nothing runs as a formula."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import IO

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

_OPTIONS = {
    "default_date_format": "yyyy-mm-dd",
    "remove_timezone": True,
    "in_memory": True,  # or patients' data would pass through temporary files
}
_WIDEST_COLUMN = 400  # pixels
_CREATED = datetime(2000, 1, 1)  # fixed, so that the same rows give the same bytes


def write_xlsx(
    target: Path | IO[bytes], header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """One sheet with a filter on its header. Text stays text, dates are dates, None is empty."""
    try:
        with Workbook(target, _OPTIONS) as book:
            book.set_properties({"created": _CREATED})
            sheet, number = book.add_worksheet(), 0
            text = book.add_format({"num_format": "@"})  # or editing a cell would turn 007 into 7
            for number, row in enumerate([header, *rows]):
                for column, cell in enumerate(row):
                    if isinstance(cell, str):
                        valid = cell.encode(errors="backslashreplace").decode()
                        sheet.write_string(number, column, valid, text)
                    else:
                        sheet.write(number, column, cell)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, number, len(header) - 1)
            sheet.autofit(_WIDEST_COLUMN)
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError that it wraps
