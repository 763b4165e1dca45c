"""What the model and the specialists have said of each photograph, as `triage` takes it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from retinakit.clinical import triage as rule
from retinakit.clinical.conditions import (
    CLASS_COUNT,
    CONDITION_BY_ID,
    CONDITION_IDS,
    Condition,
    most_urgent_first,
)
from retinakit.clinical.diabetic import Diabetic, read_diabetic
from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.clinical.matching import different_people
from retinakit.clinical.probabilities import Probabilities
from retinakit.screening.result import Result
from retinakit.service.config import Config
from retinakit.service.storage.schema import Case, Photograph, Reading

PENDING = "pending"
# What a reader can say beyond the 39 conditions.
OTHER = "other"
UNGRADABLE = "ungradable"
CODES = (*CONDITION_IDS, OTHER, UNGRADABLE)

_NORMAL = "0.0"
_RETINOPATHY = ("0.3", "1.0", "1.1")


def conditions_in(codes: Iterable[str]) -> tuple[Condition, ...]:
    """Return the conditions among a reader's codes, most urgent first."""
    return most_urgent_first(CONDITION_BY_ID[code] for code in codes if code in CONDITION_BY_ID)


def shows_disease(codes: Iterable[str]) -> bool:
    """Tell whether any of the codes is a reason to refer."""
    return OTHER in codes or any(condition.referable for condition in conditions_in(codes))


def rivals(code: str) -> set[str]:
    """Return the codes that cannot be marked on one photograph together with this one."""
    if code in (_NORMAL, UNGRADABLE):
        return set(CODES) - {code}
    return {_NORMAL, UNGRADABLE, *(_RETINOPATHY if code in _RETINOPATHY else ())} - {code}


def gravest(opinions: Iterable[Iterable[str]]) -> list[str]:
    """Join several opinions of one photograph. Where codes are rivals, the graver one stays."""
    said, kept = {code for codes in opinions for code in codes}, list[str]()
    findings = [condition.id for condition in conditions_in(said - {_NORMAL})]
    for code in (*findings, OTHER, UNGRADABLE, _NORMAL):
        if code in said and rivals(code).isdisjoint(kept):
            kept.append(code)
    return kept


def open_readings(case: Case) -> Sequence[Reading]:
    """Return the last signed reading, if any, and every reading since."""
    signed = [number for number, reading in enumerate(case.readings) if reading.signed]
    return case.readings[signed[-1] if signed else 0 :]


def settled_marks(case: Case) -> Mapping[str, list[str]]:
    """Return the last signed marks, which replace the model's for the photographs they cover."""
    return next((reading.marks for reading in open_readings(case) if reading.signed), {})


def open_codes(case: Case, photograph: Photograph) -> list[str]:
    """Return the gravest of the opinions of a photograph that no signature has overruled."""
    opinions = [reading.marks.get(photograph.id, ()) for reading in open_readings(case)]
    if photograph.id not in settled_marks(case) and (grade := model_grade(photograph)):
        if not any(opinions):
            return [finding.id for finding in grade.findings]
        opinions.append([finding.id for finding in grade.findings])
    return gravest(opinions)


def heat_overruled(case: Case, photograph: Photograph) -> bool:
    """Tell whether a signature or a withdrawal has set aside what the heatmap points at."""
    marks, grade = settled_marks(case).get(photograph.id), model_grade(photograph)
    confirmed = {finding.class_index for finding in conditions_in(marks or ()) if finding.referable}
    found = {finding.class_index for finding in grade.findings} if grade else set()
    return bool(case.withdrawn_on) or (marks is not None and confirmed.isdisjoint(found))


def model_result(photograph: Photograph) -> Result | None:
    """Return the stored result, less any doubt about the eye that a person has since answered."""
    if photograph.result is None:
        return None
    result = Result.from_record(photograph.result)
    if photograph.eye_confirmed or photograph.eye != photograph.result["row"]["eye"]:
        notes = [n for n in result.grade.notes if n not in (Note.OTHER_EYE, Note.EYE_CONFLICT)]
        return replace(result, grade=replace(result.grade, notes=tuple(notes)))
    return result


def model_grade(photograph: Photograph) -> Grade | None:
    """Return the model's grade, or None until the photograph has been screened."""
    return result.grade if (result := model_result(photograph)) else None


def reader_grade(codes: Sequence[str]) -> tuple[Grade, Diabetic]:
    """Return a reader's codes as a grade, and as a level of retinopathy."""
    if UNGRADABLE in codes:
        return Grade(Status.RETAKE), Diabetic()
    grade = Grade(Status.GRADED, conditions_in(codes))
    certain = Probabilities(np.zeros(CLASS_COUNT), np.isin(CONDITION_IDS, codes).astype(float))
    return grade, read_diabetic(grade, certain, {})


def triage_case(case: Case, marks: Mapping[str, list[str]], config: Config) -> rule.Triage:
    """Triage by a reader's `marks` for the photographs that have them, and by the model's rest."""
    photographs = []
    for photograph in case.photographs:
        result = model_result(photograph)
        if photograph.id in marks:
            grade, diabetic = reader_grade(marks[photograph.id])
        elif result:
            grade, diabetic = result.grade, result.diabetic
        else:
            continue
        identity = Identity(
            eye=Eye(photograph.eye) if photograph.eye else None,
            eye_confirmed=photograph.eye_confirmed,
            field=photograph.field,
            only_eye=Eye(case.only_eye) if case.only_eye else None,
            **photograph.person or {},
        )
        source = photograph.instance or photograph.sha256
        vessels = result.vessels if result else None
        photographs.append(
            rule.Photograph(identity, grade, diabetic, vessels, source, photograph.shared)
        )
    doubts = {
        rule.Hold.OTHER_PERSON: case.contradicts_register,
        rule.Hold.DISEASE_NEARBY: case.disease_nearby and not case.patient_confirmed,
    }
    return rule.triage(
        photographs,
        fields_per_eye=config.fields_per_eye,
        retinopathy_only=config.retinopathy_only,
        holds=[held for held, applies in doubts.items() if applies],
    )


def same_name(first: str, second: str) -> bool:
    """Tell whether two names could be one person's. An empty name could be anyone's."""
    return not different_people(Identity(name=first), Identity(name=second))
