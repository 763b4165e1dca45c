"""A site's patients: finding them, adding them, and keeping their details and appointments."""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date

from sqlalchemy import select
from sqlalchemy.orm import Session

from retinakit.clinical.matching import id_key
from retinakit.clinical.missing import is_rounded, known_id
from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.grades import same_name
from retinakit.service.cases.lifecycle import advance, cases_of, update_patient
from retinakit.service.cases.states import Step
from retinakit.service.errors import ConflictError, NotFoundError, RefusalError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Patient, Site, new_id, today
from retinakit.service.text import checked, checked_reason, phrase, tidied

SEXES = {"": "", "F": phrase("Female"), "M": phrase("Male"), "O": phrase("Other")}

_SPLIT_SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}


@dataclass(frozen=True)
class Details:
    """What the register holds about a person."""

    identifier: str
    name: str = ""
    birth_date: date | None = None
    sex: str = ""
    contact: str = ""
    doctor: str = ""

    def checked(self) -> "Details":
        """Return these details fit to store, or refuse them."""
        if self.sex not in SEXES:
            raise RefusalError("The sex must be F, M, O or empty.")
        if self.birth_date and not date(1880, 1, 1) < self.birth_date <= today():
            raise RefusalError("{day} cannot be a birth date.", day=self.birth_date)
        name, contact, doctor = map(checked, (self.name, self.contact, self.doctor))
        return Details(
            checked_id(self.identifier), name, self.birth_date, self.sex, contact, doctor
        )


def checked_id(text: str) -> str:
    """Return a patient id, or refuse one that different people could share."""
    identifier = checked(text, phrase("The patient id is missing."))
    if not known_id(identifier):
        raise RefusalError(
            "{id} is no patient id. Give each patient their own.", id=repr(identifier)
        )
    if is_rounded(identifier):
        raise RefusalError(
            "A spreadsheet has rounded the id {id}. Keep ids as text.", id=identifier
        )
    return identifier


def find_patients(
    session: Session, site_id: str, identifiers: Sequence[str]
) -> list[Patient | None]:
    """Look up ids in any letter case. Older data may hold two spellings: the exact one wins."""
    query = select(Patient).where(
        Patient.site_id == site_id, Patient.key.in_(list(map(id_key, identifiers)))
    )
    found = session.scalars(query.order_by(Patient.id)).all()
    exact, folded = {x.identifier: x for x in found}, {x.key: x for x in found}
    return [exact.get(identifier) or folded.get(id_key(identifier)) for identifier in identifiers]


def find_patient(session: Session, site_id: str, identifier: str) -> Patient | None:
    """Look up one id, as `find_patients` does."""
    return find_patients(session, site_id, [identifier])[0]


def add_patient(session: Session, site: Site, identifier: str, name: str = "") -> Patient:
    """Add a patient, who is due at once."""
    (split,) = random.choices(list(_SPLIT_SHARES), list(_SPLIT_SHARES.values()))
    patient = Patient(id=new_id(), site=site, identifier=identifier, name=name, split=split)
    patient.key, patient.first_due = id_key(identifier), today()
    session.add(patient)
    return patient


def open_patient(
    programme: Programme, actor: Actor, patient_id: str
) -> tuple[Patient, Sequence[Case]]:
    """Load a patient and their cases, newest first, and record who saw them."""
    with programme.database.write() as session:
        patient = _visible(session, actor, patient_id)
        record(session, actor, "viewed patient", patient.id)
        return patient, cases_of(session, patient)[::-1]


def record_letters(programme: Programme, actor: Actor, patients: Sequence[Patient]) -> None:
    """Record that each of these patients has had a letter printed."""
    with programme.database.write() as session:
        for patient in patients:
            record(session, actor, "downloaded a recall letter", patient.id)


def register_patient(programme: Programme, actor: Actor, details: Details) -> str:
    """Add a patient to the operator's site, and return the patient's random id."""
    details = details.checked()
    with programme.database.write() as session:
        site = session.get_one(Site, actor.site_id)
        _refuse_taken(session, site.id, details.identifier, None)
        patient = add_patient(session, site, details.identifier)
        _store(session, patient, details, programme)
        record(session, actor, "registered patient", patient.id)
    return patient.id


def correct_details(
    programme: Programme, actor: Actor, patient_id: str, details: Details, reason: str
) -> None:
    """Change a patient's details. A new id or name reaches all of their cases."""
    details, reason = details.checked(), checked_reason(reason)
    with programme.database.write() as session:
        patient = _visible(session, actor, patient_id)
        _refuse_taken(session, patient.site_id, details.identifier, patient)
        changes = [
            f"{getattr(patient, name) or '-'} → {value or '-'}"
            for name, value in asdict(details).items()
            if value != getattr(patient, name)
        ]
        old_name, renamed = (
            patient.name,
            (patient.identifier, patient.name) != (details.identifier, details.name),
        )
        _store(session, patient, details, programme)
        for case in cases_of(session, patient) if renamed else ():
            if same_name(case.name, old_name) or same_name(case.name, details.name):
                case.name = details.name
            advance(session, case, Step.SCREEN, programme.rules)
        action = phrase("corrected the patient's details")
        record(session, actor, action, patient.id, reason=reason, change="; ".join(changes))


def book(programme: Programme, actor: Actor, patient_id: str, day: date | None) -> None:
    """Set or cancel an appointment. One that passes without a visit counts as missed."""
    with programme.database.write() as session:
        patient = _visible(session, actor, patient_id)
        patient.appointment = day
        record(session, actor, "booked a visit" if day else "cancelled a visit", patient.id)


def set_left(
    programme: Programme, actor: Actor, patient_id: str, reason: str, *, left: bool
) -> None:
    """Stop recalling a patient who has moved, died or declined, or start again."""
    reason = checked_reason(reason)
    with programme.database.write() as session:
        patient = _visible(session, actor, patient_id)
        patient.left_because, patient.appointment = reason if left else "", None
        action = phrase("recorded that the patient has left") if left else phrase("resumed recalls")
        record(session, actor, action, patient.id, reason=reason)


def _visible(session: Session, actor: Actor, patient_id: str) -> Patient:
    patient = session.get(Patient, tidied(patient_id))
    if patient is None or actor.site_id not in (None, patient.site_id):
        raise NotFoundError("There is no such patient.")
    return patient


def _refuse_taken(session: Session, site_id: str, identifier: str, own: Patient | None) -> None:
    if (holder := find_patient(session, site_id, identifier)) not in (None, own) and holder:
        raise ConflictError(
            "The id {id} is already in the register: {name}",
            id=holder.identifier,
            name=holder.name or "-",
        )


def _store(session: Session, patient: Patient, details: Details, programme: Programme) -> None:
    for name, value in asdict(details).items():
        setattr(patient, name, value)
    patient.registered = True
    update_patient(session, patient, programme.rules)
