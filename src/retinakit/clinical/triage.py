"""The outcome of one patient's visit: the one rule by which `screen` and the service clear."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import combinations, islice
from typing import Any, Protocol

from retinakit.clinical.conditions import Condition, Urgency, most_urgent_first
from retinakit.clinical.diabetic import Diabetic
from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.clinical.matching import different_days, different_people, id_key

# With one of these, a photograph is graded only because disease shows anyway.
_SPOILT = {Note.MACULA_HIDDEN, Note.DISC_HIDDEN, Note.FIELD_CUT_OFF, Note.TOO_SMALL}
_SPOILT |= {Note.TOO_DARK, Note.GLARE, Note.BLURRED}
_MOST_PHOTOGRAPHS = 50  # seven stereo fields of each eye make 28; every pair is compared


class Outcome(StrEnum):
    """What becomes of a visit, in the order that needs attention."""

    REFER = "refer"
    RETAKE = "retake"
    INCOMPLETE = "incomplete"
    CLEARED = "cleared"


class Hold(StrEnum):
    """Why photographs do not count. Each value is the English text, which wording can replace."""

    NO_PATIENT = "the photograph has no patient id"
    ONE_EYE_TWICE = "the same eye is filed as both left and right"
    OTHER_EYE = "a photograph looks like the other eye: confirm left and right, or retake"
    OTHER_PATIENT = "the same photograph is also filed under another patient"
    OTHER_VISIT = "the same photograph is also filed under another visit"
    REPEATED = "a photograph is filed twice, and counts once"
    OTHER_PERSON = "records with this id differ in name, birth date, sex or issuer"
    OTHER_DAY = "photographs with this id have capture dates more than a month apart"
    TOO_MANY = f"over {_MOST_PHOTOGRAPHS} photographs have this id, which patients may share"
    DISEASE_NEARBY = "a photograph that shows disease is filed under a similar name"
    NO_MACULA = "an eye has no photograph centred on the macula"


class Vessels(Protocol):
    """What tells one picture or retina from another, as `screening.vessels` does."""

    def same_picture(self, other: Any) -> bool:
        """Whether one is a copy of the other."""

    def same_retina(self, other: Any) -> bool:
        """Whether both show one eye."""


@dataclass(frozen=True)
class Photograph:
    """All that the rule needs to know of one photograph."""

    identity: Identity
    grade: Grade
    diabetic: Diabetic = field(default_factory=Diabetic)
    vessels: Vessels | None = None
    source: str = ""
    """Equal for two sendings of one file or DICOM instance; empty if not known."""
    shared: bool = False
    """Whether the same picture is also filed under another patient."""


@dataclass(frozen=True)
class Triage:
    """The outcome of a visit, and the reasons for it."""

    outcome: Outcome
    findings: tuple[Condition, ...]
    eyes_graded: tuple[Eye, ...]
    """Those with a graded photograph that counts for them."""
    eyes_wanted: tuple[Eye, ...]
    """Those that still lack a photograph that the protocol asks for."""
    urgency: Urgency | None
    holds: tuple[Hold, ...]
    """Empty for a cleared visit."""

    @property
    def priority(self) -> tuple[int, int]:
        """Sorts the most pressing visit first."""
        return list(Outcome).index(self.outcome), -self.urgency.rank if self.urgency else 0

    @property
    def reason(self) -> str:
        """What keeps the visit from being complete, in English."""
        wanted = () if Hold.NO_PATIENT in self.holds else self.eyes_wanted
        eyes = "each eye" if len(wanted) == 2 else f"the {''.join(wanted)} eye"
        return "; ".join([*self.holds, *([f"{eyes} needs a good photograph"] if wanted else [])])


def triage(
    photos: Sequence[Photograph],
    *,
    fields_per_eye: int = 1,
    retinopathy_only: bool = False,
    holds: Iterable[Hold] = (),
) -> Triage:
    """Refer if any photograph is referable; clear only if each eye was seen and nothing is amiss.

    `holds` are what the caller found among other visits, and each of them prevents clearing.
    With `retinopathy_only`, other findings are reported, but refer only if they are urgent.
    """
    barring = {*holds, *contradictions([photo.identity for photo in photos])}
    if len(photos) > _MOST_PHOTOGRAPHS:
        barring.add(Hold.TOO_MANY)
    counted, doubts = _counted_for_each_eye(photos[:_MOST_PHOTOGRAPHS])
    wanted = []
    for eye in _eyes_to_see(photos):
        usable = [photo for photo in counted[eye] if _SPOILT.isdisjoint(photo.grade.notes)]
        of_macula = any(Note.DISC_CENTRED not in photo.grade.notes for photo in usable)
        if not of_macula or _count_fields(usable) < fields_per_eye:
            wanted.append(eye)
            if usable and not of_macula:
                doubts.add(Hold.NO_MACULA)
            if any(_same_picture(*pair) for pair in combinations(usable, 2)):
                doubts.add(Hold.REPEATED)

    if any(_refers(photo, retinopathy_only=retinopathy_only) for photo in photos):
        outcome = Outcome.REFER
    elif not wanted:
        outcome = Outcome.INCOMPLETE if barring else Outcome.CLEARED
    elif any(_needs_retake(x.grade) and x.identity.eye in (*wanted, None) for x in photos):
        outcome = Outcome.RETAKE
    else:
        outcome = Outcome.INCOMPLETE

    findings = most_urgent_first(finding for x in photos for finding in x.grade.findings)
    urgencies = filter(None, (photo.grade.urgency for photo in photos))
    urgency = max(urgencies, key=lambda urgency: urgency.rank, default=None)
    # One eye's "normal" must not stand for the patient, unless that is the whole story.
    notable = tuple(finding for finding in findings if finding.needs_attention)
    if notable or outcome is not Outcome.CLEARED:
        findings, urgency = notable, urgency if notable else None
    held = () if outcome is Outcome.CLEARED else barring | doubts
    graded = tuple(eye for eye in Eye if counted[eye])
    reasons = tuple(hold for hold in Hold if hold in held)
    return Triage(outcome, findings, graded, tuple(wanted), urgency, reasons)


def contradictions(identities: Iterable[Identity]) -> set[Hold]:
    """Why records that share an id cannot be one patient's one visit; empty if they can."""
    found, records = set(), dict.fromkeys(replace(x, eye=None, field="") for x in identities)
    for pair in combinations(islice(records, _MOST_PHOTOGRAPHS), 2):
        if different_people(*pair):
            found.add(Hold.OTHER_PERSON)
        if different_days(*pair):
            found.add(Hold.OTHER_DAY)
    return found


def _refers(photo: Photograph, *, retinopathy_only: bool) -> bool:
    # Retinopathy that cannot be told, behind haze or laser scars, has not been ruled out.
    ruled_out = photo.diabetic.referable is False and not photo.diabetic.oedema
    excused = retinopathy_only and ruled_out and photo.grade.urgency is not Urgency.URGENT
    return bool(photo.grade.referable) and not excused


def _needs_retake(grade: Grade) -> bool:
    return grade.status is Status.RETAKE or not _SPOILT.isdisjoint(grade.notes)


def _counted_for_each_eye(
    photos: Sequence[Photograph],
) -> tuple[dict[Eye, list[Photograph]], set[Hold]]:
    """The graded photographs that can be trusted to show each eye, and why others cannot."""
    graded = [x for x in photos if x.grade.status is Status.GRADED]
    doubts = {Hold.OTHER_PATIENT for photo in graded if photo.shared}
    sides = {eye: [x for x in graded if x.identity.eye is eye] for eye in Eye}
    left, right = sides[Eye.LEFT], sides[Eye.RIGHT]
    twice = [(one, other) for one in left for other in right if _same_retina(one, other)]
    doubted = {id(x) for pair in twice for x, other in (pair, pair[::-1]) if not _beats(x, other)}
    # If both sides look like the other, the camera mirrors or the names are swapped.
    both_shown = all(any(map(_contradicted, side)) for side in sides.values())

    counted: dict[Eye, list[Photograph]] = {eye: [] for eye in Eye}
    for eye, opposite in ((Eye.LEFT, Eye.RIGHT), (Eye.RIGHT, Eye.LEFT)):
        for photo in sides[eye]:
            if id(photo) in doubted:
                doubts.add(Hold.ONE_EYE_TWICE)
            elif _contradicted(photo) and not both_shown:
                doubts.add(Hold.OTHER_EYE)
            elif not photo.shared:
                counted[opposite if _contradicted(photo) else eye].append(photo)
    return counted, doubts


def _contradicted(photo: Photograph) -> bool:
    return Note.OTHER_EYE in photo.grade.notes and not photo.identity.eye_confirmed


def _beats(photo: Photograph, other: Photograph) -> bool:
    """Of one eye under both names, a photograph counts only if its name has more behind it."""
    ours, theirs = ((x.identity.eye_confirmed, not _contradicted(x)) for x in (photo, other))
    return ours > theirs


def _same_source(first: Photograph, second: Photograph) -> bool:
    return first.source == second.source != ""


def _same_picture(first: Photograph, second: Photograph) -> bool:
    one, other = first.vessels, second.vessels
    return _same_source(first, second) or bool(one and other and one.same_picture(other))


def _same_retina(first: Photograph, second: Photograph) -> bool:
    one, other = first.vessels, second.vessels
    return _same_source(first, second) or bool(one and other and one.same_retina(other))


def _count_fields(photos: Sequence[Photograph]) -> int:
    """Copies, and photographs with one field name, count once."""

    def alike(first: Photograph, second: Photograph) -> bool:
        named_alike = id_key(first.identity.field) == id_key(second.identity.field) != ""
        return named_alike or _same_picture(first, second)

    fields: list[list[Photograph]] = []
    for photo in photos:
        apart, joined = [], [photo]
        for members in fields:
            if any(alike(photo, member) for member in members):
                joined += members
            else:
                apart.append(members)
        fields = [*apart, joined]
    return len(fields)


def _eyes_to_see(photos: Sequence[Photograph]) -> list[Eye]:
    recorded = {photo.identity.only_eye for photo in photos} - {None}
    # A photograph of the other eye disproves the record.
    seen = recorded | {photo.identity.eye for photo in photos}
    return [eye for eye in Eye if not recorded or eye in seen]
