"""Take a case through a step, and bring its patient and their other cases up to date."""

from collections.abc import Collection, Sequence
from datetime import date, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from retinakit.clinical.dates import day_in
from retinakit.clinical.matching import id_key, words_of
from retinakit.clinical.triage import Outcome
from retinakit.service.cases.assessment import Reason, Rules, assess, derive_migrated
from retinakit.service.cases.grades import PENDING, same_name
from retinakit.service.cases.states import OPEN, TRANSITIONS, State, Step, require
from retinakit.service.storage.schema import Case, Patient, Photograph, now, today
from retinakit.service.text import searchable


def advance(session: Session, case: Case, step: Step, rules: Rules) -> None:
    """Call this after changing a case. A step that its state forbids ends the transaction."""
    require(case, step)
    session.flush()  # gives new rows their defaults
    cases = cases_of(session, case.patient)
    _reassess(case, cases, rules)
    assert case.state in TRANSITIONS[step].targets, (step, case.state)
    update_patient(session, case.patient, rules, cases)
    _mark_near_matches(session, case, rules)


def cases_of(session: Session, patient: Patient) -> Sequence[Case]:
    """List a patient's cases, earliest visit first."""
    return sorted(session.scalars(select(Case).filter_by(patient_id=patient.id)), key=_when)


def stated_day(visit: str) -> date | None:
    """Return the date that a visit's label gives, unless it is still to come."""
    return day if (day := day_in(visit)) and day <= today() else None


def update_patient(
    session: Session, patient: Patient, rules: Rules, cases: Sequence[Case] | None = None
) -> None:
    """Close or reopen the visits that a later one replaces, and work out the patient's recall."""
    cases = cases_of(session, patient) if cases is None else cases
    for case in cases:
        merely_unfinished = case.state == State.UNFINISHED or case.queue_reason == Reason.UNFINISHED
        if merely_unfinished if _replaced(case, cases) else case.state == State.REPLACED:
            _reassess(case, cases, rules)
    _index(patient, cases, rules)


def mark_copies(session: Session, pictures: Collection[str], rules: Rules) -> None:
    """Flag the photographs of these pictures that are also filed elsewhere, and reassess them."""
    counted = Case.withdrawn_on.is_(None) & ~Photograph.removed
    query = select(Photograph, Case).join(Case).where(Photograph.picture.in_(pictures), counted)
    filed = session.execute(query).all()
    changed = {}
    for photograph, case in filed:
        shared = any(
            other.patient_id != case.patient_id or other.created_at < case.created_at
            for copy, other in filed
            if copy.picture == photograph.picture
        )
        if shared != photograph.shared:
            photograph.shared, changed[case.id] = shared, case
            case.corrected |= shared and bool(case.signed_at) and case.outcome == Outcome.CLEARED
    for case in changed.values():
        advance(session, case, Step.SCREEN, rules)


def assess_migrated(session: Session, rules: Rules) -> None:
    """Fill in what a migration left empty. Only cases in the queue are judged afresh."""
    unfilled = select(Case.patient_id).where(Case.state == "").distinct()
    for patient_id in session.scalars(unfilled).all():
        cases = cases_of(session, patient := session.get_one(Patient, patient_id))
        for case in cases:
            patient.name = patient.name or case.name
            for photograph in case.photographs:
                photograph.instance = (photograph.dicom or {}).get("SOPInstanceUID", "")
            case.stated_day = stated_day(case.visit)
            derive_migrated(case, rules)
        update_patient(session, patient, rules, cases)


def _mark_near_matches(session: Session, case: Case, rules: Rules) -> None:
    """Hold back the cases of that day whose ids nearly match a referred one, as 007 does 7."""
    similar = (Patient.site_id == case.site_id) & (Patient.near_key == case.patient.near_key)
    query = select(Case).join(Patient).where(similar, Case.patient_id != case.patient_id)
    group = [case, *(other for other in session.scalars(query) if other.day == case.day)]
    referred = {x.patient_id for x in group if x.outcome == x.model_outcome == Outcome.REFER}
    for each in group:
        nearby = bool(referred - {each.patient_id}) and each.patient_id not in referred
        if nearby != each.disease_nearby and not each.signed_at:
            each.disease_nearby = nearby
            _reassess(each, cases := cases_of(session, each.patient), rules)
            update_patient(session, each.patient, rules, cases)


def _reassess(case: Case, cases: Sequence[Case], rules: Rules) -> None:
    assess(case, rules, replaced=_replaced(case, cases))
    case.version += 1
    case.updated_at = now()
    case.deliver_at, case.delivery_attempts = None, 0
    if any(photograph.dicom for photograph in case.all_photographs):
        # The wait lets the other eye arrive, so that a PACS gets one report and not one an image.
        case.deliver_at = now() + timedelta(seconds=rules.config.delivery_seconds)


def _when(case: Case) -> tuple[date, float]:
    return case.day, case.created_at.timestamp()


def _replaced(case: Case, cases: Sequence[Case]) -> bool:
    return any(
        _when(later) > _when(case)
        and later.outcome != PENDING
        and not (later.withdrawn_on or later.eyes_wanted or later.holds)
        and same_name(case.name, later.name)
        for later in cases
    )


def _index(patient: Patient, cases: Sequence[Case], rules: Rules) -> None:
    names = dict.fromkeys([patient.identifier, patient.name, *(case.name for case in cases)])
    patient.key, patient.search = id_key(patient.identifier), searchable("\n".join(names))
    patient.near_key = "".join(words_of(patient.identifier))
    patient.first_due = patient.first_due or today()
    recall: date | None = patient.first_due
    for case in cases:
        if case.state == State.CLEARED:
            recall = case.due
        elif case.state == State.CLOSED and case.referral_on:
            recall = rules.words.advice(Outcome.CLEARED, None).due(case.referral_on)
        elif case.withdrawn_on and case.held_urgency:  # a referral that nobody has settled
            recall = min(filter(None, (recall, case.withdrawn_on)))
    patient.recall_on = None if any(case.state in OPEN for case in cases) else recall
