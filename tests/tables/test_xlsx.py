from datetime import date, datetime

from openpyxl import load_workbook

from retinakit.tables.xlsx import write_xlsx


def test_text_stays_text_and_dates_are_dates(tmp_path):
    texts = ["007", "123456789012345678", "=1+1", "{=A1}", "http://a", "王"]
    write_xlsx(tmp_path / "t.xlsx", ["id", "due"], [[x, date(2026, 1, 2)] for x in texts])
    _, *rows = load_workbook(tmp_path / "t.xlsx").active.rows
    assert [(x.value, x.data_type, due.value) for x, due in rows] == [
        (text, "s", datetime(2026, 1, 2)) for text in texts
    ]
