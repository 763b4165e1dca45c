from pathlib import Path

import pytest

from retinakit.clinical.identity import Eye, Identity
from retinakit.datasets.inputs import collect_inputs
from retinakit.datasets.pattern import Pattern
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
