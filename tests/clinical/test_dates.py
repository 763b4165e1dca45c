import pytest

from retinakit.clinical.dates import day_in


@pytest.mark.parametrize(
    "text",
    [
        *("2026-01-25", "20260125", "2026_1_25", "2026年1月25日", "25/01/2026", "1/25/2026"),
        *("25-Jan-2026", "January 25, 2026", "north 2026-01-25 second", "2026-01-25/retakes"),
    ],
)
def test_a_day_is_read_in_its_usual_forms(text):
    assert str(day_in(text)) == "2026-01-25"


@pytest.mark.parametrize(
    "text", ["", "Mary", "2", "01/02/2026", "25/01/26", "2026-02-30", "1.2.840"]
)
def test_what_is_not_one_certain_day_is_none(text):
    assert day_in(text) is None
