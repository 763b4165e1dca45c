"""The specialists' queue: most urgent first, then longest waiting."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Select, tuple_, update
from sqlalchemy.orm import Session

from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.lookup import PAGE, WITHOUT_DETAIL, find_case, visible_to
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, now

# A claim only spares two people the same work. It is `version` that protects their readings.
_CLAIM_TIME = timedelta(minutes=15)


def waiting_cases(programme: Programme, actor: Actor, page: int = 0) -> Sequence[Case]:
    with programme.database.read() as session:
        return session.scalars(_queue(actor).offset(page * PAGE).limit(PAGE)).all()


def claim_next(programme: Programme, actor: Actor, *, after: str = "") -> str | None:
    """The first case that this specialist can take; `after` skips past one that they leave."""
    free = (
        Case.claimed_by.is_(None)
        | (Case.claimed_by == actor.user_id)
        | (Case.claimed_at < now() - _CLAIM_TIME)
    )
    query = _queue(actor).where(free, Case.second_asked_by.is_distinct_from(actor.user_id))
    with programme.database.write() as session:
        if after and (left := find_case(session, actor, after)).queue_reason:
            place = tuple_(Case.queue_rank, Case.queued_at)
            query = query.where(place > (left.queue_rank, left.queued_at))
        case = session.scalar(query.limit(1))
        _claim(session, actor, case)
    return case.id if case else None


def open_for_reading(programme: Programme, actor: Actor, case_id: str) -> Case:
    with programme.database.write() as session:
        case = find_case(session, actor, case_id)
        if case.queue_reason and not claimed_by_colleague(case, actor):
            _claim(session, actor, case)
        record(session, actor, "opened for reading", case.id)
    return case


def claimed_by_colleague(case: Case, actor: Actor) -> bool:
    fresh = case.claimed_at is not None and now() - case.claimed_at < _CLAIM_TIME
    return fresh and case.claimed_by not in (None, actor.user_id)


def _queue(actor: Actor) -> Select[Case]:
    # A range and an order that one index serves, so that the length of the queue does not matter.
    waiting = visible_to(actor).where(Case.queue_rank >= 0)
    return waiting.order_by(Case.queue_rank, Case.queued_at).options(*WITHOUT_DETAIL)


def _claim(session: Session, actor: Actor, case: Case | None) -> None:
    session.execute(update(Case).where(Case.claimed_by == actor.user_id).values(claimed_by=None))
    if case:
        case.claimed_by, case.claimed_at = actor.user_id, now()
