from pathlib import Path

import pandas as pd
import pytest

from retinakit.errors import RetinakitError
from retinakit.tables.cells import read_dates, read_numbers
from retinakit.tables.faults import Faults, rows_named


def read(reader, *texts):
    faults = Faults(Path("t.csv"))
    values = reader(pd.Series(texts, range(2, len(texts) + 2), name="column"), faults)
    faults.raise_any()
    return values


def test_numbers_take_either_decimal_mark():
    values = read(read_numbers, "61,5", "1,250", "\N{MINUS SIGN}2", "1e2", "n/a")
    assert list(values[:4]) == [61.5, 1.25, -2, 100]
    assert pd.isna(values.iloc[4])


@pytest.mark.parametrize("text", ["1,250", "inf", "about 5", "#DIV/0!"])
def test_a_doubtful_number_is_named(text):
    with pytest.raises(RetinakitError, match=f"row 3: column '{text}'"):
        read(read_numbers, "950", text)


@pytest.mark.parametrize(
    "texts",
    [
        ("2024-02-01", "2024-01-31"),
        ("01/02/2024", "31/01/2024"),
        ("2/1/2024", "1/31/2024"),
        ("01.02.2024", "31.01.2024"),
        ("2024/02/01", "20240131"),
        ("1 Feb 2024", "January 31, 2024"),
        ("2/1/2024 11:30 PM", "1/31/2024 8:05:59 am"),
        ("Thu Feb 1 23:30:00 2024", "31.01.2024 08:00:00.250"),
        ("2024-02-01 23:30:00", "2024-01-31T08:00:00+09:00"),
    ],
)
def test_the_column_settles_the_order_of_day_and_month(texts):
    assert list(read(read_dates, *texts).astype(str)) == ["2024-02-01", "2024-01-31"]


@pytest.mark.parametrize("texts", [("01/02/2024", "03/04/2024"), ("31/01/2024", "01/31/2024")])
def test_the_order_is_never_guessed(texts):
    with pytest.raises(RetinakitError, match=r"row 2.*day or the month"):
        read(read_dates, *texts)


@pytest.mark.parametrize("text", ["2024", "Jan 2024", "45322", "31/01/24", "2024-02-30", "soon"])
def test_an_incomplete_date_is_named(text):
    with pytest.raises(RetinakitError, match=r"row 3.*not a full date"):
        read(read_dates, "2024-01-31", text)


def test_a_long_list_of_faults_still_names_every_row():
    with pytest.raises(RetinakitError, match=r"(?s)200 faults.*150 more, in rows 52-201"):
        read(read_numbers, *["x"] * 200)
    assert rows_named([9, 2, 3, 4]) == "rows 2-4, 9"
