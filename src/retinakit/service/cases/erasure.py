"""Erase a patient."""

from collections.abc import Sequence

from sqlalchemy import delete, update
from sqlalchemy.orm import Session

from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.access.sites import site_named
from retinakit.service.cases.lifecycle import cases_of, mark_copies
from retinakit.service.errors import ConflictError, NotFoundError
from retinakit.service.programme import Programme
from retinakit.service.register.patients import find_patient
from retinakit.service.storage.schema import Case, Event, Login, Patient, WatchedFile
from retinakit.service.storage.vault import disk_faults_named
from retinakit.service.text import checked


def preview_erasure(
    programme: Programme, actor: Actor, site: str, identifier: str
) -> tuple[Patient, Sequence[Case]]:
    """Return the patient and the cases that `erase_patient` would destroy."""
    with programme.database.write() as session:
        patient = _found(session, site, identifier)
        record(session, actor, "previewed an erasure", patient.id)
        return patient, cases_of(session, patient)


def erase_patient(programme: Programme, actor: Actor, site: str, identifier: str) -> int:
    """Remove a patient with every case, photograph and reading. Return the number of cases."""
    with disk_faults_named():
        with programme.database.write() as session:
            cases = cases_of(session, patient := _found(session, site, identifier))
            photographs = [photograph for case in cases for photograph in case.all_photographs]
            files = [photograph.id for photograph in photographs]
            programme.vault.unsettle(files)
            _forget_mentions(session, patient, [patient.id, *(case.id for case in cases)])
            session.execute(delete(Patient).filter_by(id=patient.id))
            for subject in [case.id for case in cases] or [patient.id]:
                record(session, actor, "erased", subject)
            mark_copies(
                session, {photograph.picture for photograph in photographs}, programme.rules
            )
        programme.vault.settle(files)
    if not programme.database.forget_deleted():
        raise ConflictError(
            "The patient is erased, but a backup or another program is reading the database, so "
            "traces remain in its files. Once that has ended, restart the service to clear them."
        )
    return len(cases)


def _found(session: Session, site: str, identifier: str) -> Patient:
    identifier = checked(identifier, "The patient id is missing.")
    if not (patient := find_patient(session, site_named(session, site).id, identifier)):
        raise NotFoundError(f"{site} has no patient with that id.")
    return patient


def _forget_mentions(session: Session, patient: Patient, subjects: Sequence[str]) -> None:
    """Empty the free text that may name the patient outside their own rows."""
    mentioned = Event.change.contains(patient.identifier, autoescape=True)
    session.execute(update(Event).where(mentioned).values(change=""))
    session.execute(update(Event).where(Event.subject.in_(subjects)).values(reason="", change=""))
    session.execute(update(Login).values(searches=None))
    named = WatchedFile.name.contains(patient.identifier, autoescape=True)
    session.execute(update(WatchedFile).where(named).values(name="", fault=""))
