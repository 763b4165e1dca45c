import csv
import os
import shutil
import subprocess
import sys
from datetime import date, timedelta

import pandas as pd
import pytest
from PIL import Image, ImageOps

import retinakit
from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.tables.reading import read_table


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture
def photos(tmp_path, example_photo, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(example_photo, tmp_path / name)
            if "_OD" in name or "_R" in name:
                fellow_eye = ImageOps.mirror(Image.open(example_photo)).rotate(8)
                fellow_eye.save(tmp_path / name, quality=95)

    return make


def test_every_input_gets_one_row_and_the_batch_goes_on(cli, photos, tmp_path, example_photo):
    good = ["in/a.1.jpg", "in/a.2.jpg", "in/José [2].JPG", "in/x/a.1.jpg", "in/眼底.jpg"]
    photos(*good)
    (tmp_path / "in/cut.jpg").write_bytes(example_photo.read_bytes()[:100_000])
    (tmp_path / "in/empty.png").touch()
    (tmp_path / "in/gone.jpg").symlink_to("nowhere")
    code, printed = cli("screen", "in", "--out", "out")
    results = {row["image"]: row for row in rows(tmp_path / "out/results.csv")}
    assert (code, len(results)) == (1, 8)
    assert {results[name]["status"] for name in good} == {"graded"}
    for name, reason in (("cut.jpg", "truncated"), ("empty.png", "empty"), ("gone.jpg", "No such")):
        row = results[f"in/{name}"]
        assert (row["status"], row["referable"], row["urgency"]) == ("error", "", "")
        assert reason in row["reason"]
        assert name in printed
    columns = "image patient eye status reason quality referable p_referable urgency findings"
    assert list(row)[:49] == columns.split() + [f"p_{name}" for name in CONDITION_IDS]
    assert [row["outcome"] for row in rows(tmp_path / "out/patients.csv")] == ["incomplete"] * 8


def test_a_pattern_gathers_visits_and_names_what_does_not_match(cli, photos, tmp_path):
    photos("in/a/20260102/007_OS_1.jpg", "in/a/20260102/007_OD_1.jpg", "in/odd.jpg")
    (tmp_path / "in/b/20260102").mkdir(parents=True)
    Image.new("RGB", (300, 300)).save("in/b/20260102/007_L_1.jpg")
    pattern = "{site}/{date}/{patient}_{eye}_{field}"
    code, printed = cli("screen", "in", "--out", "out", "--pattern", pattern, "--no-report")
    assert code == 0
    assert "in/odd.jpg: the name does not match" in printed
    visits = {(r["patient"], r["site"], r["outcome"]) for r in rows(tmp_path / "out/patients.csv")}
    assert visits == {("007", "a", "cleared"), ("007", "b", "incomplete"), ("", "", "incomplete")}
    assert not (tmp_path / "out/report.html").exists()


def test_names_stay_text_in_a_spreadsheet(cli, photos, tmp_path):
    photos("=1+1.jpg")
    (tmp_path / "list.csv").write_text("image,patient\n=1+1.jpg,@SUM(A1)\n")
    cli("screen", "list.csv", "--out", "out", "--no-report")
    [row] = rows(tmp_path / "out/results.csv")
    assert (row["image"], row["patient"]) == ("'=1+1.jpg", "'@SUM(A1)")
    assert rows(tmp_path / "out/patients.csv")[0]["patient"] == "'@SUM(A1)"
    assert read_table(tmp_path / "out/results.csv")["image"].tolist() == ["=1+1.jpg"]


def test_earlier_results_are_replaced_only_when_asked(cli, photos, tmp_path):
    photos("a.jpg", "out/report.html")
    for arguments, message in ((["a.jpg"], "--overwrite"), (["b.jpg", "--overwrite"], "not exist")):
        code, printed = cli("screen", *arguments, "--out", "out")
        assert (code, message in printed) == (2, True)
        assert os.listdir("out") == ["report.html"]
    assert cli("screen", "a.jpg", "--out", "out", "--overwrite", "--no-report")[0] == 0
    assert rows(tmp_path / "out/results.csv")[0]["image"] == "a.jpg"


WATCHED = """
import sys
seen = []
watched = ("socket.", "urllib.", "subprocess.", "os.fork", "os.posix_spawn", "os.system")
sys.addaudithook(lambda event, _: event.startswith(watched) and seen.append(event))
import retinakit
retinakit.screen(sys.argv[1], out=sys.argv[2])
print(seen, "torch" in sys.modules or "dask" in sys.modules)
"""


def test_screening_uses_no_network_no_home_folder_no_pytorch_and_no_dask(tmp_path, example_photo):
    (home := tmp_path / "home").mkdir()
    command = [sys.executable, "-c", WATCHED, example_photo, tmp_path / "out"]
    # A bare environment: telemetry keeps quiet when it sees CI=true.
    run = subprocess.run(
        command, env={"HOME": str(home)}, capture_output=True, text=True, check=True
    )
    assert run.stdout.strip() == "[] False"
    assert not list(home.iterdir())


def test_people_who_share_a_placeholder_id_are_not_cleared_together(cli, photos, tmp_path):
    photos("in/unknown_L.jpg", "in/unknown_R.jpg")
    cli("screen", "in", "--out", "out", "--pattern", "{patient}_{eye}", "--no-report")
    visits = [(row["patient"], row["outcome"]) for row in rows(tmp_path / "out/patients.csv")]
    assert visits == [("", "incomplete")] * 2


def test_copies_hold_patients_back_with_the_reason(cli, photos, tmp_path, example_photo):
    photos("in/1_L.jpg", "in/1_R.jpg", "in/2_R.jpg")
    for name in ("in/2_L.png", "in/3_L.webp", "in/3_R.jpg"):
        Image.open(example_photo).reduce(2).save(name)
    _, printed = cli("screen", "in", "--out", "out", "--pattern", "{patient}_{eye}")
    visits = {row["patient"]: row for row in rows(tmp_path / "out/patients.csv")}
    assert "cleared" not in {row["outcome"] for row in visits.values()}
    assert all("under another patient" in row["reason"] for row in visits.values())
    assert "both left and right" in visits["3"]["reason"]
    assert visits["3"]["reason"] in printed
    assert "filed as both left and right" in (tmp_path / "out/report.html").read_text("utf-8")


def test_an_earlier_visits_photographs_do_not_clear_a_later_one(photos):
    photos(*(f"in/{day}/1_{eye}.jpg" for day in ("20250102", "20260102") for eye in "LR"))
    visits = retinakit.screen("in", pattern="{date}/{patient}_{eye}").visits
    assert [(x.triage.outcome, x.triage.holds) for x in visits] == [
        ("incomplete", (retinakit.Hold.OTHER_VISIT,))
    ] * 2


def test_a_changed_deadline_never_gets_the_default_due_date(photos, tmp_path):
    photos("a.jpg")
    (wording := tmp_path / "w.toml").write_text('[deadlines]\nincomplete = "Mañana"', "utf-8")
    found = retinakit.screen("a.jpg", wording=wording, out="out")
    assert rows(tmp_path / "out/patients.csv")[0]["due"] == ""
    assert any("[days]" in line and "incomplete" in line for line in found.remarks)


def test_a_visit_is_due_from_its_date_or_else_from_today(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = {"a": "25/01/2024 09:30", "b": "01/02/2024", "c": "", "d": "2099-01-01"}
    lines = [f"{name}.jpg,{name},{day}" for name, day in days.items()]
    (tmp_path / "list.csv").write_text("\n".join(["image,patient,date", *lines]))
    cli("screen", "list.csv", "--out", "out", "--no-report")
    soon = str(date.today() + timedelta(14))
    assert [row["due"] for row in rows(tmp_path / "out/patients.csv")] == [
        "2024-02-08",
        *[soon] * 3,
    ]


def test_results_name_their_model(photos, tmp_path, screener):
    photos("a.jpg")
    retinakit.screen("a.jpg", out="out", report=False)
    assert screener.card.fingerprint in rows(tmp_path / "out/results.csv")[0]["model"]


@pytest.mark.parametrize("options", [(), ("--pattern", "{eye}-{patient}")])
def test_names_that_give_no_patient_are_shown_with_a_pattern(cli, photos, options):
    photos("in/7_L.jpg", "in/7_R.jpg")
    _, printed = cli("screen", "in", "--out", "out", "--no-report", *options)
    assert "in/7_L.jpg: no patient" in printed
    assert 'Try --pattern "{patient}_{eye}"' in printed
    assert "in/7_R.jpg: patient 7, right eye" in printed


def test_an_unread_column_that_differs_within_a_visit_is_named(cli, photos, tmp_path):
    photos("a_L.jpg", "a_R.jpg")
    (tmp_path / "t.csv").write_text("image,patient,Sede,Age\na_L.jpg,1,Sur,9\na_R.jpg,1,Norte,9\n")
    assert "differ in 'Sede'." in cli("screen", "t.csv", "--out", "out", "--no-report")[1]


def test_an_input_is_never_replaced(cli, photos, tmp_path):
    photos("a.jpg")
    (tmp_path / "patients.csv").write_text("image\na.jpg\n")
    assert cli("screen", "patients.csv", "--out", ".", "--overwrite")[0] == 2
    assert (tmp_path / "patients.csv").read_text() == "image\na.jpg\n"


def test_the_workbook_and_report_carry_the_tables_other_columns(photos, tmp_path):
    photos("a_L.jpg")
    (tmp_path / "t.csv").write_text("image,patient,eye,Name,Doctor\na_L.jpg,007,L,=Ann,Dr <b>\n")
    [visit] = retinakit.screen("t.csv", out="out").visits
    [row] = pd.read_excel("out/patients.xlsx", dtype=object, engine="openpyxl").to_dict("records")
    assert (row["Patient"], row["Name"], row["Doctor"]) == ("007", "=Ann", "Dr <b>")
    assert (row["Due date"].date(), row["Right eye"]) == (
        visit.due,
        "Still needs a good photograph",
    )
    assert "Dr &lt;b&gt;" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_dataframe_gives_a_dataframe_and_no_files(photos, tmp_path):
    photos("a_L.jpg", "a_R.jpg")
    frame = pd.DataFrame(
        {"image": ["a_L.jpg", "a_R.jpg", "gone.jpg"], "patient": "007", "site": "01"}
    )
    found = retinakit.screen(frame)
    assert sorted(os.listdir()) == ["a_L.jpg", "a_R.jpg"]
    assert found.table[list(frame)].to_dict("list") == frame.to_dict("list")
    assert found.table["referable"].isna().tolist() == [False, False, True]
    assert found.table["p_0.0"].dtype == float
    assert found.patients["patient"].tolist() == ["007"]


def test_results_and_visits_show_their_heatmaps_in_a_notebook(photos, screener):
    photos("a&b_L.jpg", "a&b_R.jpg")
    found = retinakit.screen(".", pattern="{patient}_{eye}")
    [visit] = found.visits
    shown = [
        x._repr_html_() for x in (screener.screen("a&b_L.jpg"), visit.results[0], visit, found)
    ]
    assert [html.count("<img") for html in shown] == [2, 2, 4, 0]
    assert all("a&amp;b" in html for html in shown)
    shutil.copy("a&b_R.jpg", "a&b_L.jpg")
    assert "<img" not in visit.results[0]._repr_html_()
