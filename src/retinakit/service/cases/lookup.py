"""Finding cases. Every query for a person or a token starts from `visible_to`."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Select, and_, select, true
from sqlalchemy.orm import Session, raiseload

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, Role
from retinakit.service.access.audit import record
from retinakit.service.cases.lifecycle import cases_of
from retinakit.service.errors import NotFoundError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Patient, Photograph
from retinakit.service.text import searchable, tidied

PAGE = 50
WITHOUT_DETAIL = (raiseload(Case.all_photographs), raiseload(Case.readings))


def visible_to(actor: Actor) -> Select[Case]:
    """Select the cases of the actor's site, or of every site."""
    return select(Case).where(Case.site_id == actor.site_id) if actor.site_id else select(Case)


def matching(text: str) -> ColumnElement[bool]:
    """Match the patients whose id or names hold every word of `text`."""
    words = searchable(tidied(text)).replace(",", " ").split()
    return and_(true(), *(Patient.search.contains(word, autoescape=True) for word in words))


def find_case(session: Session, actor: Actor, case_id: str) -> Case:
    """Load a case that the actor may see."""
    if not (case := session.scalar(visible_to(actor).where(Case.id == tidied(case_id)))):
        raise NotFoundError("There is no such case.")
    return case


def open_case(programme: Programme, actor: Actor, case_id: str, action: str = "viewed") -> Case:
    """Load a case to be shown, and record who saw it."""
    with programme.database.write() as session:
        case = find_case(session, actor, case_id)
        if actor.role is Role.OPERATOR:
            case.unseen = False
        record(session, actor, action, case.id)
    return case


def find_photograph(programme: Programme, actor: Actor, photograph_id: str) -> Photograph:
    """Load a photograph that the actor may see."""
    query = visible_to(actor).join(Photograph).where(Photograph.id == tidied(photograph_id))
    with programme.database.read() as session:
        photograph: Photograph | None = session.scalar(query.with_only_columns(Photograph))
    if photograph is None:
        raise NotFoundError("There is no such photograph.")
    return photograph


def recent_cases(programme: Programme, actor: Actor, text: str, page: int | None) -> Sequence[Case]:
    """List the cases that match `text`, last changed first."""
    query = visible_to(actor).join(Patient).where(matching(text)).order_by(Case.updated_at.desc())
    return listed(programme, query, page)


def cases_changed_after(
    programme: Programme, actor: Actor, moment: datetime | None
) -> Sequence[Case]:
    """List a page of cases in the order that they changed. A `moment` without a zone is UTC."""
    query = visible_to(actor)
    if moment:
        if not datetime.min.year < moment.year < datetime.max.year:
            raise RetinakitError(f"The year {moment.year} is out of range.")
        utc = moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())
        query = query.where(Case.updated_at > utc)
    return listed(programme, query.order_by(Case.updated_at), 0)


def other_visits(programme: Programme, case: Case) -> list[Case]:
    """List the patient's other cases, newest first."""
    with programme.database.read() as session:
        return [other for other in reversed(cases_of(session, case.patient)) if other.id != case.id]


def copies_elsewhere(programme: Programme, actor: Actor, case: Case) -> Sequence[Case]:
    """List the other cases that the actor may see and that hold one of this case's pictures."""
    pictures = [photograph.picture for photograph in case.photographs if photograph.shared]
    holders = select(Photograph.case_id).where(
        Photograph.picture.in_(pictures), ~Photograph.removed
    )
    query = visible_to(actor).where(Case.id.in_(holders), Case.id != case.id)
    return listed(programme, query.where(Case.withdrawn_on.is_(None)), 0) if pictures else []


def listed(programme: Programme, query: Select[Case], page: int | None) -> Sequence[Case]:
    """Load a page of cases, or all of them, without their photographs and readings."""
    if page is not None:
        query = query.offset(page * PAGE).limit(PAGE)
    with programme.database.read() as session:
        return session.scalars(query.options(*WITHOUT_DETAIL)).all()
