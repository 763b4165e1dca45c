"""A specialist's reading of a case."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from sqlalchemy import select
from sqlalchemy.orm import Session

from retinakit.clinical.conditions import CONDITION_IDS, Urgency
from retinakit.clinical.triage import Outcome, Triage
from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, Role
from retinakit.service.access.audit import record
from retinakit.service.cases.assessment import most_urgent, read_triage, reassess
from retinakit.service.cases.grades import OTHER, UNGRADABLE, model_grade
from retinakit.service.cases.lookup import find_case
from retinakit.service.cases.uploads import parse_eye
from retinakit.service.errors import ConflictError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Photograph, Reading, User, now
from retinakit.service.text import checked_note

CODES = (*CONDITION_IDS, OTHER, UNGRADABLE)
STANDS_ALONE = ("0.0", UNGRADABLE)
DECISIONS = ("", Urgency.ROUTINE, Urgency.SEMI_URGENT, Urgency.URGENT, Outcome.RETAKE)


@dataclass(frozen=True)
class Opinion:
    marks: Mapping[str, list[str]]
    """By photograph id, its CODES."""
    eyes: Mapping[str, str] = field(default_factory=dict)
    """Corrections, by photograph id."""
    decision: str = ""
    """Empty to follow the findings; an urgency to refer with; `retake` for new photographs."""
    note: str = ""

    @classmethod
    def proposed(cls, case: Case) -> Self:
        """What signing would confirm: the last reading, and the model for the rest."""
        marks = {photograph.id: _model_marks(photograph) for photograph in case.photographs}
        if not case.readings:
            return cls(marks)
        last = case.readings[-1]
        # A decision about fewer photographs could play down what the new ones show.
        decision = last.decision if last.marks.keys() == marks.keys() else ""
        # A question for a colleague is not a note for the clinic.
        return cls(marks | last.marks, decision=decision, note=last.note if last.signed else "")


def submit(
    programme: Programme, actor: Actor, case_id: str, version: int, opinion: Opinion, *, sign: bool
) -> None:
    """Sign, or keep the opinion on record and ask for a second reading.

    `version` is the case's when the specialist opened it: nobody signs what they have not seen.
    """
    with programme.database.write() as session:
        case = find_case(session, actor, case_id)
        if case.version != version:
            raise ConflictError(
                "This case changed while you were reading it: a colleague has read it, or the "
                "clinic has added to it. Nothing was overwritten. Look again, then sign."
            )
        if sign and case.second_asked_by == actor.user_id and _has_colleague(session, actor, case):
            raise ConflictError("You asked for a second reading, so a colleague signs this case.")
        if not sign and not _has_colleague(session, actor, case):
            raise ConflictError("No other specialist reads for this site.")

        marks = {
            photograph.id: _checked(opinion, photograph, number)
            for number, photograph in enumerate(case.photographs, start=1)
        }
        for photograph in case.photographs:
            if photograph.id in opinion.eyes:
                photograph.eye = parse_eye(opinion.eyes[photograph.id])
        outcome, urgency = _conclusion(read_triage(case, marks, programme.config), marks, opinion)
        case.readings.append(
            Reading(
                position=len(case.readings),
                reader_id=actor.user_id,
                created_at=now(),
                marks=marks,
                decision=opinion.decision,
                note=checked_note(opinion.note),
                signed=sign,
                outcome=outcome,
                urgency=urgency,
            )
        )
        before = case.outcome
        case.second_asked_by, case.claimed_by = None if sign else actor.user_id, None
        reassess(case, programme.config)
        case.unseen |= not before == case.outcome == Outcome.CLEARED
        record(session, actor, "signed" if sign else "asked for a second reading", case.id)


def _model_marks(photograph: Photograph) -> list[str]:
    if (grade := model_grade(photograph)) is None:
        return []
    return [finding.id for finding in grade.findings] or [UNGRADABLE]


def _checked(opinion: Opinion, photograph: Photograph, number: int) -> list[str]:
    chosen = set(opinion.marks.get(photograph.id, ()))
    if not chosen or not chosen <= set(CODES):
        raise RetinakitError(f"Choose findings for photograph {number}, or mark it ungradable.")
    if len(chosen) > 1 and chosen & set(STANDS_ALONE):
        raise RetinakitError(f"Photograph {number}: normal or ungradable goes with nothing else.")
    if OTHER in chosen and not opinion.note.strip():
        raise RetinakitError(f"Say in the note what other disease photograph {number} shows.")
    return [code for code in CODES if code in chosen]


def _conclusion(
    read: Triage, marks: Mapping[str, list[str]], opinion: Opinion
) -> tuple[Outcome, Urgency | None]:
    if opinion.decision not in DECISIONS:
        raise RetinakitError(f"{opinion.decision!r} is not a decision.")
    other = any(OTHER in codes for codes in marks.values())
    if opinion.decision == Outcome.RETAKE:
        if other or read.outcome is Outcome.REFER:
            raise RetinakitError("You marked disease, so the patient is referred, not retaken.")
        return Outcome.RETAKE, None
    if opinion.decision:
        return Outcome.REFER, Urgency(opinion.decision)
    if read.outcome is Outcome.CLEARED and not other:
        return Outcome.CLEARED, read.urgency
    # Disease outside the list, or an eye that nobody could see, needs an examination in person.
    floor = Urgency.SEMI_URGENT if other or read.eyes_wanted else None
    return Outcome.REFER, most_urgent(read.urgency, floor)


def _has_colleague(session: Session, actor: Actor, case: Case) -> bool:
    reads_site = User.site_id.is_(None) | (User.site_id == case.site_id)
    query = select(User.id).filter_by(role=Role.SPECIALIST, disabled=False)
    return session.scalar(query.where(reads_site, User.id != actor.user_id).limit(1)) is not None
