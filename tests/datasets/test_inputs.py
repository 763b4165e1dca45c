from pathlib import Path

import pytest

from retinakit.clinical.identity import Eye, Identity
from retinakit.datasets.inputs import collect_inputs
from retinakit.datasets.pattern import Pattern, suggest_pattern
from retinakit.errors import RetinakitError


def lay_out(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("pattern", "path", "identity"),
    [
        (
            "{site}/{date}/{patient}_{eye}_{field}",
            "x/Sur/2026-01-02/007_OD_disc.JPG",
            Identity("007", Eye.RIGHT, "Sur", "2026-01-02", "disc"),
        ),
        ("{patient}_{eye}", "de_la_Cruz.1_left.png", Identity("de_la_Cruz.1", Eye.LEFT)),
        ("{patient}_{eye}.jpg", "9_l.jpg", Identity("9", Eye.LEFT)),
        ("{patient}\\[{eye}]*", "王/[OS] 2.dcm", Identity("王", Eye.LEFT)),
        ("{patient}/{patient}_{eye}", "1/2_R.jpg", None),
        ("{patient}_{eye}", "9_both.jpg", None),
        ("{date}_{patient}_{eye}", "Mary_Smith_L.jpg", None),
        ("{date}_{patient}", "20261399_7.jpg", None),
        ("{patient}_{date}", "Mary_Ann_2026_01_02.jpg", Identity("Mary_Ann", visit="2026_01_02")),
        ("{date}-{patient}", "2-Jan-26-1230.jpg", Identity("1230", visit="2-Jan-26")),
        ("{date}/{patient}", "31.01.2026/7.jpg", Identity("7", visit="31.01.2026")),
    ],
)
def test_patterns(pattern, path, identity):
    assert Pattern(pattern).match(Path(path)) == identity


def test_a_misspelt_placeholder_is_refused():
    with pytest.raises(RetinakitError, match="must be made from"):
        Pattern("{patinet}_{eye}")


def test_a_folder_gives_all_that_might_be_an_image_once(tmp_path):
    lay_out(tmp_path, "a.1.jpg", "b/IM0001", "b/c.heic", "notes.txt", "._a.jpg", "Thumbs.db")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    inputs = collect_inputs([tmp_path, tmp_path / "a.1.jpg"])
    assert [item.path.name for item in inputs] == ["a.1.jpg", "IM0001", "c.heic"]


def test_equal_ids_in_folders_that_the_pattern_does_not_cover_are_kept_apart(tmp_path):
    lay_out(tmp_path, "north/1_L.jpg", "south/1_R.jpg")
    assert [i.identity.visit for i in collect_inputs(tmp_path, "{patient}_{eye}")] == [
        "north",
        "south",
    ]
    assert [i.identity.visit for i in collect_inputs(tmp_path, "*/{patient}_{eye}")] == ["", ""]


def test_a_table_gives_ids_as_typed(tmp_path):
    table = tmp_path / "list.csv"
    table.write_text(
        "Clinic list\nImage;PATIENT;Eye;Site;Date;only_eye\nd\\a.jpg;007;OS;Sur;2026-01-02;L\n"
    )
    [item] = collect_inputs(table)
    assert item.path == tmp_path / "d" / "a.jpg"
    assert item.identity == Identity("007", Eye.LEFT, "Sur", "2026-01-02", only_eye=Eye.LEFT)


def test_a_volume_comes_once_unless_its_slices_are_asked_for(tmp_path):
    (table := tmp_path / "list.csv").write_text("image,Slice\na.dcm,0\nb.dcm,\na.dcm,2\na.dcm,0\n")
    assert [item.name for item in collect_inputs(table)] == ["a.dcm", "b.dcm"]
    assert [item.cells["slice"] for item in collect_inputs(table, by_slice=True)] == ["0", "", "2"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.jpg,both", "row 2: 'both' is not an eye"),
        ("a.jpg,L\na.jpg,R", "twice"),
        ("", "No images"),
    ],
)
def test_unusable_tables(tmp_path, rows, message):
    (tmp_path / "list.csv").write_text(f"image,eye\n{rows}\n")
    with pytest.raises(RetinakitError, match=message):
        collect_inputs(tmp_path / "list.csv")


@pytest.mark.parametrize(
    "text", ["NA", "n.a.", "#N/A", "NaN", "<null>", "None", "ANONYMOUS", "Anónimo", "--", "#REF!"]
)
def test_a_placeholder_is_no_patient_and_gives_way_to_a_real_id(text):
    assert Identity(text).patient == ""
    assert Identity(text).completed_by(Identity("7")).patient == "7"


@pytest.mark.parametrize("text", ["0", "NA-1", "anon07", "Nancy", "王", "A"])
def test_an_id_that_only_resembles_a_placeholder_stays(text):
    assert Identity(text).patient == text


@pytest.mark.parametrize(
    ("morning", "afternoon", "next_day"),
    [
        ("2026-01-02", "2026-01-02 14:05:09.5", "2026-01-03 09:30:00"),
        ("2026-01-02T09:30:00+01:00", "2026-01-02T14:05:00Z", "2026-01-03T09:30:00+01:00"),
        ("1/2/26 9:30 AM", "1/2/26, 2:05 p. m.", "1/3/26 9:30 AM"),
        ("2026:01:02 09:30:00", "2026:01:02 14:05:00", "2026:01:03 09:30:00"),
        ("Jan 2 09:30:00 2026", "Jan 2 14:05:00 2026", "Jan 2 09:30:00 2027"),
        ("20260102093000.25", "20260102_140500", "20260103093000"),
        ("46024.39", "46024.58", "46025.39"),
        ("Mon 09:30", "Mon 09:30", "Mon 14:05"),
        ("", "NA", "2026-01-03"),
    ],
)
def test_the_day_makes_the_visit(tmp_path, morning, afternoon, next_day):
    (table := tmp_path / "list.csv").write_text(
        f"image;date\na.jpg;{morning}\nb.jpg;{afternoon}\nc.jpg;{next_day}\n"
    )
    first, second, third = (item.identity.visit for item in collect_inputs(table))
    assert first == second != third


def test_a_time_in_a_files_name_does_not_split_the_visit():
    assert (
        Pattern("{patient} {date}").match(Path("7 2026-01-02_09-30-00.jpg")).visit == "2026-01-02"
    )


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        ("p/1_left p/1_right p/2_left", "{patient}_{eye}"),
        ("p/A-1-OD-1 p/A-1-OS-1 p/A-2-OD-2", "{patient}-{eye}-*"),
        ("p/9_L_2022-01-05 p/9_R_2024-06-07", "{patient}_{eye}_{date}"),
        ("2026-01-02/1_L 2026-01-02/1_R", "{date}/{patient}_{eye}"),
        ("p/12L p/12R", "{patient}{eye}"),
        ("7/left 7/right 8/left", "{patient}/{eye}"),
        ("p/IMG_001 p/IMG_002", None),
        ("p/control_black p/colour_1", None),
    ],
)
def test_a_pattern_is_suggested(names, pattern):
    suggested = suggest_pattern([Path(f"{name}.jpg") for name in names.split()])
    assert (suggested and suggested.text) == pattern


def test_columns_are_read_under_their_usual_names(tmp_path):
    (table := tmp_path / "list.csv").write_text(
        "image,Patient ID,Laterality,Exam date,Clinic,Patient name,D.O.B.,Eye confirmed,Ward\n"
        "a.jpg,1,L,44566,North,Ann,18264,Yes,3\n"
    )
    [item] = collect_inputs(table)
    person = {"name": "Ann", "birth_date": "1950-01-01", "eye_confirmed": True}
    assert item.identity == Identity("1", Eye.LEFT, "North", "2022-01-05", **person)
    assert item.other_columns == ["Ward"]


def test_an_unknown_column_of_dates_still_dates_the_photograph(tmp_path):
    (table := tmp_path / "list.csv").write_text("image,Fecha de la foto\na.jpg,25/01/2022 9:30\n")
    assert collect_inputs(table)[0].identity.taken == "2022-01-25"


@pytest.mark.parametrize("rounded", ["1.23457E+11", "1,23457E+11", "1E+12", "1.2e+15"])
def test_an_id_that_a_spreadsheet_rounded_is_refused(tmp_path, rounded):
    (table := tmp_path / "list.csv").write_text(f"image;patient\na.jpg;12E45\nb.jpg;{rounded}\n")
    with pytest.raises(RetinakitError, match="row 3: a spreadsheet has rounded the patient"):
        collect_inputs(table)
