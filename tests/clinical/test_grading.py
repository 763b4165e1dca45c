from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from retinakit.clinical.conditions import (
    CLASS_COUNT,
    CLASS_OF_CONDITION,
    CONDITION_BY_ID,
    CONDITION_IDS,
    CONDITIONS,
)
from retinakit.clinical.grading import Note, Status, grade
from retinakit.clinical.probabilities import Probabilities


def chances(given):
    classes, within = np.full(30, 0.001), np.zeros(39)
    for name, probability in given.items():
        classes[CONDITION_BY_ID[name].class_index] = probability
        within[CONDITION_IDS.index(name)] = 1
    return Probabilities(classes, within)


EVEN = {"referable": 0.5}
BOTH = {"referable": 0.35, "urgent": 0.3}


def found(given, thresholds=EVEN):
    return [finding.id for finding in grade(chances(given), thresholds).findings]


def test_the_taxonomy_has_the_published_shape():
    assert (len(CONDITIONS), CLASS_COUNT) == (39, 30)
    urgencies = Counter(condition.urgency for condition in CONDITIONS)
    assert urgencies == {"observation": 2, "routine": 9, "semi-urgent": 15, "urgent": 13}


def test_conditions_that_occur_together_are_listed_most_urgent_first():
    assert found({"27": 0.9, "1.1": 0.6}) == ["1.1", "27"]


def test_only_the_likeliest_of_an_exclusive_group_stays():
    assert found({"1.0": 0.6, "2.1": 0.8}) == ["2.1"]
    assert found({"10.0": 0.7, "12": 0.9, "14": 0.6}) == ["12"]


@pytest.mark.parametrize("thresholds", [EVEN, BOTH])
@pytest.mark.parametrize(("milder", "graver"), [("7", "4"), ("14", "12"), ("2.0", "1.1")])
def test_a_likelier_rival_never_displaces_a_graver_finding(milder, graver, thresholds):
    verdict = grade(chances({milder: 0.91, graver: 0.9}), thresholds)
    assert [finding.id for finding in verdict.findings] == [graver, milder]
    assert verdict.urgency == "urgent"


@pytest.mark.parametrize(
    ("given", "urgency", "findings"),
    [
        ({"10.0": 0.26}, "semi-urgent", ["10.0"]),
        ({"10.0": 0.1}, "routine", ["10.0"]),
        ({"7": 0.9, "6": 0.2, "8": 0.15}, "urgent", ["6", "7"]),
        ({"27": 0.9, "1.0": 0.2, "7": 0.1}, "semi-urgent", ["1.0", "27"]),
    ],
)
def test_urgency_is_the_chance_of_anything_so_grave(given, urgency, findings):
    verdict = grade(chances(given), BOTH)
    assert (verdict.urgency, [finding.id for finding in verdict.findings]) == (urgency, findings)


def test_a_condition_with_its_own_threshold_is_named_and_referred():
    assert found({"0.0": 0.9, "10.0": 0.06}, BOTH) == ["0.0"]
    assert found({"0.0": 0.9, "10.0": 0.06}, BOTH | {"10.0": 0.05}) == ["10.0"]
    assert grade(chances({"1.1": 0.2}), BOTH | {"1.1": 0.15}).urgency == "urgent"


def test_a_blurred_photograph_is_referred_only_for_a_likely_disease():
    doubtful, likely = (chances({"29.0": 0.6, "1.1": p}) for p in (0.4, 0.6))
    assert grade(doubtful, BOTH, [Note.BLURRED]).status == "retake"
    assert grade(likely, BOTH, [Note.BLURRED]).urgency == "urgent"


def gravity(conditions, faults, clouded):
    """How pressing the verdict is, given the 39 conditions' own probabilities."""
    classes = np.bincount(CLASS_OF_CONDITION, conditions)
    probabilities = Probabilities(classes, conditions / classes[list(CLASS_OF_CONDITION)])
    verdict = grade(probabilities, BOTH | {"1.1": 0.15}, faults, clouded=clouded)
    if verdict.referable:
        return 2, verdict.urgency.rank
    return verdict.status is Status.RETAKE, 0


DISEASES = st.sampled_from([n for n, each in enumerate(CONDITIONS) if each.referable])


@settings(max_examples=600)
@given(
    st.floats(0.01, 0.99),
    st.dictionaries(DISEASES, st.floats(0.01, 0.99), max_size=4),
    DISEASES,
    st.floats(0.01, 0.99),
    st.sampled_from([(), (Note.GLARE,), (Note.BLURRED,)]),
)
def test_more_of_a_disease_never_makes_a_grade_milder(healthy, diseases, raised, share, faults):
    conditions, class_of = np.full(39, 1e-4), np.array(CLASS_OF_CONDITION)
    conditions[[0, *diseases]] = [healthy, *diseases.values()]
    conditions /= np.maximum(1, np.bincount(class_of, conditions) / 0.995)[class_of]
    more = conditions.copy()
    more[raised] += share * (1 - conditions[class_of == class_of[raised]].sum())
    clouded = Note.BLURRED not in faults
    assert gravity(more, faults, clouded) >= gravity(conditions, faults, clouded)


def test_a_referral_with_no_likely_class_names_the_closest():
    assert found({"0.0": 0.6, "7": 0.2}, {"referable": 0.3}) == ["7"]


def test_mild_retinopathy_is_not_referred_but_keeps_its_follow_up():
    verdict = grade(chances({"0.3": 0.9}), EVEN)
    assert (verdict.referable, verdict.urgency) == (False, "routine")


@pytest.mark.parametrize(
    ("given", "faults", "status", "referable"),
    [
        ({"29.0": 0.96}, (), "retake", None),
        ({"29.0": 0.8}, (), "graded", True),
        ({"29.0": 0.8}, (Note.TOO_DARK,), "retake", None),
        ({"29.1": 0.99}, (), "graded", True),
        ({"29.0": 0.99, "4": 0.6}, (), "graded", True),
        ({"0.0": 0.99}, (Note.GLARE,), "retake", None),
        ({"6": 0.7}, (Note.GLARE,), "graded", True),
    ],
)
def test_a_retake_never_hides_disease(given, faults, status, referable):
    verdict = grade(chances(given), EVEN, faults)
    assert (verdict.status, verdict.referable) == (status, referable)
    assert "retake" in verdict.notes[0]


@pytest.mark.parametrize("faults", [(), (Note.BLURRED,), (Note.TOO_DARK, Note.BLURRED)])
def test_an_eye_that_clouds_its_own_view_is_referred_and_not_retaken(faults):
    verdict = grade(chances({"29.0": 0.99}), EVEN, faults, clouded=True)
    assert (verdict.referable, verdict.notes[0]) == (True, Note.CLOUDED)
    assert Note.BLURRED not in verdict.notes


def test_an_abnormal_eye_that_fits_no_condition_is_referred_as_uncertain():
    strange = chances({"0.0": 0.1, "19": 0.05})
    verdict = grade(strange, EVEN)
    assert (verdict.referable, verdict.notes) == (True, (Note.UNCERTAIN,))
    assert grade(strange, EVEN, [Note.GLARE]).status == "retake"


@given(arrays(float, 69, elements=st.floats(-80, 80)), st.floats(0.05, 0.95), st.booleans())
def test_a_grade_never_contradicts_itself(logits, threshold, faulty):
    probabilities = Probabilities.from_logits(logits)
    verdict = grade(probabilities, {"referable": threshold}, [Note.BLURRED] * faulty)
    assert probabilities.conditions[:4].sum() == pytest.approx(probabilities.classes[0])
    if verdict.status is Status.GRADED:
        assert {finding.referable for finding in verdict.findings} == {verdict.referable}
        assert verdict.referable == (probabilities.referable >= threshold)
        assert verdict.referable or not faulty
    else:
        assert (verdict.referable, verdict.urgency, verdict.findings) == (None, None, ())
