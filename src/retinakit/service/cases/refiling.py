"""Mend whose case or photograph it is."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy.orm import Session

from retinakit.service.access.audit import record
from retinakit.service.cases.assessment import hold
from retinakit.service.cases.clinic import add_concerns
from retinakit.service.cases.corrections import Correction, Mending, mending
from retinakit.service.cases.grades import same_name
from retinakit.service.cases.lifecycle import advance, cases_of, update_patient
from retinakit.service.cases.states import Step
from retinakit.service.errors import ConflictError
from retinakit.service.intake.joining import chosen_case, new_case
from retinakit.service.register.patients import add_patient, checked_id, find_patient
from retinakit.service.storage.schema import Case, Patient, Photograph, today
from retinakit.service.text import checked, checked_note, phrase


def correct_patient(correction: Correction, identifier: str, name: str, answer: str = "") -> str:
    """Correct a case's id or name, and return the id of the case that then has its photographs.

    If the id is another patient's, it asks before joining them.
    """
    identifier, name = checked_id(identifier), checked(name)
    with mending(correction, phrase("corrected the id or name")) as work:
        session, case, old = work.session, work.case, work.case.patient
        work.change = f"{old.identifier} {case.patient_name} → {identifier} {name}"
        if find_patient(session, case.site_id, identifier) is old:
            old.identifier = identifier  # it may differ in letter case
            if same_name(old.name, case.name):
                old.name = name
            case.name, case.contradicts_register = name, False
            return case.id
        patient, joined = _destination(correction, work, identifier, name, answer)
        # The form shows the old name, which a person who changed only the id did not choose.
        case.name = (patient.name or name) if name == old.name else name
        case.patient, case.contradicts_register = patient, False
        for photograph in case.all_photographs:
            photograph.dicom = None  # the PACS files them under the old id
        if joined:
            _merge(correction, work, joined)
        record(session, correction.actor, "moved a case to another patient", old.id)
        _leave(session, old, correction)
    return (joined or case).id


def confirm_patient(correction: Correction) -> None:
    """Record that every photograph is this patient's, whatever their tags or the register say."""
    with mending(correction, phrase("confirmed whose photographs these are")) as work:
        work.case.contradicts_register, work.case.patient_confirmed = False, True
        for photograph in work.case.photographs:
            photograph.person = None


def move_photograph(
    correction: Correction, photograph_id: str, identifier: str, answer: str = ""
) -> None:
    """File a photograph under another patient, or another visit."""
    identifier = checked_id(identifier)
    with mending(correction, phrase("moved a photograph")) as work:
        case, photograph = work.case, work.photograph(photograph_id)
        if photograph.removed:
            raise ConflictError("Put this photograph back before moving it.")
        work.change += f" → {identifier}"
        patient, target = _destination(correction, work, identifier, "", answer)
        if target is None:
            target = new_case(work.session, patient, correction.programme.config)
            target.created_at, target.visit = case.created_at, case.visit
            target.stated_day = case.stated_day
        hold(target, work.urgency_of(photograph) if case.readings else None)
        work.lose(photograph)
        _transfer(correction, work, [photograph], target)


def _destination(
    correction: Correction, work: Mending, identifier: str, name: str, answer: str
) -> tuple[Patient, Case | None]:
    session, case, programme = work.session, work.case, correction.programme
    if (patient := find_patient(session, case.site_id, identifier)) is None:
        patient = add_patient(session, case.site, identifier, name)
        patient.split = case.patient.split  # an export may have used these photographs already
        return patient, None
    window = timedelta(days=programme.config.retake_days)
    near = [
        other
        for other in cases_of(session, patient)
        if other is not case and not other.withdrawn_on and abs(other.day - case.day) <= window
    ]
    return patient, chosen_case(programme.words, patient, near, answer)


def _merge(correction: Correction, work: Mending, target: Case) -> None:
    """Move everything to `target`, open referral included, and withdraw the emptied case."""
    case = work.case
    hold(target, case.held_urgency, case.held_due)
    add_concerns(target, symptoms=case.symptoms, note=case.note)
    _transfer(correction, work, case.photographs, target)
    case.withdrawn_on, work.step = today(), Step.WITHDRAW
    case.held_urgency = case.held_due = None


def _transfer(
    correction: Correction, work: Mending, photographs: Sequence[Photograph], target: Case
) -> None:
    first = max((photograph.position + 1 for photograph in target.all_photographs), default=0)
    for position, photograph in enumerate(photographs, start=first):
        work.case.all_photographs.remove(photograph)
        target.all_photographs.append(photograph)
        photograph.position, photograph.upload, photograph.dicom = position, first, None
    advance(work.session, target, Step.CORRECT, correction.programme.rules)
    names = ", ".join(photograph.name for photograph in photographs)
    action = phrase("moved photographs to this case")
    record(
        work.session,
        correction.actor,
        action,
        target.id,
        reason=checked_note(correction.reason),
        change=names,
    )


def _leave(session: Session, patient: Patient, correction: Correction) -> None:
    """A patient who existed only through a mistyped id is deleted."""
    if patient.registered or cases_of(session, patient):
        update_patient(session, patient, correction.programme.rules)
    else:
        session.delete(patient)
