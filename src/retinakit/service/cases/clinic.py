"""What a clinic says about a case besides its photographs, and what happens if it is late."""

from datetime import date, timedelta

from sqlalchemy import or_, select

from retinakit.clinical.triage import Outcome
from retinakit.service.access.actors import SERVICE, Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.assessment import REFERRAL_ENDS, SYMPTOMS, Reason
from retinakit.service.cases.lifecycle import advance
from retinakit.service.cases.lookup import find_case
from retinakit.service.cases.states import State, Step
from retinakit.service.errors import ConflictError, RefusalError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, now, today
from retinakit.service.text import checked_note


def add_concerns(case: Case, *, symptoms: str, note: str) -> bool:
    """Add symptoms and a note, and send the case to a specialist if either is new."""
    if symptoms not in SYMPTOMS:
        raise RefusalError("Symptoms must be none, gradual or sudden.")
    order, note = list(SYMPTOMS), checked_note(note)
    graver = SYMPTOMS[symptoms] is not None and order.index(symptoms) > order.index(case.symptoms)
    unsaid = bool(note) and f"\n{note}\n" not in f"\n{case.note}\n"
    if unsaid:
        case.note = f"{case.note}\n{note}".strip()
        case.escalation = case.escalation or Reason.REQUESTED
    if graver:
        case.symptoms = symptoms
        case.escalation = Reason.SYMPTOMS if symptoms == "sudden" else Reason.GRADUAL_SYMPTOMS
    return graver or unsaid


def send_to_specialist(
    programme: Programme, actor: Actor, case_id: str, *, symptoms: str, note: str
) -> None:
    """Queue a case whatever the model or an earlier signature says."""
    with programme.database.write() as session:
        case = find_case(session, actor, case_id)
        add_concerns(case, symptoms=symptoms, note=note)
        # Reported again after a signature, sudden symptoms are urgent again.
        sudden = Reason.SYMPTOMS if symptoms == "sudden" else None
        case.escalation = sudden or case.escalation or Reason.REQUESTED
        advance(session, case, Step.ESCALATE, programme.rules)
        record(session, actor, "sent to a specialist", case.id)


def record_referral(
    programme: Programme, actor: Actor, case_id: str, status: str, day: date | None, note: str = ""
) -> None:
    """Record whether a referred patient was seen. An empty `status` takes that back."""
    if status not in ("", "missed", *REFERRAL_ENDS):
        raise RefusalError("Choose what became of the referral.")
    day = day or today()
    with programme.database.write() as session:
        case = find_case(session, actor, case_id)
        if case.outcome != Outcome.REFER:
            raise ConflictError("This patient is not referred.")
        if status and not case.day <= day <= today():
            raise RefusalError("The date must lie between the visit and today.")
        case.referral, case.referral_on = status, day if status else None
        case.referral_note = checked_note(note)
        advance(session, case, Step.FOLLOW_UP, programme.rules)
        record(session, actor, f"recorded the referral as {status or 'open'}", case.id)


def refer_unfinished(programme: Programme) -> None:
    """Queue the visits that ended without a result, and the retakes that never came."""
    config = programme.config
    late = or_(
        Case.signed_at.is_(None) & (Case.created_at < now() - timedelta(hours=config.visit_hours)),
        Case.signed_at < now() - timedelta(days=config.retake_days),
        Case.signed_at.is_not(None) & (Case.due < today()),
    )
    query = select(Case).where(Case.state.in_((State.SCREENING, State.UNFINISHED)), late).limit(1)
    while True:
        with programme.database.write() as session:
            if not (case := session.scalar(query)):
                return
            case.lapsed = True
            advance(session, case, Step.LAPSE, programme.rules)
            record(session, SERVICE, "sent to a specialist", case.id)
