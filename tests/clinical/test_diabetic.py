from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from retinakit.clinical.diabetic import Diabetic, DrLevel, read_diabetic, worst_of
from retinakit.clinical.grading import Note, grade
from retinakit.clinical.probabilities import Probabilities
from tests.clinical.test_grading import chances


def cells(given, oedema=0.0, faults=()):
    return tuple(read(given, oedema, faults).cells().values())[:3]


def read(given, oedema=0.0, faults=(), **thresholds):
    probabilities = replace(chances(given), oedema_given_dr=oedema)
    thresholds = {"referable": 0.3, **thresholds}
    return read_diabetic(grade(probabilities, thresholds, faults), probabilities, thresholds)


def test_severe_retinopathy_or_oedema_threatens_sight():
    assert read({"1.1": 0.9}).sight_threatening and read({"1.0": 0.9}, 0.8).sight_threatening
    assert read({"1.0": 0.9}, 0.2).sight_threatening is False
    assert read({"1.0": 0.9}, 0.2, sight_threatening_dr=0.1).sight_threatening
    assert read({"4": 0.9}).sight_threatening is None


@pytest.mark.parametrize(
    ("given", "oedema", "expected"),
    [
        ({"0.0": 0.99}, 0.9, ("none", False, False)),
        ({"0.3": 0.9}, 0.9, ("mild", False, False)),
        ({"1.0": 0.9}, 0.2, ("moderate", True, False)),
        ({"1.1": 0.9}, 0.8, ("severe", True, True)),
        ({"1.0": 0.35, "7": 0.9}, 0.2, ("moderate", True, False)),
        ({"10.0": 0.9}, 0.9, ("none", False, False)),
        ({"29.1": 0.9}, 0.1, ("severe", True, None)),
        ({"2.1": 0.9, "1.0": 0.6}, 0.9, (None, None, None)),
        ({"2.1": 0.9, "1.1": 0.6}, 0.9, ("severe", True, True)),
        ({"27": 0.9}, 0.1, (None, None, None)),
    ],
)
def test_the_level_follows_the_findings(given, oedema, expected):
    assert cells(given, oedema) == expected


def test_a_photograph_to_retake_has_no_level():
    assert cells({"0.0": 0.99}, faults=[Note.TOO_DARK]) == (None, None, None)


def test_an_eye_takes_its_worst_photograph_and_keeps_any_doubt():
    clear, doubtful = Diabetic(DrLevel.NONE, False), Diabetic()
    diseased = Diabetic(DrLevel.MODERATE, True)
    assert worst_of([clear, Diabetic(DrLevel.MILD, False)]) == Diabetic(DrLevel.MILD, False)
    assert worst_of([clear, doubtful, diseased]) == diseased
    assert worst_of([clear, doubtful]) == worst_of([]) == doubtful


@given(arrays(float, 69, elements=st.floats(-20, 20)), st.floats(0.05, 0.95), st.floats(0, 1))
def test_diabetic_answers_never_contradict_the_referral(logits, threshold, oedema):
    probabilities = Probabilities.from_logits(logits, oedema_given_dr=oedema)
    verdict = grade(probabilities, {"referable": threshold})
    diabetic = read_diabetic(verdict, probabilities, {"referable": threshold})
    assert not diabetic.referable or verdict.referable
    assert not diabetic.oedema or diabetic.referable
    assert diabetic.referable is not False or diabetic.referable_score < threshold
