"""A case as a FHIR R4 DiagnosticReport."""

from datetime import datetime
from typing import Any
from uuid import UUID

from retinakit.clinical.diabetic import Diabetic, DrLevel, worst_of
from retinakit.service.cases.grades import (
    UNGRADABLE,
    open_codes,
    open_readings,
    reader_grade,
)
from retinakit.service.reporting.summary import code_name, report_status, summarise
from retinakit.service.storage.schema import Case, Photograph
from retinakit.service.wording import ServiceWording

Json = dict[str, Any]

_SNOMED = "http://snomed.info/sct"
_OPHTHALMOLOGY = {"system": _SNOMED, "code": "394594003", "display": "Ophthalmology"}
_EYE = {"system": _SNOMED, "code": "244486005"}
_SIDES = {"left": "7771000", "right": "24028007"}
_SUBJECT = {"reference": "#patient"}
_GENDERS = {"F": "female", "M": "male", "O": "other"}
_LOINC = "http://loinc.org"
_DR_SEVERITY = {"left": "71490-7", "right": "71491-5"}
# LOINC's answers keep severe apart from proliferative, which our top level does not.
_DR_ANSWERS = {DrLevel.NONE: "LA18643-9", DrLevel.MILD: "LA18644-7", DrLevel.MODERATE: "LA18645-4"}


def diagnostic_report(case: Case, words: ServiceWording, pdf_url: str) -> Json:
    """Build the report. It contains its patient, eyes and observations."""
    summary, status = summarise(case, words), report_status(case)
    observations = [
        observation
        for photograph in case.photographs
        for observation in _observations(case, photograph, words)
    ]
    eyes = sorted({photograph.eye for photograph in case.photographs if photograph.eye})
    observations += filter(None, (_retinopathy(case, eye, words) for eye in eyes))
    patient: Json = {
        "resourceType": "Patient",
        "id": "patient",
        "identifier": [
            {
                "system": UUID(case.site_id).urn,
                "value": case.patient.identifier,
                "assigner": {"display": case.site.name},
            }
        ],
        "name": [{"text": case.patient_name}] if case.patient_name else None,
        "birthDate": case.patient.birth_date and case.patient.birth_date.isoformat(),
        "gender": _GENDERS.get(case.patient.sex),
    }
    sentences = [f"{summary.headline}.", summary.standing, summary.action, summary.deadline]
    reader = case.readings[-1].reader if case.signed_at else None
    return _filled(
        resourceType="DiagnosticReport",
        id=case.id,
        identifier=[{"system": "urn:ietf:rfc:3986", "value": UUID(case.id).urn}],
        meta={"versionId": str(case.version)},
        contained=[_filled(**patient), *map(_eye, eyes), *observations],
        status=status,
        category=[{"coding": [_OPHTHALMOLOGY]}],
        code={"text": words.page["title"]},
        subject=_SUBJECT,
        effectiveDateTime=_taken(case, case.photographs),
        issued=_instant(case.updated_at),
        performer=[{"display": case.site.name}],
        resultsInterpreter=[{"display": reader.full_name}] if reader else None,
        result=[{"reference": f"#{observation['id']}"} for observation in observations],
        conclusion="\n".join(filter(None, [*sentences, summary.specialist_note])),
        conclusionCode=[
            _concept("outcome", case.outcome, summary.headline),
            *(
                [_concept("urgency", case.urgency, words.urgencies[case.urgency])]
                if case.urgency
                else []
            ),
            *(_concept("condition", code, words.conditions[code]) for code in case.findings),
        ],
        presentedForm=[{"contentType": "application/pdf", "url": pdf_url}],
    )


def _observations(case: Case, photograph: Photograph, words: ServiceWording) -> list[Json]:
    """One for each finding; one without a value for a photograph that was not graded."""
    codes = [code for code in open_codes(case, photograph) if code != UNGRADABLE]
    return [
        _observation(
            case,
            [photograph],
            words,
            code,
            id=f"{photograph.id}-{number}",
            code={"text": "Finding on a fundus photograph"},
            valueCodeableConcept=code and _concept("condition", code, code_name(code, words)),
            dataAbsentReason=None if code else {"text": "The photograph was not graded"},
        )
        for number, code in enumerate(codes or [""])
    ]


def _retinopathy(case: Case, eye: str, words: ServiceWording) -> Json | None:
    """The worst level among an eye's graded photographs, if it can be told."""
    own = [
        p
        for p in case.photographs
        if p.eye == eye and open_codes(case, p) not in ([], [UNGRADABLE])
    ]
    if not (level := worst_of(_diabetic(case, photograph) for photograph in own).level):
        return None
    value = _concept("dr-level", level, words.dr_levels[level])
    if level in _DR_ANSWERS:
        value["coding"].insert(0, {"system": _LOINC, "code": _DR_ANSWERS[level]})
    name = f"{eye.capitalize()} eye Diabetic retinopathy severity level by Ophthalmoscopy"
    code = {"coding": [{"system": _LOINC, "code": _DR_SEVERITY[eye], "display": name}]}
    return _observation(
        case, own, words, "", id=f"{eye}-retinopathy", code=code, valueCodeableConcept=value
    )


def _diabetic(case: Case, photograph: Photograph) -> Diabetic:
    if photograph.result and not any(photograph.id in x.marks for x in open_readings(case)):
        level = photograph.result["row"]["dr_level"]
        return Diabetic(level and DrLevel(level))
    return reader_grade(open_codes(case, photograph))[1]


def _observation(
    case: Case,
    photographs: list[Photograph],
    words: ServiceWording,
    finding: str,
    /,
    **elements: object,
) -> Json:
    """A specialist who marked the finding is its performer. Otherwise the model is its device."""
    eye, result = photographs[0].eye, photographs[0].result
    readers = {
        reading.reader.full_name
        for reading in open_readings(case)
        for photograph in photographs
        if (marks := reading.marks.get(photograph.id)) and (not finding or finding in marks)
    }
    return _filled(
        resourceType="Observation",
        status=report_status(case),
        subject=_SUBJECT,
        focus=[{"reference": f"#{eye}-eye"}] if eye else None,
        bodySite={"text": words.eyes[eye]} if eye else None,
        effectiveDateTime=_taken(case, photographs),
        performer=[{"type": "Practitioner", "display": name} for name in sorted(readers)],
        device={"display": f"{result['model_name']} ({result['model']})"}
        if result and not readers
        else None,
        **elements,
    )


def _taken(case: Case, photographs: list[Photograph]) -> str:
    """When the camera says, or else the visit's stated day, or else when the case arrived."""
    if moment := min(
        filter(None, (photograph.taken_at for photograph in photographs)), default=None
    ):
        return _instant(moment)
    return case.stated_day.isoformat() if case.stated_day else _instant(case.created_at)


def _instant(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _eye(side: str) -> Json:
    return {
        "resourceType": "BodyStructure",
        "id": f"{side}-eye",
        "location": {"coding": [_EYE]},
        "locationQualifier": [{"coding": [{"system": _SNOMED, "code": _SIDES[side]}]}],
        "patient": _SUBJECT,
    }


def _concept(system: str, code: str, text: str) -> Json:
    return {"coding": [{"system": f"urn:retinakit:{system}", "code": code}], "text": text}


def _filled(**elements: object) -> Json:
    """FHIR forbids empty elements."""
    return {name: value for name, value in elements.items() if value}
