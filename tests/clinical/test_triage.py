from dataclasses import dataclass, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retinakit.clinical.conditions import CONDITION_BY_ID, CONDITIONS
from retinakit.clinical.diabetic import Diabetic, DrLevel
from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import EYE_SPELLINGS, Eye, Identity
from retinakit.clinical.triage import Hold, Photograph, triage
from retinakit.reports.screening.wording import Wording

WORDS = Wording.read()


@dataclass(frozen=True)
class Shot:
    """`a1` and `a2` are two shots of the retina `a`."""

    name: str

    def same_picture(self, other):
        return self == other

    def same_retina(self, other):
        return self.name[0] == other.name[0]


def photo(text, **identity):
    """From `eye:condition or status`, then any of `:NOTE`, `:confirmed`, `:shared` and `:a1`."""
    eye, verdict, *more = text.split(":")
    notes = tuple(Note[word] for word in more if word.isupper())
    findings = (CONDITION_BY_ID[verdict],) if verdict in CONDITION_BY_ID else ()
    level = {"1.0": DrLevel.MODERATE, "1.1": DrLevel.SEVERE, "27": None}.get(verdict, DrLevel.NONE)
    return Photograph(
        Identity(eye=EYE_SPELLINGS.get(eye), eye_confirmed="confirmed" in more, **identity),
        Grade(Status.GRADED if findings else Status(verdict), findings, notes),
        Diabetic(level),
        next((Shot(word) for word in more if len(word) == 2), None),
        shared="shared" in more,
    )


def verdict_on(photos, **options):
    return triage([photo(text) for text in photos.split()], **options)


def advice(verdict):
    return WORDS.advice(verdict.outcome, verdict.urgency, verdict.findings)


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
        ("l:6:URGENCY_UNLIKELY r:0.0", "refer", "semi-urgent", "6"),
        ("l:6:URGENCY_UNLIKELY r:6", "refer", "urgent", "6"),
    ],
)
def test_outcomes(photos, outcome, urgency, findings):
    result = verdict_on(photos)
    assert (result.outcome, result.urgency) == (outcome, urgency)
    assert [finding.id for finding in result.findings] == findings.split()


@pytest.mark.parametrize(
    ("photos", "wanted", "hold"),
    [
        ("l:0.0:a1 r:0.0:b1", "", None),
        ("l:0.0:a1 r:0.0:a1", "left right", Hold.ONE_EYE_TWICE),
        ("l:0.0:a1 r:0.0:a2", "left right", Hold.ONE_EYE_TWICE),
        ("l:0.0:a1 r:0.0:a2:OTHER_EYE", "right", Hold.ONE_EYE_TWICE),
        ("l:0.0:a1 r:0.0:a2:OTHER_EYE r:0.0:b1", "", None),
        ("l:0.0:a1:confirmed r:0.0:a1:confirmed", "left right", Hold.ONE_EYE_TWICE),
        ("l:0.0 r:0.0:OTHER_EYE", "right", Hold.OTHER_EYE),
        ("l:0.0 r:0.0:OTHER_EYE:confirmed", "", None),
        ("l:0.0:OTHER_EYE r:0.0:OTHER_EYE", "", None),
        ("l:0.0:OTHER_EYE r:retake:OTHER_EYE", "left right", Hold.OTHER_EYE),
        ("l:0.0:shared r:0.0", "left", Hold.OTHER_PATIENT),
        ("l:0.0:DISC_CENTRED r:0.0", "left", Hold.NO_MACULA),
        ("l:0.0:DISC_CENTRED l:0.0 r:0.0", "", None),
        ("l:7:MACULA_HIDDEN r:7:DISC_HIDDEN", "left right", None),
    ],
)
def test_which_photographs_count_for_an_eye(photos, wanted, hold):
    result = verdict_on(photos)
    assert (" ".join(result.eyes_wanted), result.holds) == (wanted, (hold,) if hold else ())
    assert (result.outcome == "cleared") == (not wanted)
    assert all(reason in result.reason for reason in result.holds)


def test_one_file_is_one_photograph_even_without_its_vessels():
    left, right = (replace(photo(f"{eye}:0.0"), source="sha") for eye in "lr")
    assert triage([left, right]).holds == (Hold.ONE_EYE_TWICE,)


@pytest.mark.parametrize(
    ("part", "one", "other", "hold"),
    [
        ("name", "Alpha^Ann", "Beta^Bob", Hold.OTHER_PERSON),
        ("name", "Alpha^Ann", "Alpha^Bob", Hold.OTHER_PERSON),
        ("name", "PÉREZ^ANA^M", "Ana Perez", None),
        ("name", "Ana", "Anonymous", None),
        ("birth_date", "1950-01-02", "1950-02-01", Hold.OTHER_PERSON),
        ("birth_date", "1950-01-25", "25/01/1950", None),
        ("sex", "F", "M", Hold.OTHER_PERSON),
        ("sex", "F", "female", None),
        ("sex", "F", "", None),
        ("issuer", "North", "South", Hold.OTHER_PERSON),
        ("taken", "2022-01-05", "2024-06-07", Hold.OTHER_DAY),
        ("taken", "2022-12-28", "2023-01-05", None),
    ],
)
def test_records_that_contradict_each_other_are_not_cleared(part, one, other, hold):
    result = triage([photo("l:0.0", **{part: one}), photo("r:0.0", **{part: other})])
    assert (result.outcome, result.holds) == (("incomplete", (hold,)) if hold else ("cleared", ()))


def test_an_id_with_very_many_photographs_is_not_one_patient():
    assert verdict_on("l:0.0 r:0.0 " * 26).holds == (Hold.TOO_MANY,)
    assert verdict_on("l:0.0 r:0.0 " * 26 + "l:4").urgency == "urgent"


def test_a_protocol_of_two_fields_needs_two_different_ones():
    def outcome(*fields):
        photos = [photo(f"{eye}:0.0", field=field) for eye in "lr" for field in fields]
        return triage(photos, fields_per_eye=2).outcome

    assert (outcome("disc", "macula"), outcome("disc", "Disc")) == ("cleared", "incomplete")
    right = " r:0.0:b1 r:0.0:b2:DISC_CENTRED"
    assert verdict_on("l:0.0:a1 l:0.0:a2" + right, fields_per_eye=2).outcome == "cleared"
    assert verdict_on("l:0.0:a1 l:0.0:a1" + right, fields_per_eye=2).holds == (Hold.REPEATED,)


def test_a_one_eyed_patient_is_cleared_on_that_eye_alone():
    assert triage([photo("l:0.0", only_eye=Eye.LEFT)]).outcome == "cleared"
    assert triage([photo("r:0.0", only_eye=Eye.LEFT)]).outcome == "incomplete"
    assert triage([photo("l:0.0", only_eye=Eye.LEFT), photo("r:retake")]).outcome == "retake"


@pytest.mark.parametrize(
    ("left", "outcome"),
    [("7", "cleared"), ("1.0", "refer"), ("4", "refer"), ("27", "refer"), ("7:GLARE", "retake")],
)
def test_a_diabetic_programme_refers_retinopathy_and_reports_the_rest(left, outcome):
    result = verdict_on(f"l:{left} r:0.0", retinopathy_only=True)
    assert result.outcome == outcome
    assert [finding.id for finding in result.findings] == left.split(":")[:1]
    assert ("not normal" in advice(result).action) == (outcome == "cleared")


@pytest.mark.parametrize(
    ("photos", "days"),
    [
        ("l:3 r:4", 0),
        ("l:4 r:7", 2),
        ("l:3:URGENCY_UNLIKELY", 28),
        ("l:27", 91),
        ("l:0.0", 14),
        ("l:0.0 r:0.0", 365),
    ],
)
def test_the_gravest_finding_sets_the_deadline(photos, days):
    given = advice(verdict_on(photos))
    assert given.days == days
    assert ("Emergency" in given.action) == ("same day" in given.deadline) == (days == 0)


@given(
    st.lists(st.tuples(st.sampled_from("lr?"), st.sampled_from(["0.0", "6", "retake", "error"])))
)
def test_cleared_means_both_eyes_healthy_and_nothing_referable(photos):
    outcome = triage([photo(":".join(pair)) for pair in photos]).outcome
    diseased = any(verdict == "6" for _, verdict in photos)
    assert (outcome == "refer") == diseased
    assert (outcome == "cleared") == (not diseased and {("l", "0.0"), ("r", "0.0")} <= set(photos))


def photographs(verdicts):
    def build(eye, verdict, more, field, only_eye):
        unlikely = verdict in ("3", "6") and field == "disc"
        parts = [eye, verdict, *more, *["URGENCY_UNLIKELY"] * unlikely]
        return photo(":".join(parts), field=field, only_eye=only_eye)

    more = ["OTHER_EYE", "DISC_CENTRED", "MACULA_HIDDEN", "confirmed", "shared", "a1", "a2", "b1"]
    return st.builds(
        build,
        st.sampled_from("lr?"),
        st.sampled_from(verdicts),
        st.lists(st.sampled_from(more), max_size=2),
        st.sampled_from(["", "disc", "macula"]),
        st.sampled_from([None, None, *Eye]),
    )


VISITS = st.lists(
    photographs(["0.0", "0.0", "0.3", "27", "3", "6", "7", "retake", "error", "not_fundus"]),
    max_size=6,
)


@given(VISITS, st.integers(1, 2), st.data())
def test_order_changes_nothing_and_an_ungraded_photograph_never_helps(photos, fields, data):
    result = triage(photos, fields_per_eye=fields)
    assert triage(data.draw(st.permutations(photos)), fields_per_eye=fields) == result
    failed = photo(data.draw(st.sampled_from(["l:retake", "r:error", "?:not_fundus"])))
    more = triage([*photos, failed], fields_per_eye=fields)
    assert (more.outcome == "refer") == (result.outcome == "refer")
    assert more.outcome != "cleared" or result.outcome == "cleared"


@settings(max_examples=300)
@given(VISITS, photographs([x.id for x in CONDITIONS if x.referable]), st.booleans())
def test_a_diseased_photograph_never_makes_an_outcome_milder(photos, diseased, retinopathy_only):
    before, alone, after = (
        triage(each, retinopathy_only=retinopathy_only)
        for each in (photos, [diseased], [*photos, diseased])
    )
    assert alone.outcome == "refer" or (retinopathy_only and alone.urgency != "urgent")
    for part in (before, alone):
        assert {x for x in part.findings if x.needs_attention} <= set(after.findings)
        assert part.urgency is None or after.urgency.rank >= part.urgency.rank
        if part.outcome == "refer":
            assert after.outcome == "refer"
            assert advice(after).days <= advice(part).days
