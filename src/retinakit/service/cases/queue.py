"""The specialists' queue: overdue cases first, then by urgency, due date and waiting time."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Select, case, func, select, tuple_, update
from sqlalchemy.orm import Session

from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.assessment import QUEUE_RANKS
from retinakit.service.cases.lifecycle import cases_of
from retinakit.service.cases.lookup import PAGE, WITHOUT_DETAIL, find_case, visible_to
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, now, today

# A claim only spares two people the same work. It is `version` that protects their readings.
_CLAIM_TIME = timedelta(minutes=15)
_ORDER = (Case.queue_rank, Case.due, Case.queued_at)
_URGENT = QUEUE_RANKS[0]


def waiting_cases(programme: Programme, actor: Actor, page: int | None) -> Sequence[Case]:
    """List a page of the queue, or all of it."""
    # Two ranges that one index serves in order, so that the length of the queue does not matter.
    late, others = (_queue(actor).where(due) for due in (Case.due < today(), Case.due >= today()))
    with programme.database.read() as session:
        if page is None:
            return [each for query in (late, others) for each in session.scalars(query)]
        cases = list(session.scalars(late.offset(page * PAGE).limit(PAGE)))
        passed = 0 if cases or not page else page * PAGE - _count(session, late)
        return cases + list(session.scalars(others.offset(passed).limit(PAGE - len(cases))))


def urgent_count(programme: Programme, actor: Actor) -> int:
    """Count the urgent cases that wait, up to a page of them."""
    with programme.database.read() as session:
        return _count(session, visible_to(actor).where(Case.queue_rank == _URGENT).limit(PAGE))


def claim_next(programme: Programme, actor: Actor, *, after: str = "") -> str | None:
    """Claim the first free case, or the one after a skipped case.

    Urgent cases come before overdue ones here, so that no backlog can bury an emergency.
    """
    free = (
        Case.claimed_by.is_(None)
        | (Case.claimed_by == actor.user_id)
        | (Case.claimed_at < now() - _CLAIM_TIME)
    )
    order = (case((Case.queue_rank == _URGENT, 0), (Case.due < today(), 1), else_=2), *_ORDER)
    query = _queue(actor).where(free, Case.second_asked_by.is_distinct_from(actor.user_id))
    with programme.database.write() as session:
        if after and (left := find_case(session, actor, after)).queue_reason:
            place = session.execute(select(*order).where(Case.id == left.id)).one()
            query = query.where(tuple_(*order) > tuple(place))
        found = session.scalar(query.order_by(None).order_by(*order).limit(1))
        _claim(session, actor, found)
    return found.id if found else None


def open_for_reading(programme: Programme, actor: Actor, case_id: str) -> tuple[Case, list[Case]]:
    """Claim a case, and load it with the patient's other visits. All are recorded as seen."""
    with programme.database.write() as session:
        found = find_case(session, actor, case_id)
        if found.queue_reason and not claimed_by_colleague(found, actor):
            _claim(session, actor, found)
        record(session, actor, "opened for reading", found.id)
        others = reversed(cases_of(session, found.patient))
        visits = [other for other in others if other is not found and not other.withdrawn_on]
        for visit in visits:
            record(session, actor, "saw the photographs as an earlier visit", visit.id)
    return found, visits


def claimed_by_colleague(waiting: Case, actor: Actor) -> bool:
    """Tell whether someone else has opened this case lately."""
    fresh = waiting.claimed_at is not None and now() - waiting.claimed_at < _CLAIM_TIME
    return fresh and waiting.claimed_by not in (None, actor.user_id)


def _queue(actor: Actor) -> Select[Case]:
    waiting = visible_to(actor).where(Case.queue_rank.in_(QUEUE_RANKS))
    return waiting.order_by(*_ORDER).options(*WITHOUT_DETAIL)


def _count(session: Session, query: Select[Case]) -> int:
    ids = query.with_only_columns(Case.id).order_by(None).subquery()
    return session.execute(select(func.count()).select_from(ids)).scalar_one()


def _claim(session: Session, actor: Actor, found: Case | None) -> None:
    session.execute(update(Case).where(Case.claimed_by == actor.user_id).values(claimed_by=None))
    if found:
        found.claimed_by, found.claimed_at = actor.user_id, now()
