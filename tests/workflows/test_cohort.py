"""Worked examples: each patient's name says what should become of them."""

from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path

import pandas as pd
import pytest

import retinakit
from retinakit.datasets.cohorts.codes import Codes
from retinakit.datasets.dataset import read_dataset
from retinakit.errors import RetinakitError
from retinakit.tables.reading import read_table

SCANS = """image,patient,eye,date
1.jpg,case,OS,2015-01-01
2.jpg,case,OD,2015-01-01
3.jpg,case,OS,2016-01-01
4.jpg,last day,left,2015-01-01
5.jpg,day after,left,2015-01-01
6.jpg,prevalent,left,2015-01-01
7.jpg,same day,left,2015-01-01
8.jpg,lost,left,2015-01-01
9.jpg,control,left,2015-01-01
10.jpg,right only,right,2015-01-01
"""
EVENTS = """patient,code,date
case,I50.9,2016-06-01
last day,E11; i500,2018-01-01
day after,I50,2018-01-02
prevalent,I50,2016-01-01
prevalent,I50,2014-12-31
same day,I50,2015-01-01
lost,E11,2017-12-31
control,I5,2015-01-01
control,I51,2018-01-01
never scanned,I50,2016-01-01
"""
NO_EVENTS = "patient,code,date\n"


@pytest.fixture
def build(tmp_path):
    def run(scans=SCANS, events=EVENTS, **options):
        (tmp_path / "scans.csv").write_text(scans)
        (tmp_path / "events.csv").write_text(events)
        options = {"codes": "I50", "horizon": "3y", "out": tmp_path / "out", **options}
        return retinakit.cohort(
            tmp_path / "scans.csv", tmp_path / "events.csv", overwrite=True, **options
        )

    return run


def labels(summary):
    return dict(zip(summary.table["patient"], summary.table["label"], strict=True))


def test_the_worked_example_from_the_command_line(build, cli, tmp_path):
    assert labels(build()) == {"case": 1, "last day": 1, "day after": 0, "control": 0}
    command = ["cohort", tmp_path / "scans.csv", tmp_path / "events.csv", "--codes", "I50"]
    command += ["--horizon", "36m", "--out", tmp_path / "out"]
    assert cli(*command)[0] == 2
    code, printed = cli(*command, "--overwrite")
    assert code == 0
    assert "--study-end" in printed
    assert read_table(tmp_path / "out/exclusions.csv", required=["step"]).to_numpy().tolist() == [
        ["All scans", "0", "0", "8", "10"],
        ["Not the left eye", "1", "2", "7", "8"],
        ["Other visits, eyes and repeats", "0", "1", "7", "7"],
        ["Diagnosed on or before the scan", "2", "2", "5", "5"],
        ["Followed for less than the horizon", "1", "1", "4", "4"],
    ]
    for number in (1, 4, 5, 9):
        (tmp_path / f"{number}.jpg").touch()
    assert read_dataset(tmp_path / "out" / "cohort.csv").truth.tolist() == [1, 1, 0, 0]


def test_options_widen_and_narrow_the_cohort(build):
    widened = labels(build(study_end="2018-01-01", eye="either"))
    assert (widened["lost"], widened["right only"]) == (0, 0)
    assert set(labels(build(study_end="2017-12-31")).values()) == {1}
    assert "control" not in labels(build(exclude_codes=["I5"]))


def test_a_stated_end_of_follow_up_outranks_the_studys(build):
    scans = "image,patient,date,follow_up_end\na,died,2015-01-01,2016-01-01\nb,well,2015-01-01,\n"
    assert labels(build(scans, NO_EVENTS, study_end="2020-01-01")) == {"well": 0}


def test_fellow_eye_conversion(build):
    names = ("converts", "stays", "both", "not yet")
    scans = "image,patient,eye,date\n" + "".join(
        f"{name} {eye},{name},{eye},2015-01-01\n" for name in names for eye in "LR"
    )
    events = """patient,code,date,eye
converts,H35.32,2014-01-01,left
converts,H35.32,2015-09-01,both
stays,H35.32,2015-01-01,right
stays,H35.32,2015-06-01,right
stays,E11,2016-01-01,
both,H35.32,2014-01-01,OU
not yet,H35.32,2015-06-01,left
"""
    table = build(scans, events, codes="H35.32", horizon="1y", fellow_eye=True).table
    assert [[Path(x).name, y] for x, y in zip(table["image"], table["label"], strict=True)] == [
        ["converts R", 1],
        ["stays L", 0],
    ]
    with pytest.raises(RetinakitError, match="row 7: eye ''"):
        build(scans, events.replace("OU", ""), codes="H35.32", fellow_eye=True)


def test_controls_are_the_nearest_in_age_and_used_once(build):
    ages = {"case a": 70, "case b": 70, "case old": 95, "c1": 69.5, "c2": 71, "c3": 72, "c4": 40}
    scans = "image,patient,date,age\n" + "".join(f"x,{p},2015-01-01,{a}\n" for p, a in ages.items())
    events = NO_EVENTS + "".join(f"{p},I50,2016-01-01\n" for p in ages if "case" in p)
    for controls, kept in ((1, {"c1", "c2"}), (3, {"c1", "c2", "c3"})):
        summary = build(scans, events, study_end="2020-01-01", controls_per_case=controls)
        assert set(labels(summary)) == {"case a", "case b", *kept}
        assert summary.steps[-2].patients_excluded == 1


def test_fundus_and_oct_share_a_55_15_30_split(build, tmp_path):
    rows = [f"{p}{kind},{p},2015-01-01,{kind}\n" for p in range(100) for kind in ("CFP", "OCT")]
    events = NO_EVENTS + "".join(f"{p},I63.9,2016-01-01\n" for p in range(20))
    header, options = (
        "image,patient,date,modality\n",
        {"codes": "I63-I64", "study_end": "2020-01-01"},
    )
    build(header + "".join(rows), events, **options)
    fundus, oct_ = (read_table(tmp_path / f"out/cohort_{kind}.csv") for kind in ("fundus", "oct"))
    splits = dict(zip(fundus["patient"], fundus["split"], strict=True))
    assert splits == dict(zip(oct_["patient"], oct_["split"], strict=True))
    counts = pd.crosstab(fundus["label"], fundus["split"])[["train", "val", "test"]]
    assert counts.to_numpy().tolist() == [[44, 12, 24], [11, 3, 6]]
    for scans, more in (
        (rows[::-1], {}),
        (rows[1:90:2], {"splits_from": tmp_path / "out/cohort.csv", "seed": 1}),
    ):
        table = build(header + "".join(scans), events, out=tmp_path / "b", **options, **more).table
        assert list(table["split"]) == [splits[patient] for patient in table["patient"]]


def test_a_code_is_found_however_it_is_typed():
    typed = ["Heart failure (I50.9)", "E11/I50.9", "E11.9+I509", "I 50.9", "I50,9", "心衰I50.9"]
    typed += ["\uff29\uff15\uff10\uff0e\uff19", "\u040650.9", "E11.9I50.9", "I50.9: unspecified"]
    assert [cell for cell in typed if not Codes("I50.9").match(cell)] == []
    others = ["Heart failure (I50.9)", "Hepatitis B 20 years ago", "A10BB20"]
    assert not any(map(Codes("H, B20").match, others))


def test_dataframes_with_two_eyes_a_row_need_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scans = pd.DataFrame({"patient": ["007", "008"], "OS": ["a", "c"], "OD": ["b", "d"]})
    events = pd.read_csv(StringIO("patient,code,date\n007,I50,2016-01-01"), dtype=str)
    table = retinakit.cohort(
        scans.assign(date=pd.Timestamp("2015-01-01")),
        events,
        image=["OS", "OD"],
        codes="I50",
        horizon="3y",
        study_end="2020-01-01",
    ).table
    rows = table[["image", "patient", "label"]].to_numpy().tolist()
    assert rows == [["a", "007", 1], ["c", "008", 0]]
    assert not list(tmp_path.iterdir())


def test_output_redirected_under_a_windows_code_page(build, cli, tmp_path, monkeypatch):
    build()
    monkeypatch.setattr("sys.stdout", stdout := TextIOWrapper(BytesIO(), "cp1252"))
    tables = tmp_path / "scans.csv", tmp_path / "events.csv"
    options = "--codes", "I50", "--horizon", "3y", "--out", tmp_path / "结果"
    assert cli("cohort", *tables, *options)[0] == 0
    assert stdout.buffer.getvalue().strip().endswith(rb"\u7ed3\u679c.")


def test_code_ranges():
    cells = ["I62.9", "I63", "i63.4", "I64X", "I65", "I6", "G45.1", "E11,I639"]
    assert [cell for cell in cells if not Codes("I63 - 64, G45").match(cell)] == [
        "I62.9",
        "I65",
        "I6",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": "3"}, "not a span"),
        ({"codes": "I64-I63"}, "not a code"),
        ({"codes": ""}, "Name the outcome"),
        ({"study_end": "1/2/2020"}, "not a date"),
        ({"controls_per_case": 1}, "needs an age"),
        ({"events": NO_EVENTS}, "No patient is left"),
        ({"scans": "image,patient,date\n"}, "no scans"),
        ({"events": NO_EVENTS + "case,I50,\n"}, "row 2: the date is missing"),
        ({"scans": SCANS.replace("OD", "both")}, "row 3: eye 'both'"),
        (
            {"scans": SCANS.replace("case", "007"), "events": EVENTS.replace("case", "7")},
            "row 2: patient '7' is '007'",
        ),
        (
            {"scans": SCANS.replace("case", "12"), "events": EVENTS.replace("case", "12.0")},
            "row 2: patient '12.0' is '12'",
        ),
        ({"scans": SCANS.replace("lost", "NA")}, "row 9: the patient cell is empty or a place"),
    ],
)
def test_unusable_input_is_refused_and_nothing_is_written(build, tmp_path, options, message):
    with pytest.raises(RetinakitError, match=message):
        build(**options)
    assert not (tmp_path / "out").exists()
