"""Finding cases. Every query for a person or a token starts from `visible_to`."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Select, select
from sqlalchemy.orm import Session, raiseload

from retinakit.clinical.conditions import Urgency
from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, Role
from retinakit.service.access.audit import record
from retinakit.service.cases.assessment import UNFINISHED
from retinakit.service.errors import NotFoundError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Patient, Photograph, now
from retinakit.service.text import tidied

PAGE = 50
WITHOUT_DETAIL = (raiseload(Case.photographs), raiseload(Case.readings))


def visible_to(actor: Actor) -> Select[Case]:
    return select(Case).where(Case.site_id == actor.site_id) if actor.site_id else select(Case)


def find_case(session: Session, actor: Actor, case_id: str) -> Case:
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
    query = visible_to(actor).join(Photograph).where(Photograph.id == tidied(photograph_id))
    with programme.database.read() as session:
        photograph: Photograph | None = session.scalar(query.with_only_columns(Photograph))
    if photograph is None:
        raise NotFoundError("There is no such photograph.")
    return photograph


def recent_cases(programme: Programme, actor: Actor, page: int = 0) -> Sequence[Case]:
    query = visible_to(actor).order_by(Case.updated_at.desc())
    return _listed(programme, query.offset(page * PAGE).limit(PAGE))


def cases_changed_after(
    programme: Programme, actor: Actor, moment: datetime | None
) -> Sequence[Case]:
    """A `moment` without a zone is UTC."""
    query = visible_to(actor)
    if moment:
        if not datetime.min.year < moment.year < datetime.max.year:
            raise RetinakitError(f"The year {moment.year} is out of range.")
        utc = moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())
        query = query.where(Case.updated_at > utc)
    return _listed(programme, query.order_by(Case.updated_at).limit(PAGE))


def cases_needing_clinic(programme: Programme, actor: Actor) -> Sequence[Case]:
    """Specialists' answers that nobody has opened, then visits that lack a photograph."""
    since = now() - timedelta(days=programme.config.retake_days)
    unfinished = Case.outcome.in_(UNFINISHED) & (Case.updated_at > since)
    order = (Case.urgency.is_distinct_from(Urgency.URGENT), Case.unseen.desc(), Case.updated_at)
    query = visible_to(actor).where(Case.unseen | unfinished).order_by(*order)
    return _listed(programme, query.limit(4 * PAGE))


def search_cases(programme: Programme, actor: Actor, text: str) -> Sequence[Case]:
    """By a patient's whole id, or by part of a name."""
    if not (text := tidied(text)):
        return []
    matches = (Patient.identifier == text) | Case.name.icontains(text, autoescape=True)
    with programme.database.write() as session:
        record(session, actor, "searched for a patient")
    query = visible_to(actor).join(Patient).where(matches)
    return _listed(programme, query.order_by(Case.created_at.desc()).limit(PAGE))


def other_visits(programme: Programme, case: Case) -> Sequence[Case]:
    """The same patient's at the same site, newest first."""
    query = select(Case).where(Case.patient_id == case.patient_id, Case.id != case.id)
    with programme.database.read() as session:
        return session.scalars(query.order_by(Case.created_at.desc()).limit(PAGE)).all()


def _listed(programme: Programme, query: Select[Case]) -> Sequence[Case]:
    with programme.database.read() as session:
        return session.scalars(query.options(*WITHOUT_DETAIL)).all()
