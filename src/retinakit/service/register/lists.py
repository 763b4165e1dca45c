"""The clinic's lists. Each starts with what is overdue."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from sqlalchemy import ColumnElement, Select, String, and_, cast, func, or_, select, true

from retinakit.clinical.conditions import Urgency
from retinakit.clinical.triage import Outcome
from retinakit.service.access.actors import Actor
from retinakit.service.cases.assessment import REFERRAL_ENDS
from retinakit.service.cases.lookup import PAGE, listed, matching, visible_to
from retinakit.service.cases.states import OPEN, State
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Patient, today

PatientList = Literal["due", "booked", "missed", "all", "left"]

_NOTICE = timedelta(days=30)  # time enough for a letter and a booking
_STAYING = Patient.left_because == ""


def is_overdue(case: Case) -> bool:
    """Tell whether the clinic or a specialist should have dealt with this case by now."""
    open_ = case.state in OPEN and case.referral not in REFERRAL_ENDS
    return open_ and case.due is not None and case.due < today()


def clinic_work(programme: Programme, actor: Actor, page: int | None) -> Sequence[Case]:
    """List unopened answers, visits that lack a photograph, and overdue referrals."""
    lacking = or_(
        Case.state.in_((State.SCREENING, State.UNFINISHED)),
        (Case.state == State.QUEUED)
        & ((cast(Case.eyes_wanted, String) != "[]") | Case.holds.is_not(None)),
    )
    pressing = _awaited() & (Case.due < today())
    query = visible_to(actor).join(Patient).where(Case.unseen | (_STAYING & (lacking | pressing)))
    late = Case.state.in_(OPEN) & (Case.due < today())
    order = (late.desc(), Case.urgency.is_distinct_from(Urgency.URGENT), Case.due, Case.created_at)
    return listed(programme, query.where(Case.withdrawn_on.is_(None)).order_by(*order), page)


def referrals(programme: Programme, actor: Actor, text: str, page: int | None) -> Sequence[Case]:
    """List the referrals: those not yet seen by due date, and then the others."""
    query = visible_to(actor).join(Patient).where(Case.outcome == Outcome.REFER, matching(text))
    return listed(
        programme, query.order_by((_awaited() & _STAYING).desc(), Case.due, Case.id), page
    )


def patients(
    programme: Programme, actor: Actor, which: PatientList, text: str, page: int | None
) -> Sequence[Patient]:
    """List a site's patients who match `text`."""
    query = patient_query(actor, which).where(matching(text))
    if page is not None:
        query = query.offset(page * PAGE).limit(PAGE)
    with programme.database.read() as session:
        return session.scalars(query).all()


def patient_query(actor: Actor, which: PatientList) -> Select[Patient]:
    """Select one list of the actor's site, in order."""
    missed_referral = select(Case.patient_id).where(_awaited(), Case.referral == "missed")
    condition, day = {
        "due": (_STAYING & (Patient.recall_on <= today() + _NOTICE), Patient.recall_on),
        "booked": (_STAYING & (Patient.appointment >= today()), Patient.appointment),
        "missed": (
            _STAYING & ((Patient.appointment < today()) | Patient.id.in_(missed_referral)),
            Patient.appointment,
        ),
        "all": (true(), Patient.recall_on),
        "left": (~_STAYING, Patient.recall_on),
    }[which]
    query = select(Patient).where(Patient.site_id == actor.site_id, condition)
    return query.order_by(func.coalesce(day, today()), Patient.key)


def _awaited() -> ColumnElement[bool]:
    referred = Case.state.in_((State.QUEUED, State.REFERRED)), Case.outcome == Outcome.REFER
    return and_(*referred, Case.referral.not_in(REFERRAL_ENDS))
