import io
import json

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from retinakit.clinical.conditions import CONDITION_BY_ID
from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.clinical.triage import Hold
from retinakit.imaging.crop import load_field
from retinakit.screening.result import RESULT_COLUMNS, Result
from retinakit.screening.vessels import HashIndex, VesselPattern
from retinakit.screening.visits import gather_visits


def result(eye, condition="0.0", image="", **identity):
    grade = Grade(Status.GRADED, (CONDITION_BY_ID[condition],))
    return Result(image, Identity(eye=eye, **identity), grade)


@pytest.mark.parametrize(
    ("left", "right", "outcomes"),
    [
        ({"patient": "7"}, {"patient": "7"}, ["cleared"]),
        ({"patient": "a7"}, {"patient": "A7"}, ["cleared"]),
        ({}, {}, ["incomplete"] * 2),
        ({"patient": "7"}, {"patient": "007"}, ["incomplete"] * 2),
        ({"patient": "7", "site": "a"}, {"patient": "7", "site": "b"}, ["incomplete"] * 2),
        ({"patient": "7", "visit": "1"}, {"patient": "7", "visit": "2"}, ["incomplete"] * 2),
    ],
)
def test_only_one_patients_one_visit_is_pooled(left, right, outcomes):
    results = [result(Eye.LEFT, **left), result(Eye.RIGHT, **right)]
    assert [visit.triage.outcome for visit in gather_visits(results)] == outcomes


def test_two_people_with_one_id_are_parted_and_neither_is_cleared():
    people = {"Ann": "4", "Bob": "0.0"}
    results = [result(eye, people[x], patient="7", name=x) for x in people for eye in Eye]
    assert [
        (x.identity.name, x.triage.outcome, x.triage.holds) for x in gather_visits(results)
    ] == [
        ("Ann", "refer", (Hold.OTHER_PERSON,)),
        ("Bob", "incomplete", (Hold.OTHER_PERSON,)),
    ]


@pytest.mark.parametrize(
    ("own", "stray", "identity", "held"),
    [
        ("p/12_{}", "p/12_right (2)", {}, True),
        ("p/12_{}", "p/Copy of 12-rigth", {}, True),
        ("p/12_{}", "p/retakes/012 OD", {}, True),
        ("p/IMG_12_{}", "p/IMG_12_right_b", {}, True),
        ("p/12/{}", "p/12/extra", {}, True),
        ("p/12_{}", "p/12 (2)_right", {"patient": "12 (2)"}, True),
        ("p/12_{}", "p/0012_right", {"patient": "0012"}, True),
        ("p/12_{}", "p/1-2_right", {"patient": "1-2"}, True),
        ("p/12_{}", "q/12_right", {"patient": "12", "visit": "20260102"}, True),
        ("p/12_{}", "q/12_right", {"patient": "12", "visit": "retakes 2026-01-02"}, True),
        ("p/12_{}", "p/120_right (2)", {}, False),
        ("p/12_{}", "p/55_right (12)", {}, False),
        ("north/12_{}", "south/12_right (2)", {}, False),
        ("p/12_{}", "p/112_right", {"patient": "112"}, False),
        ("p/12_{}", "q/12_right", {"patient": "12", "visit": "2026-02-01"}, False),
        ("p/12_{}", "q/12_right", {"patient": "12", "site": "South"}, False),
    ],
)
def test_disease_under_a_similar_name_holds_a_healthy_pair_back(own, stray, identity, held):
    ids = {"patient": "12", "site": "North", "visit": "2026-01-02"}
    pair = [result(eye, image=f"{own.format(eye)}.jpg", **ids) for eye in Eye]
    for condition, expected in (("4", held), ("0.0", False)):
        visits = gather_visits([*pair, result(Eye.RIGHT, condition, f"{stray}.jpg", **identity)])
        [verdict] = [visit.triage for visit in visits if len(visit.results) == 2]
        assert verdict.holds == (Hold.DISEASE_NEARBY,) * expected
        assert (verdict.outcome == "cleared") != expected


def test_copies_and_second_shots_are_told_from_other_eyes(example_photo):
    def pattern(image):
        image.save(saved := io.BytesIO(), "JPEG", quality=60)
        return VesselPattern.of(load_field(saved.getvalue(), 448).square)

    photo = Image.open(example_photo).reduce(2)
    own, other = pattern(photo), pattern(ImageOps.flip(photo))
    brighter = ImageEnhance.Brightness(photo).enhance(0.7)
    for copy in map(pattern, (photo.resize((224, 224)), ImageOps.expand(photo, 80), brighter)):
        assert own.same_picture(copy)
        assert list(HashIndex([other.hash, own.hash]).near(copy.hash)) == [1]
    square = Image.fromarray(load_field(example_photo, 448).square)
    second_shot = VesselPattern.of(np.asarray(square.rotate(5, translate=(30, -20))))
    assert (own.same_retina(second_shot), own.same_picture(second_shot)) == (True, False)
    assert not own.same_retina(other)


def test_a_result_comes_back_from_its_record(screener, example_photo):
    identity = Identity("7", Eye.LEFT, only_eye=Eye.LEFT, name="Ann")
    first = screener.screen(example_photo, identity=identity).noting(Note.REDUCED)
    second = Result.from_record(json.loads(json.dumps(first.record())))
    assert tuple(second.row()) == RESULT_COLUMNS
    assert second.row() == first.row() | {"disc": ""}
    for name in ("identity", "grade", "diabetic", "vessels"):
        assert getattr(second, name) == getattr(first, name)
    assert second.identity.eye is Eye.LEFT
