"""The day in a date that may also hold a time, and the visit that it names."""

import re

from retinakit.clinical.missing import known_id

CLOCK = r"[T\s]\d{1,2}:\d{2}(:\d{2}([.,]\d+)?)?(\s?[AaPp]\.?\s?[Mm]\b\.?)?(Z|\s?[+-]\d{2}:?\d{2})?"

# As in file names and DICOM, which have no colons.
_STAMP = re.compile(r"(\d{8}|\d{4}-\d\d-\d\d)[T_ -]?\d\d[-.:]?\d\d([-.:]?\d\d(\.\d+)?)?")
_SPREADSHEET_SERIAL = re.compile(r"(\d{5})[.,]\d+")


def visit_of(date: str, visit: str) -> str:
    """The name of a visit, from its date and its id."""
    return f"{day_of(date)} {known_id(visit)}".strip()


def day_of(date: str) -> str:
    """The date as typed, without its time. It is not parsed, so two days cannot become one."""
    if stamp := _STAMP.fullmatch(date) or _SPREADSHEET_SERIAL.fullmatch(date):
        return stamp[1]
    day = re.sub(f",?{CLOCK}", "", date)
    has_day_month_and_year = len(re.findall(r"\d+|[^\W\d]+", day)) >= 3
    return day if has_day_month_and_year else known_id(date)
