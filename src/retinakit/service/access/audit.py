"""The audit trail."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from retinakit.service.access.actors import Actor
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Event
from retinakit.service.text import tidied


def record(session: Session, actor: Actor, action: str, subject: str = "") -> None:
    """Part of the action's own transaction. `subject` is never a patient's name or id."""
    session.add(Event(actor=actor.name, action=action, subject=subject))


def events(
    programme: Programme, *, subject: str = "", limit: int, offset: int = 0
) -> Sequence[Event]:
    """Newest first."""
    query = select(Event).order_by(Event.at.desc()).limit(limit).offset(offset)
    if subject:
        query = query.where(Event.subject == tidied(subject))
    with programme.database.read() as session:
        return session.scalars(query).all()
