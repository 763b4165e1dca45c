import base64
import io
import re
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from PIL import Image

import retinakit
from retinakit import RetinakitError
from retinakit.clinical.conditions import CONDITION_BY_ID, CONDITION_IDS
from retinakit.clinical.diabetic import Diabetic, DrLevel
from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.clinical.triage import Hold, Outcome
from retinakit.models.card import BUNDLED, Card
from retinakit.reports.screening.report import pictures_of, write_report
from retinakit.reports.screening.summary import camera_warnings
from retinakit.reports.screening.wording import Wording
from retinakit.screening.result import Result
from retinakit.screening.visits import gather_visits

HOSTILE = '<img src=x onerror="document.title=1">王'
NOISE = np.random.default_rng(0)


def result(patient, eye, condition, *notes):
    return Result(
        f"{patient}_{eye}.jpg",
        Identity(patient, eye),
        Grade(Status.GRADED, (CONDITION_BY_ID[condition],), notes),
        probabilities={condition: 0.9},
        picture=NOISE.integers(40, 200, (64, 64, 3), np.uint8),
        heat=np.eye(4, dtype=np.float32),
    )


@pytest.fixture
def open_report(browser, tmp_path):
    page = browser.new_page()

    def show(wording=None, results=None):
        results = results or [
            *(result("well", eye, "0.0") for eye in Eye),
            result(HOSTILE, Eye.LEFT, "7"),
            Result("x.jpg", Identity("dark", Eye.LEFT), Grade(Status.RETAKE, (), (Note.TOO_DARK,))),
            result("torn", Eye.RIGHT, "4"),
        ]
        words, card = Wording.read(wording), Card.read(BUNDLED)
        write_report(tmp_path, gather_visits(results), pictures_of, words=words, card=card)
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    page.close()


def test_visits_come_most_urgent_first_with_what_to_do(open_report):
    page = open_report()
    titles = page.locator("section h2").all_text_contents()
    assert titles == [f"Patient {name}" for name in ("torn", HOSTILE, "dark", "well")]
    first = page.locator("section").first.text_content()
    for words in ("Refer · Urgent", "48 hours", "torn and lifted", "not a medical device"):
        assert words in first
    assert page.title() == "Retinal screening report"
    assert page.locator("img:not([src^='data:'])").count() == 0


def test_filters_heatmaps_and_printing(open_report):
    page = open_report()
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 5
    page.check("input[value=refer]")
    assert page.locator("a.row:visible").count() == 2
    page.fill("[type=search]", "torn_right")
    assert page.locator("section:visible").count() == 1
    assert page.locator(".heat").first.is_visible()
    page.uncheck("#toggle input")
    assert not page.locator(".heat").first.is_visible()


def test_a_visit_of_many_photographs_prints_on_one_dated_sheet(open_report):
    findings = ("1.1", "6", "10.0", "21", "7", "0.0")
    page = open_report(results=[result("7", eye, x, Note.REDUCED) for eye in Eye for x in findings])
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 2
    assert str(date.today()) in page.locator("section").text_content()


def test_search_covers_ids_names_and_files_but_not_deadlines(open_report):
    named = replace(result("9", Eye.LEFT, "4"), identity=Identity("9", Eye.LEFT, name="José"))
    page = open_report(results=[result("148", Eye.LEFT, "4"), named])
    for text, found in (("48", ["148"]), ("jose", ["9"]), ("hours", [])):
        page.fill("[type=search]", text)
        assert page.locator("a.row:visible [data-search] b").all_text_contents() == found
        assert page.locator("#nothing").is_visible() == (not found)


def test_the_list_shows_oedema_and_names_no_mere_closest_match(open_report):
    swollen = replace(result("7", Eye.LEFT, "1.0"), diabetic=Diabetic(DrLevel.MODERATE, True))
    page = open_report(results=[swollen, result("7", Eye.RIGHT, "6", Note.UNCERTAIN)])
    assert page.locator("a.row .line").all_text_contents() == [
        "Right eye: Abnormal, cause uncertain",
        "Left eye: Moderate diabetic retinopathy; Signs of macular oedema",
    ]
    assert "Closest match: Maculopathy" in page.locator("section").text_content()


def test_an_eye_that_was_not_seen_is_never_called_normal(open_report):
    left = replace(result("7", Eye.LEFT, "0.0"), diabetic=Diabetic(DrLevel.NONE, False))
    twice = [left, replace(left, identity=Identity("7", Eye.RIGHT))]
    page = open_report(results=twice)
    assert "filed as both left and right" in page.locator("section .verdict").text_content()
    assert not re.search("Normal|none seen", page.locator("body").text_content())
    assert gather_visits(twice)[0].row()["left_referable_dr"] is None


@pytest.mark.parametrize(
    ("counts", "warning"),
    [
        ({"6": 26, "0.0": 2}, "Over half"),
        ({"0.0": 200}, "Almost no"),
        ({"retake": 8, "0.0": 16}, "Over a quarter"),
        ({"6": 5, "retake": 3, "0.0": 20}, ""),
        ({"6": 4}, ""),
    ],
)
def test_an_unlikely_share_of_referrals_or_retakes_is_warned_of(counts, warning):
    grades = {x: Grade(Status.GRADED, (CONDITION_BY_ID[x],)) for x in ("6", "0.0")}
    grades["retake"] = Grade(Status.RETAKE)
    results = [Result("", Identity(), grades[x]) for x in counts for _ in range(counts[x])]
    warnings = camera_warnings(gather_visits(results), Wording.read())
    assert [text[: len(warning)] for text in warnings] == [warning] * bool(warning)


def test_a_clinic_gives_a_condition_its_own_deadline_but_never_a_later_one(tmp_path):
    text = '[days]\n"4" = 1\n"6" = 30\n[deadlines]\n"4" = "Tomorrow"\n"6" = "In a month"\n'
    (tmp_path / "w.toml").write_text(text)
    words = Wording.read(tmp_path / "w.toml")
    torn, macula = (
        words.advice(Outcome.REFER, x.urgency, [x]) for x in map(CONDITION_BY_ID.get, "46")
    )
    assert (torn.deadline, torn.due(date(2026, 1, 31))) == ("Tomorrow", date(2026, 2, 1))
    assert macula.days == 2


def test_a_long_report_comes_in_linked_parts(open_report, monkeypatch):
    monkeypatch.setattr("retinakit.reports.screening.report._PHOTOGRAPHS_PER_PART", 2)
    page = open_report()
    assert page.locator("#parts a").all_text_contents() == ["2 Refer", "1 Retake", "1 Cleared"]
    assert "only the part that is open" in page.locator("body").inner_text()
    page.click("text=1 Cleared")
    assert page.locator("h1").text_content().endswith("(3/3)")
    assert page.locator("section .heat").count() == 2
    page.click("#parts >> text=2 Refer")
    assert page.locator("section h2").first.text_content() == "Patient torn"


def test_one_file_replaces_words_and_deadlines(open_report, tmp_path):
    text = '[deadlines]\nurgent = "Hoy <mismo>"\n[conditions]\n"4" = "Desprendimiento"\n'
    (tmp_path / "es.toml").write_text(f"{text}[days]\nurgent = 0", "utf-8-sig")
    first = open_report(tmp_path / "es.toml").locator("section").first.text_content()
    assert "Hoy <mismo>" in first
    assert "Desprendimiento" in first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[deadlines]\nurgnet = 'x'", 'Did you mean "urgent"'),
        ("[deadlines]\nurgent = 3", "deadlines.urgent"),
        ("[days]\nroutine = 30", r'Add "routine" under \[deadlines'),
        ("[dates]", "not one of"),
        ("urgent: 3", "line 1"),
    ],
)
def test_a_faulty_wording_file_is_explained(text, message, tmp_path):
    (tmp_path / "w.toml").write_text(text)
    with pytest.raises(RetinakitError, match=message):
        Wording.read(tmp_path / "w.toml")


def test_the_wording_covers_every_condition_and_note():
    words = Wording.read()
    assert tuple(words.conditions) == tuple(words.explanations) == CONDITION_IDS
    assert set(words.holds) == {hold.name.lower() for hold in Hold}
    assert set(words.notes) == {note.name.lower() for note in Note}


def test_pictures_carry_no_camera_metadata(tmp_path, example_photo):
    exif = Image.Exif()
    exif[0x010E] = "Jane Doe"
    Image.open(example_photo).save(tmp_path / "a.jpg", exif=exif, comment="Jane Doe")
    retinakit.screen(tmp_path / "a.jpg", out=tmp_path)
    embedded = re.findall(r'base64,([^"]+)', (tmp_path / "report.html").read_text("utf-8"))
    assert len(embedded) == 2
    for content in map(base64.b64decode, embedded):
        assert b"Jane" not in content
        assert not Image.open(io.BytesIO(content)).getexif()
