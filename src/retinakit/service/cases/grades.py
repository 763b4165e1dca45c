"""What the model or a reader said of a photograph, in the terms that `triage` takes."""

from collections.abc import Iterable, Mapping

from retinakit.clinical.conditions import CONDITION_BY_ID, Condition, most_urgent_first
from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.clinical.triage import Triage, triage
from retinakit.service.storage.schema import Case, Photograph

PENDING = "pending"
# What a reader can say beyond the 39 conditions.
OTHER = "other"
UNGRADABLE = "ungradable"


def conditions_in(codes: Iterable[str]) -> tuple[Condition, ...]:
    return most_urgent_first(CONDITION_BY_ID[code] for code in codes if code in CONDITION_BY_ID)


def shows_disease(codes: Iterable[str]) -> bool:
    return OTHER in codes or any(condition.referable for condition in conditions_in(codes))


def model_grade(photograph: Photograph) -> Grade | None:
    """None until it has been screened."""
    if photograph.result is None:
        return None
    row, notes = photograph.result["row"], photograph.result["notes"]
    findings = conditions_in(row["findings"].split(";"))
    return Grade(Status(row["status"]), findings, tuple(Note[name] for name in notes))


def reader_grade(codes: list[str]) -> Grade:
    if UNGRADABLE in codes:
        return Grade(Status.RETAKE)
    return Grade(Status.GRADED, conditions_in(codes))


def triage_case(case: Case, grades: Mapping[str, Grade], fields_per_eye: int) -> Triage:
    """`grades` is by photograph id; those without one are left out."""
    only_eye = Eye(case.only_eye) if case.only_eye else None
    graded = []
    for photograph in case.photographs:
        if photograph.id in grades:
            # One file sent twice shows neither two eyes nor two fields.
            eyes = {copy.eye for copy in case.photographs if copy.sha256 == photograph.sha256}
            eye = Eye(photograph.eye) if photograph.eye and len(eyes - {None}) == 1 else None
            field = photograph.field or photograph.sha256
            identity = Identity(eye=eye, field=field, only_eye=only_eye)
            graded.append((identity, grades[photograph.id]))
    return triage(graded, fields_per_eye=fields_per_eye)
