"""Modality Worklist: the patients of the caller's site who are booked or due."""

import re
from collections.abc import Iterator
from datetime import date
from fnmatch import fnmatchcase
from typing import Any

from pydicom import Dataset

from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.dicom.objects import derived_uid
from retinakit.service.programme import Programme
from retinakit.service.register.lists import patient_query
from retinakit.service.storage.schema import Patient, today
from retinakit.service.text import searchable

_STEPS = "ScheduledProcedureStepSequence"
_PROCEDURE = "Retinal screening"


def worklist(programme: Programme, actor: Actor, query: Dataset, caller: str) -> Iterator[Dataset]:
    """Answer a C-FIND. A query for an id or a name also finds a patient who is not due."""
    by_patient = any(str(query.get(key) or "").strip("*^ ") for key in ("PatientID", "PatientName"))
    wanted = patient_query(actor, "all").where(Patient.left_because == "")
    if not by_patient:
        wanted = wanted.where(Patient.appointment.is_not(None) | (Patient.recall_on <= today()))
    with programme.database.write() as session:
        record(session, actor, "read the worklist")
    with programme.database.read() as session:
        patients = session.scalars(wanted).all()
    for patient in sorted(patients, key=lambda patient: patient.appointment != today()):
        if _matches(item := _item(patient, caller), query):
            answer = _answer(item, query)
            answer.SpecificCharacterSet = "ISO_IR 192"
            yield answer


def _item(patient: Patient, caller: str) -> dict[str, Any]:
    day = max(patient.appointment or date.min, today())
    study = derived_uid(f"{patient.id} {day}")
    number = study[-12:]
    step = {
        "Modality": "OP",
        "ScheduledStationAETitle": caller,
        "ScheduledProcedureStepStartDate": f"{day:%Y%m%d}",
        "ScheduledProcedureStepStartTime": "080000",
        "ScheduledProcedureStepID": number,
        "ScheduledProcedureStepDescription": _PROCEDURE,
        "ScheduledProcedureStepStatus": "SCHEDULED",
    }
    return {
        "PatientID": patient.identifier,
        "PatientName": _person_name(patient.name or patient.identifier),
        "PatientBirthDate": f"{patient.birth_date:%Y%m%d}" if patient.birth_date else "",
        "PatientSex": patient.sex,
        "ReferringPhysicianName": _person_name(patient.doctor),
        "StudyInstanceUID": study,
        "AccessionNumber": number,
        "RequestedProcedureID": number,
        "RequestedProcedureDescription": _PROCEDURE,
        _STEPS: step,
    }


def _person_name(name: str) -> str:
    """Only a comma shows which part is the family name, so any other name stays whole."""
    return re.sub(r"\s*,\s*", "^", re.sub(r"[\\=^]", " ", name), count=1)[:64]


def _matches(item: dict[str, Any], query: Dataset) -> bool:
    for element in query:
        value = item.get(element.keyword)
        # The register has no times of day, and any listed camera may take any patient.
        if value is None or element.is_empty or element.VR in ("TM", "AE"):
            continue
        if element.VR == "SQ":
            fits = _matches(value, element.value[0])
        elif element.VR == "DA":
            first, dash, last = str(element.value).partition("-")
            fits = first <= value <= ((last or "9") if dash else first)
        elif element.VR == "PN":  # the register's names have no fixed order of parts
            parts = re.split(r"[\^ ]+", searchable(value))
            asked = re.split(r"[\^ ]+", searchable(str(element.value)))
            fits = all(any(_like(part, word) for part in parts) for word in asked if word)
        else:
            options = element.value if element.VM > 1 else [element.value]
            fits = any(_like(searchable(value), searchable(str(option))) for option in options)
        if not fits:
            return False
    return True


def _like(text: str, wildcard: str) -> bool:
    return fnmatchcase(text, wildcard.replace("[", "[[]"))


def _answer(item: dict[str, Any], query: Dataset) -> Dataset:
    """Fill in the attributes that were asked for. An empty sequence asks for all of its own."""
    answer = Dataset()
    for element in query:
        value = item.get(element.keyword)
        if element.keyword == _STEPS and value:
            every = Dataset()
            for keyword in value:
                setattr(every, keyword, None)
            value = [
                _answer(value, element.value[0] if element.value and element.value[0] else every)
            ]
        answer.add_new(element.tag, element.VR, value or None)
    return answer
