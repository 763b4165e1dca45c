"""A case as a FHIR R4 DiagnosticReport."""

from typing import Any

from retinakit.reports.screening.wording import Wording
from retinakit.service.cases.grades import UNGRADABLE, model_grade
from retinakit.service.reporting.summary import code_name, report_status, summarise
from retinakit.service.storage.schema import Case, Photograph

Json = dict[str, Any]

_SNOMED = "http://snomed.info/sct"
_OPHTHALMOLOGY = {"system": _SNOMED, "code": "394594003", "display": "Ophthalmology"}
_EYE = {"system": _SNOMED, "code": "244486005"}
_SIDES = {"left": "7771000", "right": "24028007"}
_SUBJECT = {"reference": "#patient"}


def diagnostic_report(case: Case, words: Wording, pdf_url: str) -> Json:
    """Self-contained: the patient, the eyes and the observations are contained resources."""
    summary, status = summarise(case, words), report_status(case)
    observations = [
        observation
        for photograph in case.photographs
        for observation in _observations(case, photograph, words)
    ]
    patient: Json = {
        "resourceType": "Patient",
        "id": "patient",
        "identifier": [{"value": case.patient.identifier, "assigner": {"display": case.site.name}}],
        "name": [{"text": case.name}] if case.name else None,
    }
    eyes = sorted({photograph.eye for photograph in case.photographs if photograph.eye})
    sentences = [f"{summary.headline}.", summary.standing, summary.action, summary.deadline]
    reader = case.readings[-1].reader if case.signed_at else None
    return _filled(
        resourceType="DiagnosticReport",
        id=case.id,
        meta={"versionId": str(case.version)},
        contained=[_filled(**patient), *map(_eye, eyes), *observations],
        status=status,
        category=[{"coding": [_OPHTHALMOLOGY]}],
        code={"text": words.page["title"]},
        subject=_SUBJECT,
        effectiveDateTime=f"{case.created_at:%Y-%m-%dT%H:%M:%SZ}",
        issued=f"{case.updated_at:%Y-%m-%dT%H:%M:%SZ}",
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


def _observations(case: Case, photograph: Photograph, words: Wording) -> list[Json]:
    """One for each finding; one without a value for a photograph that was not graded."""
    result, grade = photograph.result, model_grade(photograph)
    if case.signed_at:
        codes = [code for code in case.readings[-1].marks[photograph.id] if code != UNGRADABLE]
    else:
        codes = [finding.id for finding in grade.findings] if grade else []
    values = [_concept("condition", code, code_name(code, words)) for code in codes]
    return [
        _filled(
            resourceType="Observation",
            id=f"{photograph.id}-{number}",
            status=report_status(case),
            code={"text": "Finding on a fundus photograph"},
            subject=_SUBJECT,
            focus=[{"reference": f"#{photograph.eye}-eye"}] if photograph.eye else None,
            bodySite={"text": words.eyes[photograph.eye]} if photograph.eye else None,
            valueCodeableConcept=value,
            dataAbsentReason=None if value else {"text": "The photograph was not graded"},
            device={"display": f"{result['model_name']} ({result['model']})"} if result else None,
        )
        for number, value in enumerate(values or [{}])
    ]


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
