import csv
import datetime
import io
import re
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from retinakit.errors import RetinakitError
from retinakit.tables.locate import find_files, locate
from retinakit.tables.reading import read_table
from retinakit.tables.spreadsheet import write_table

CLEAN = "image,label,patient\na.jpg,1.0,007\nb.jpg,Rétinite pigmentaire,NA\n"
ROWS = [["a.jpg", "1.0", "007"], ["b.jpg", "Rétinite pigmentaire", "NA"]]
SAVED = {
    "clean": CLEAN.encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "accents stored apart": CLEAN.replace("é", "e\u0301").encode(),
    "title": f"Clinic; 2024, spring\n\n{CLEAN}".encode(),
    "group names above the header": f"Image,Grading,\n{CLEAN}".encode(),
    "separator line": f"sep=;\n{CLEAN.replace(',', ';')}".encode(),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n").encode(),
    "capitals and spaces": CLEAN.replace("image,label", " Image ,LABEL").encode(),
    "unseen characters": CLEAN.replace("007", "\u200b007\0").replace("e p", "e\xa0p").encode(),
    "patient's id": CLEAN.replace("patient", "Patient ID").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "labels.csv").write_bytes(content)
        return tmp_path / "labels.csv"

    return save


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(saved, form):
    table = read_table(saved(SAVED[form]))
    assert list(table) == ["image", "label", "patient"]
    assert table.to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("糖尿病视网膜病变", "gbk"),
        ("глаукома", "cp1251"),
        ("Größe", "cp1252"),
    ],
)
def test_a_table_that_is_not_unicode_says_how_it_was_read(saved, label, encoding, capsys):
    text = "image,label\n" + "".join(f"{n}.jpg,{label}\n" for n in range(5))
    assert set(read_table(saved(text.encode(encoding)))["label"]) == {label}
    assert re.search("was read as .+ UTF-8", capsys.readouterr().err)
    read_table(saved(text.encode()))
    assert capsys.readouterr().err == ""


def test_a_dataframe_reads_as_its_csv_would():
    frame = pd.DataFrame(
        {
            "Image": [Path("a.jpg"), "b.jpg"],
            "patient": [7, None],
            "label": [10.0, 10.1],
            "date": pd.to_datetime(["2024-01-31", None]),
        }
    )
    assert read_table(frame.set_index("Image")).to_dict("index") == {
        0: {"image": "a.jpg", "patient": "7", "label": "10.0", "date": "2024-01-31"},
        1: {"image": "b.jpg", "patient": "", "label": "10.1", "date": ""},
    }


def test_a_workbook_past_the_limits_is_refused(tmp_path, monkeypatch):
    book, path = openpyxl.Workbook(), tmp_path / "labels.xlsx"
    book.active["A1"], book.active["A2"] = "image", "a.jpg"
    book.active["XFD1048576"].number_format = "0.0"
    book.save(path)
    assert list(read_table(path)["image"]) == ["a.jpg"]
    book.active["XFD1048576"] = " "
    book.save(path)
    with pytest.raises(RetinakitError, match="row 1,048,576 and column 16,384"):
        read_table(path)
    monkeypatch.setattr("retinakit.tables.workbook.MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(RetinakitError, match="unpacks to more than"):
        read_table(path)


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_one_long_text_counts_for_every_cell_that_shows_it(tmp_path, suffix):
    path, text = tmp_path / f"labels.{suffix}", "x" * 30_000
    if suffix == "xlsx":
        with xlsxwriter.Workbook(path) as book:
            book.add_worksheet().write_column(0, 0, [text] * 9_000)
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(
                "content.xml",
                '<table:table><table:table-row table:number-rows-repeated="9000">'
                f'<table:table-cell office:value-type="string"><text:p>{text}</text:p>',
            )
    with pytest.raises(RetinakitError, match="unpacks to more than"):
        read_table(path)


def test_an_opendocument_sheet_that_repeats_a_cell_without_end_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "labels.ods", "w") as archive:
        archive.writestr(
            "content.xml",
            '<table:table><table:table-row table:number-rows-repeated="1000000">'
            '<table:table-cell table:number-columns-repeated="999" office:value-type="float"/>',
        )
    with pytest.raises(RetinakitError, match="row 1,000,000 and column 999"):
        read_table(tmp_path / "labels.ods")


@pytest.mark.parametrize("label", ["Vië Fönü-Soçnâgô", "囤酪赴精囤酪", "Rilo 👨\u200d🔬 ✅"])
def test_utf_8_is_never_taken_for_another_encoding(saved, label):
    text = "image,label\n" + "".join(f"images/a{n}.jpg,{label}\n" for n in range(4))
    assert set(read_table(saved(text.encode()))["label"]) == {label}


def test_a_column_is_found_however_its_words_are_joined_and_an_exact_name_comes_first(saved):
    path = saved(b"image,Follow-up End,Only Eye,only_eye,patient_id,Patient\n")
    table = read_table(path, optional=("follow_up_end", "only_eye"))
    assert list(table)[1:] == ["follow_up_end", "Only Eye", "only_eye", "patient_id", "patient"]


@given(
    rows=st.lists(st.lists(st.text('a7é眼 ,;|\t"\n'), min_size=3, max_size=3), max_size=9),
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.lists(st.sampled_from([[], ["Clinic, 2024; spring"], ["Image"]]), max_size=3),
)
def test_any_cells_come_back_by_row(tmp_path_factory, rows, delimiter, line_end, encoding, title):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "any.csv"
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end)
    writer.writerows([*title, ["image", "label", "note"], *rows])
    path.write_bytes(text.getvalue().encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("retinakit.tables.reading._BLOCK_ROWS", 3)
        table = read_table(path)
    stripped = enumerate(([cell.strip() for cell in row] for row in rows), len(title) + 2)
    read = dict(zip(table.index, table.to_numpy().tolist(), strict=True))
    assert read == {number: row for number, row in stripped if any(row)}


def test_rows_are_numbered_as_in_a_spreadsheet(saved):
    assert list(read_table(saved(b"Title\n\nimage\na.jpg\n\nb.jpg\n")).index) == [4, 6]


def test_a_workbook_with_a_title_on_a_later_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Grades"], [], [None, "Image", "Label", "patient", "date"]):
        sheet.append(row)
    sheet.append([None, "a.jpg", 2, "007", datetime.datetime(2024, 1, 31)])
    book.save(tmp_path / "labels.XLSX")
    assert read_table(tmp_path / "labels.XLSX").to_dict("index") == {
        4: {"image": "a.jpg", "label": "2", "patient": "007", "date": "2024-01-31"}
    }


def test_a_merged_cell_belongs_to_all_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["patient", "image"], ["p1", "left.jpg"], [None, "right.jpg"], [None, "x.jpg"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "labels.xlsx")
    assert list(read_table(tmp_path / "labels.xlsx")["patient"]) == ["p1", "p1", ""]


def test_what_was_guarded_against_formulas_reads_back_as_typed(tmp_path):
    names = ["=1+1", "'=1", "-3.5", "@home"]
    write_table(tmp_path / "t.csv", ["image"], ({"image": name} for name in names))
    assert list(read_table(tmp_path / "t.csv")["image"]) == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no column named 'image'"),
        (b"file,label\na,b\n", "no column named 'image'. Its columns are file, label"),
        (b"image,label,Label\na,b,c\n", "two columns named 'label'"),
        (b"image,age\na.jpg,61,5\n", "row 2 has more cells"),
        (b'image,note\na.jpg,ok\nb.jpg,"open\nc.jpg,lost\n', "row 3: check its quotes"),
    ],
)
def test_faults_are_named(saved, content, message):
    with pytest.raises(RetinakitError, match=message):
        read_table(saved(content))


@pytest.mark.parametrize(
    "cell",
    [
        "images/Left eye.jpg",
        "images\\Left eye.jpg",
        ".\\IMAGES\\left eye.JPG",
        "C:\\Users\\ana\\study\\images\\Left eye.jpg",
        "\\\\server\\share\\images\\Left eye.jpg",
        "Left eye.jpg",
        "Left eye",
    ],
)
def test_paths_written_on_another_computer(tmp_path, cell):
    (tmp_path / "images").mkdir()
    (tmp_path / "images" / "Left eye.jpg").touch()
    assert locate(tmp_path, cell).samefile(tmp_path / "images" / "Left eye.jpg")
    assert list(find_files(tmp_path, [cell])) == [locate(tmp_path, cell)]


@pytest.mark.parametrize("cell", ["a", "D:\\other clinic\\a.jpg", "b.jpg", "x" * 300, "a\0"])
def test_a_doubtful_path_is_never_matched_to_another_file(tmp_path, cell):
    for name in ("a.jpg", "a.png"):
        (tmp_path / name).touch()
    assert locate(tmp_path, cell) == tmp_path / cell.replace("\\", "/")
    assert list(find_files(tmp_path, [cell])) == [None]
