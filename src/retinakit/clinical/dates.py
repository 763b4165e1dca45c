"""Dates as cameras, spreadsheets and people write them."""

import re
from datetime import date

from dateutil.parser import parse

_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_MM, _DD = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_NAMED_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_GAP, _SHORT_YEAR = "[-_./: ]", rf"(?:{_YEAR}|\d\d)"
_YEAR_FIRST = (
    f"{_YEAR}{_GAP}(?:{_MONTH}|{_NAMED_MONTH}){_GAP}{_DAY}|{_YEAR}{_MM}{_DD}"
    f"|{_YEAR}年{_MONTH}月{_DAY}日"
)
_YEAR_LAST = (
    f"(?:{_DAY}{_GAP}{_MONTH}|{_MONTH}{_GAP}{_DAY}){_GAP}{_SHORT_YEAR}"
    f"|{_DAY}{_GAP}?{_NAMED_MONTH}{_GAP}?{_SHORT_YEAR}|{_NAMED_MONTH}{_GAP}?{_DAY},?{_GAP}{_YEAR}"
)
_RUN_TOGETHER = rf"(?:{_DD}{_MM}|{_MM}{_DD}){_SHORT_YEAR}|\d\d{_MM}{_DD}"

DATE = f"(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_RUN_TOGETHER})"
"""A regular expression for a day, month and year, to be matched in any letter case."""

_WHOLE_DATE = re.compile(rf"(?<![^\s/])(?:({_YEAR_FIRST})|{_YEAR_LAST})(?![^\s/])", re.IGNORECASE)


def day_in(text: str) -> date | None:
    """The date among the words of `text`. None if there is none, or if it reads two ways."""
    if not (found := _WHOLE_DATE.search(text)):
        return None
    written = re.sub("[_:年月日]", " ", found[0])
    orders = [(False, True)] if found[1] else [(False, False), (True, False), (False, True)]
    try:
        days = {parse(written, dayfirst=day, yearfirst=year).date() for day, year in orders}
    except ValueError:
        return None
    return days.pop() if len(days) == 1 else None
