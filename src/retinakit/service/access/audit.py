"""The audit trail."""

from collections.abc import Sequence

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from retinakit.clinical.matching import id_key
from retinakit.service.access.actors import Actor
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Event, Patient
from retinakit.service.text import tidied


def record(
    session: Session,
    actor: Actor,
    action: str,
    subject: str = "",
    *,
    reason: str = "",
    change: str = "",
) -> None:
    """Add an event in the action's own transaction. `subject` is never a patient's name or id."""
    session.add(
        Event(actor=actor.name, action=action, subject=subject, reason=reason, change=change)
    )


def events(
    programme: Programme, text: str = "", *, limit: int | None = None, offset: int = 0
) -> Sequence[Event]:
    """List events, newest first. `text` is a subject (a case's id), a user or a patient's id."""
    query = select(Event).order_by(Event.at.desc()).limit(limit).offset(offset)
    if text := tidied(text):
        patients = select(Patient.id).where(Patient.key == id_key(text))
        cases = select(Case.id).where(Case.patient_id.in_(patients))
        about = Event.subject == text, Event.subject.in_(patients), Event.subject.in_(cases)
        query = query.where(or_(Event.actor == text, *about))
    with programme.database.read() as session:
        return session.scalars(query).all()


def corrections_of(programme: Programme, subject: str) -> Sequence[Event]:
    """List the corrections to a case or a patient, oldest first."""
    query = select(Event).where(Event.subject == subject, Event.reason != "").order_by(Event.at)
    with programme.database.read() as session:
        return session.scalars(query).all()
