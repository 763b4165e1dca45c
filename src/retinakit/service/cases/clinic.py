"""What a clinic can do about a case besides sending photographs."""

from datetime import timedelta

from sqlalchemy import select

from retinakit.service.access.actors import SERVICE, Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.assessment import UNFINISHED, Reason, reassess
from retinakit.service.cases.intake import add_note
from retinakit.service.cases.lookup import find_case
from retinakit.service.cases.uploads import parse_eye
from retinakit.service.errors import ConflictError, NotFoundError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, now
from retinakit.service.text import checked_note

_SIGNED = "A specialist has signed this case. Follow the signed report."


def send_to_specialist(
    programme: Programme, actor: Actor, case_id: str, *, urgent: bool, note: str
) -> None:
    """For a patient with symptoms, or whose eye cannot be photographed."""
    with programme.database.write() as session:
        case = find_case(session, actor, case_id)
        if case.signed_at:
            raise ConflictError(_SIGNED)
        add_note(case, checked_note(note))
        case.escalation = Reason.SYMPTOMS if urgent else case.escalation or Reason.REQUESTED
        reassess(case, programme.config)
        record(session, actor, "sent to a specialist", case.id)


def set_eye(programme: Programme, actor: Actor, case_id: str, photograph_id: str, eye: str) -> None:
    with programme.database.write() as session:
        case = find_case(session, actor, case_id)
        if not (photograph := next((p for p in case.photographs if p.id == photograph_id), None)):
            raise NotFoundError("There is no such photograph.")
        if any(photograph.id in reading.marks for reading in case.readings):
            raise ConflictError("A specialist has read this photograph, and decides its eye.")
        photograph.eye = parse_eye(eye)
        reassess(case, programme.config)
        record(session, actor, "set a photograph's eye", case.id)


def set_only_eye(programme: Programme, actor: Actor, case_id: str, eye: str) -> None:
    with programme.database.write() as session:
        case = find_case(session, actor, case_id)
        if case.signed_at:
            raise ConflictError(_SIGNED)
        case.only_eye = parse_eye(eye)
        reassess(case, programme.config)
        record(session, actor, "recorded which eyes the patient has", case.id)


def refer_unfinished(programme: Programme) -> None:
    """No result means refer: a visit that ended without one must not be forgotten."""
    ended = Case.created_at < now() - timedelta(hours=programme.config.visit_hours)
    query = select(Case).where(Case.outcome.in_(UNFINISHED), ended, Case.signed_at.is_(None))
    with programme.database.write() as session:
        for case in session.scalars(query.limit(100)).all():
            case.escalation = Reason.UNFINISHED
            reassess(case, programme.config)
            record(session, SERVICE, "sent to a specialist", case.id)
