"""Numbers, answers and dates from a column of typed text."""

import datetime
import re
import unicodedata
from collections.abc import Callable

import pandas as pd
from dateutil import parser

from retinakit.clinical.missing import UNKNOWN
from retinakit.errors import RetinakitError
from retinakit.tables.days import CLOCK
from retinakit.tables.faults import Faults

_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "positive", "present", "wahr", "vrai", "verdadero"), 1.0),
    **dict.fromkeys(("no", "n", "false", "negative", "absent", "falsch", "faux", "falso"), 0.0),
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")
_YEAR_FIRST = re.compile(r"\d{4}")
# Parsed against two defaults, a date that lacks its day, month or year comes out differently.
_DEFAULT_DAYS = (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 2))


def by_value(cells: pd.Series, read: Callable[[str], object]) -> pd.Series:
    """As `cells.map(read)`, but each distinct text is read once."""
    codes, texts = pd.factorize(cells)
    return (
        pd.Series(list(map(read, texts.tolist())), name=cells.name)
        .take(codes)
        .set_axis(cells.index)
    )


def is_unknown(cells: pd.Series) -> pd.Series:
    """Whether each cell is empty or a placeholder, such as `NA`."""
    return cells.str.lower().isin(UNKNOWN)


def folded(text: str) -> str:
    """A form of the text that ignores case, letter width, spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def number(text: str) -> float | None:
    """The number in the text, with a decimal point or comma; None if it is not one."""
    plain = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return float(plain.replace(",", ".")) if _NUMBER.fullmatch(plain) else None


def answer(text: str) -> float | None:
    """1 for yes and 0 for no, as words or as numbers."""
    value = _ANSWERS.get(folded(text), number(text))
    return value if value in (0, 1) else None


def read_numbers(cells: pd.Series, faults: Faults, advice: str = "") -> pd.Series:
    """The cells as numbers, with NaN where unknown. Any other text is a fault."""
    values = by_value(cells, number).astype(float)
    for row, text in cells[values.isna() & ~is_unknown(cells)].items():
        faults.add(row, f"{cells.name} {text!r} is not a number{advice}")
    # Beside "950", "1,250" may be a thousand times what it is beside "0,950".
    grouped = cells.str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}")
    if not (cells.str.contains(",") & ~grouped).any():
        for row, text in cells[grouped].items():
            faults.add(row, f"{cells.name} {text!r} is ambiguous; use a decimal point or no comma")
    return values


def read_dates(cells: pd.Series, faults: Faults) -> pd.Series:
    """The cells as dates, with NaT where empty. Day and month are never guessed."""
    # Without the time of day, even a million rows hold few texts to parse.
    days = cells.str.replace(CLOCK, " ", regex=True).str.strip()
    texts = days[~is_unknown(days)].unique().tolist()
    readings = [{text: _date(text, day_first) for text in texts} for day_first in (True, False)]
    unread = [text for text in texts if not any(reading[text] for reading in readings)]
    for row, text in cells[days.isin(unread)].items():
        faults.add(row, f"{cells.name} {text!r} is not a full date; write it as 2024-01-31")
    possible = [
        reading
        for reading, other in zip(readings, reversed(readings), strict=True)
        if all(reading[text] or not other[text] for text in texts)
    ]
    if not possible or possible[0] != possible[-1]:
        doubtful = days.isin([text for text in texts if readings[0][text] != readings[1][text]])
        row = cells.index[doubtful][0]
        raise RetinakitError(
            f"{faults.source}, row {row}: {cells.name} {cells[row]!r} is in a column that does not "
            "show whether the day or the month comes first. Write its dates as 2024-01-31."
        )
    dates = pd.Series(list(possible[0].values()), texts, "datetime64[s]")
    return dates.reindex(days).set_axis(cells.index)


def _date(text: str, day_first: bool) -> datetime.date | None:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        pass
    if not _YEAR_FIRST.search(text):
        return None  # two digits leave the century and the order open
    swapped = day_first and not _YEAR_FIRST.match(text)
    try:
        day, again = (
            parser.parse(text, default=default, dayfirst=swapped, ignoretz=True).date()
            for default in _DEFAULT_DAYS
        )
    except (ValueError, OverflowError):
        return None
    # The parser quietly swaps day and month when the asked order is impossible.
    leading = re.match(r"(\d{1,2})[./ -]+\d", text)
    in_order = not leading or int(leading[1]) == (day.day if day_first else day.month)
    return day if day == again and in_order else None
