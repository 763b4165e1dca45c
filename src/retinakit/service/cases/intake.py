"""Take photographs in: store them for good, find their case, and screen them."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from retinakit.clinical.missing import known_id
from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.assessment import reassess
from retinakit.service.cases.lookup import find_case
from retinakit.service.cases.screening import SCREENING_TIME, screen_photographs
from retinakit.service.cases.uploads import Upload, parse_eye
from retinakit.service.config import Config
from retinakit.service.errors import ConflictError, TooLargeError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Patient, Photograph, Site, new_id, now
from retinakit.service.text import checked, checked_note, tidied

_SPLIT_SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}


@dataclass(frozen=True)
class Receipt:
    case: Case
    repeats: int
    """Files that this patient had already, and that were not added again."""


def receive(
    programme: Programme,
    actor: Actor,
    uploads: Sequence[Upload],
    *,
    patient: str,
    name: str = "",
    visit: str = "",
    only_eye: str = "",
    note: str = "",
) -> Receipt:
    """Photographs join the patient's case of the same visit, or start one."""
    identifier = checked(patient, "patient id")
    if not known_id(identifier):
        raise RetinakitError(f"{identifier!r} is no patient id. Give each patient their own.")
    dates = {upload.tags.visit for upload in uploads} - {""}
    if len(dates) > 1:
        raise RetinakitError("These DICOM files are from different days. Send each visit alone.")
    draft = Case(
        name=checked(name, "patient's name", required=False),
        visit=known_id(checked(visit, "visit", required=False)) or tidied("".join(dates)),
        only_eye=parse_eye(only_eye),
        note=checked_note(note),
        sampled=random.random() < programme.config.review_share,
        photographs=[],
        readings=[],
    )

    def case_for(session: Session) -> Case:
        person = _patient(session, session.get_one(Site, actor.site_id), identifier)
        known = _cases_by_checksum(session, person.id)
        if all(upload.sha256 in known for upload in uploads):
            return session.get_one(Case, known[uploads[0].sha256])
        return _case_of_visit(session, person, draft, programme.config)

    return _take_in(programme, actor, uploads, case_for)


def receive_retake(
    programme: Programme, actor: Actor, uploads: Sequence[Upload], case_id: str
) -> Receipt:
    def case_for(session: Session) -> Case:
        case, days = find_case(session, actor, case_id), programme.config.retake_days
        if now() - case.created_at > timedelta(days=days):
            raise ConflictError(f"This visit was over {days:g} days ago. Start a new case.")
        return case

    return _take_in(programme, actor, uploads, case_for)


def _take_in(
    programme: Programme,
    actor: Actor,
    uploads: Sequence[Upload],
    case_for: Callable[[Session], Case],
) -> Receipt:
    if not uploads:
        raise RetinakitError("Add at least one photograph.")
    arrivals = {new_id(): upload for upload in uploads}
    contents = {photograph_id: upload.content for photograph_id, upload in arrivals.items()}
    with programme.vault.storing(contents), programme.database.write() as session:
        case = case_for(session)
        # A file from an earlier visit must not clear an eye today.
        known = _cases_by_checksum(session, case.patient_id)
        fresh = {key: upload for key, upload in arrivals.items() if upload.sha256 not in known}
        if fresh:
            _attach(case, fresh, programme.config)
        record(session, actor, "uploaded" if fresh else "repeated an upload", case.id)
    case = screen_photographs(programme, case) or case
    return Receipt(case, len(arrivals) - len(fresh))


def _attach(case: Case, uploads: dict[str, Upload], config: Config) -> None:
    first = len(case.photographs)
    if first + len(uploads) > config.max_photographs:
        raise TooLargeError(f"A case holds at most {config.max_photographs} photographs.")
    for position, (photograph_id, upload) in enumerate(uploads.items(), start=first):
        if tidied(upload.tags.patient) not in ("", case.patient.identifier):
            raise ConflictError(
                f"The DICOM tags of {upload.name} name patient {upload.tags.patient!r}, "
                f"not {case.patient.identifier!r}. Nothing was stored."
            )
        case.photographs.append(
            Photograph(
                id=photograph_id,
                position=position,
                upload=first,
                name=upload.name,
                sha256=upload.sha256,
                eye=upload.eye or upload.tags.eye,
                field=tidied(upload.tags.field),
                dicom=upload.dicom,
                screen_at=now() + SCREENING_TIME,
                screen_attempts=0,
            )
        )
    reassess(case, config)


def _patient(session: Session, site: Site, identifier: str) -> Patient:
    person = session.scalar(select(Patient).filter_by(site_id=site.id, identifier=identifier))
    if person is None:
        (split,) = random.choices(list(_SPLIT_SHARES), list(_SPLIT_SHARES.values()))
        session.add(person := Patient(site_id=site.id, identifier=identifier, split=split))
        session.flush()
    return person


def _cases_by_checksum(session: Session, patient_id: str) -> dict[str, str]:
    query = select(Photograph.sha256, Case.id).join(Case).where(Case.patient_id == patient_id)
    return dict(session.execute(query).all())


def _case_of_visit(session: Session, person: Patient, draft: Case, config: Config) -> Case:
    query = select(Case).filter_by(patient_id=person.id, visit=draft.visit)
    if not draft.visit:
        query = query.where(Case.created_at > now() - timedelta(hours=config.visit_hours))
    for case in session.scalars(query.order_by(Case.created_at.desc())):
        # Another name under the same id may be a typing slip: two people must never be pooled.
        if not (case.name and draft.name) or _name_parts(case.name) == _name_parts(draft.name):
            case.name = case.name or draft.name
            case.only_eye = case.only_eye or draft.only_eye
            add_note(case, draft.note)
            return case
    draft.patient, draft.site = person, session.get_one(Site, person.site_id)
    session.add(draft)
    session.flush()
    return draft


def add_note(case: Case, note: str) -> None:
    if note not in case.note:
        case.note = f"{case.note}\n{note}".strip()


def _name_parts(name: str) -> set[str]:
    return set(re.findall(r"\w+", name.casefold()))
