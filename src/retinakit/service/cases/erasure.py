"""Erase a patient."""

from sqlalchemy import delete, select

from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.access.sites import site_named
from retinakit.service.errors import ConflictError, NotFoundError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Patient, Photograph
from retinakit.service.storage.vault import disk_faults_named
from retinakit.service.text import checked


def erase_patient(programme: Programme, actor: Actor, site: str, patient: str) -> int:
    """Remove every case, photograph and reading for good; returns the number of cases."""
    identifier = checked(patient, "patient id")
    with disk_faults_named():
        with programme.database.write() as session:
            site_id = site_named(session, site).id
            query = select(Patient.id).filter_by(site_id=site_id, identifier=identifier)
            if not (patient_id := session.scalar(query)):
                raise NotFoundError(f"{site} has no patient with that id.")
            cases = session.scalars(select(Case.id).filter_by(patient_id=patient_id)).all()
            files = session.scalars(
                select(Photograph.id).where(Photograph.case_id.in_(cases))
            ).all()
            programme.vault.unsettle(files)
            session.execute(delete(Patient).filter_by(id=patient_id))
            for case_id in cases:
                record(session, actor, "erased", case_id)
        programme.vault.settle(files)
    if not programme.database.forget_deleted():
        raise ConflictError(
            "The patient is erased, but a backup or another program is reading the database, so "
            "traces remain in its files. Once that has ended, restart the service to clear them."
        )
    return len(cases)
