import pytest
from hypothesis import given
from hypothesis import strategies as st

from retinakit.clinical.conditions import CONDITION_BY_ID
from retinakit.clinical.grading import Grade, Status
from retinakit.clinical.identity import EYE_SPELLINGS, Eye, Identity
from retinakit.clinical.triage import triage
from retinakit.screening.result import Result
from retinakit.screening.visits import gather_visits


def photo(text, **identity):
    eye, verdict = text.split(":")
    graded = verdict in CONDITION_BY_ID
    grade = Grade(Status.GRADED, (CONDITION_BY_ID[verdict],)) if graded else Grade(Status(verdict))
    return Identity(eye=EYE_SPELLINGS.get(eye), **identity), grade


@pytest.mark.parametrize(
    ("photos", "outcome", "urgency", "findings"),
    [
        ("l:0.0 r:0.0", "cleared", "observation", "0.0"),
        ("l:0.0 r:0.3", "cleared", "routine", "0.3"),
        ("l:retake l:0.0 r:0.0", "cleared", "observation", "0.0"),
        ("l:0.0", "incomplete", None, ""),
        ("l:0.2", "incomplete", "routine", "0.2"),
        ("l:0.0 l:0.0", "incomplete", None, ""),
        ("?:0.0 ?:0.0", "incomplete", None, ""),
        ("l:0.0 r:error", "incomplete", None, ""),
        ("l:0.0 r:not_fundus", "incomplete", None, ""),
        ("l:0.0 r:retake", "retake", None, ""),
        ("l:27 r:retake", "refer", "routine", "27"),
        ("l:0.0 r:7 ?:4", "refer", "urgent", "4 7"),
    ],
)
def test_outcomes(photos, outcome, urgency, findings):
    result = triage([photo(text) for text in photos.split()])
    assert (result.outcome, result.urgency) == (outcome, urgency)
    assert [finding.id for finding in result.findings] == findings.split()


def test_a_protocol_of_two_fields_needs_two_different_ones():
    def outcome(*fields):
        photos = [photo(f"{eye}:0.0", field=field) for eye in "lr" for field in fields]
        return triage(photos, fields_per_eye=2).outcome

    assert (outcome("disc", "macula"), outcome("disc", "Disc")) == ("cleared", "incomplete")


def test_a_one_eyed_patient_is_cleared_on_that_eye_alone():
    assert triage([photo("l:0.0", only_eye=Eye.LEFT)]).outcome == "cleared"
    assert triage([photo("r:0.0", only_eye=Eye.LEFT)]).outcome == "incomplete"
    assert triage([photo("l:0.0", only_eye=Eye.LEFT), photo("r:retake")]).outcome == "retake"


@given(
    st.lists(st.tuples(st.sampled_from("lr?"), st.sampled_from(["0.0", "6", "retake", "error"])))
)
def test_cleared_means_both_eyes_healthy_and_nothing_referable(photos):
    outcome = triage([photo(":".join(pair)) for pair in photos]).outcome
    diseased = any(verdict == "6" for _, verdict in photos)
    assert (outcome == "refer") == diseased
    assert (outcome == "cleared") == (not diseased and {("l", "0.0"), ("r", "0.0")} <= set(photos))


PHOTOS = st.builds(
    lambda eye, verdict, field, only_eye: photo(f"{eye}:{verdict}", field=field, only_eye=only_eye),
    st.sampled_from("lr?"),
    st.sampled_from(["0.0", "0.0", "0.3", "27", "6", "retake", "error", "not_fundus"]),
    st.sampled_from(["", "disc", "macula"]),
    st.sampled_from([None, None, *Eye]),
)


@given(st.lists(PHOTOS, max_size=6), st.integers(1, 2), st.data())
def test_order_changes_nothing_and_an_ungraded_photograph_never_helps(photos, fields, data):
    result = triage(photos, fields_per_eye=fields)
    assert triage(data.draw(st.permutations(photos)), fields_per_eye=fields) == result
    failed = photo(data.draw(st.sampled_from(["l:retake", "r:error", "?:not_fundus"])))
    more = triage([*photos, failed], fields_per_eye=fields)
    assert (more.outcome == "refer") == (result.outcome == "refer")
    assert more.outcome != "cleared" or result.outcome == "cleared"
    assert all(result.urgency.rank >= grade.urgency.rank for _, grade in photos if grade.referable)


@pytest.mark.parametrize(
    ("left", "right", "outcomes"),
    [
        ({"patient": "7"}, {"patient": "7"}, ["cleared"]),
        ({}, {}, ["incomplete"] * 2),
        ({"patient": "7"}, {"patient": "007"}, ["incomplete"] * 2),
        ({"patient": "7", "site": "a"}, {"patient": "7", "site": "b"}, ["incomplete"] * 2),
        ({"patient": "7", "visit": "1"}, {"patient": "7", "visit": "2"}, ["incomplete"] * 2),
    ],
)
def test_only_one_patients_one_visit_is_pooled(left, right, outcomes):
    results = [Result("a", *photo("l:0.0", **left)), Result("b", *photo("r:0.0", **right))]
    assert [visit.triage.outcome for visit in gather_visits(results)] == outcomes
