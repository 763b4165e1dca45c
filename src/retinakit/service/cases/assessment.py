"""The one place that decides a case's outcome and its place in the queue."""

from collections.abc import Mapping
from datetime import timedelta
from enum import StrEnum

from retinakit.clinical.conditions import Urgency
from retinakit.clinical.grading import Grade, Status
from retinakit.clinical.triage import Outcome, Triage
from retinakit.service.cases.grades import (
    PENDING,
    conditions_in,
    model_grade,
    reader_grade,
    triage_case,
)
from retinakit.service.config import Config
from retinakit.service.storage.schema import Case, Reading, now

UNFINISHED = (Outcome.RETAKE, Outcome.INCOMPLETE)
ATTEMPTS = 3  # at screening a photograph, after the first
_SAMPLE_RANK = len(Urgency)


class Reason(StrEnum):
    """Why a case waits for a specialist."""

    FINDING = "finding"
    UNGRADABLE = "ungradable"
    UNFINISHED = "unfinished"
    REQUESTED = "requested"
    SYMPTOMS = "symptoms"
    SECOND_READING = "second_reading"
    NEW_PHOTOGRAPHS = "new_photographs"
    SAMPLE = "sample"


def reassess(case: Case, config: Config) -> None:
    """Call after any change to a case, its photographs or its readings."""
    grades = {p.id: grade for p in case.photographs if (grade := model_grade(p))}
    model = triage_case(case, grades, config.fields_per_eye)
    waiting = len(grades) < len(case.photographs) and model.outcome is not Outcome.REFER
    case.model_outcome = PENDING if waiting else model.outcome
    failures = _failures(case, grades, model) if case.model_outcome in UNFINISHED else 0
    # Our failure and not the camera's: the photograph may well show disease.
    unscreenable = any(photograph.screen_attempts > ATTEMPTS for photograph in case.photographs)
    if failures >= config.attempts_per_eye or unscreenable:
        case.escalation = case.escalation or Reason.UNGRADABLE

    reading = case.readings[-1] if case.readings else None
    if reading is None:
        _follow_model(case, model)
    elif reading.signed and not case.second_asked_by and _covers(reading, case):
        _follow_reading(case, reading, config)
    else:
        _await_reading(case, model, reading, config)

    case.version += 1
    case.updated_at = now()
    if any(photograph.dicom for photograph in case.photographs):
        # The wait lets the other eye arrive, so that a PACS gets one report and not one an image.
        case.deliver_at = now() + timedelta(seconds=config.delivery_seconds)
        case.delivery_attempts = 0


def read_triage(case: Case, marks: Mapping[str, list[str]], config: Config) -> Triage:
    grades = {photograph_id: reader_grade(codes) for photograph_id, codes in marks.items()}
    return triage_case(case, grades, config.fields_per_eye)


def most_urgent(*urgencies: str | None) -> Urgency | None:
    return max(map(Urgency, filter(None, urgencies)), key=lambda u: u.rank, default=None)


def _follow_model(case: Case, model: Triage) -> None:
    _adopt(case, model)
    if model.outcome is Outcome.REFER or case.escalation:
        _refer(case, Reason(case.escalation or Reason.FINDING), model.urgency)
        return
    case.outcome = case.model_outcome
    case.urgency = model.urgency
    if case.outcome == PENDING:  # the photographs so far do not speak for the patient
        case.urgency, case.findings = None, []
    sampled = case.sampled and case.outcome == Outcome.CLEARED
    _enqueue(case, Reason.SAMPLE if sampled else None, _SAMPLE_RANK)


def _follow_reading(case: Case, reading: Reading, config: Config) -> None:
    case.outcome, case.urgency, case.signed_at = (
        reading.outcome,
        reading.urgency,
        reading.created_at,
    )
    _adopt(case, read_triage(case, reading.marks, config))
    if case.outcome != Outcome.CLEARED:
        _drop_reassurance(case)
    _enqueue(case, None, 0)


def _await_reading(case: Case, model: Triage, reading: Reading, config: Config) -> None:
    """Once a specialist has spoken only a specialist closes the case, and the graver view holds."""
    read = read_triage(case, reading.marks, config)
    _adopt(case, model)
    case.findings = list(dict.fromkeys([*(f.id for f in read.findings), *case.findings]))
    reason = Reason.SECOND_READING if case.second_asked_by else Reason.NEW_PHOTOGRAPHS
    _refer(case, reason, most_urgent(model.urgency, reading.urgency, Urgency.ROUTINE))


def _refer(case: Case, reason: Reason, urgency: Urgency | None) -> None:
    floor = None
    if case.escalation:  # an eye that nobody has seen counts as a blurred fundus does
        floor = Urgency.URGENT if case.escalation == Reason.SYMPTOMS else Urgency.SEMI_URGENT
    urgency = most_urgent(urgency, floor) or Urgency.SEMI_URGENT
    case.outcome, case.urgency, case.signed_at = Outcome.REFER, urgency, None
    _drop_reassurance(case)
    _enqueue(case, reason, Urgency.URGENT.rank - urgency.rank)


def _adopt(case: Case, verdict: Triage) -> None:
    case.findings = [finding.id for finding in verdict.findings]
    case.eyes_wanted = list(verdict.eyes_wanted)


def _drop_reassurance(case: Case) -> None:
    case.findings = [c.id for c in conditions_in(case.findings) if c.needs_attention]


def _enqueue(case: Case, reason: Reason | None, rank: int) -> None:
    if reason and not case.queue_reason:
        case.queued_at = now()
    case.queue_reason, case.queue_rank = reason, rank if reason else None


def _covers(reading: Reading, case: Case) -> bool:
    return all(photograph.id in reading.marks for photograph in case.photographs)


def _failures(case: Case, grades: Mapping[str, Grade], model: Triage) -> int:
    """The most uploads that any one eye has failed in, among the eyes still wanted."""
    failed = [p for p in case.photographs if grades[p.id].status is not Status.GRADED]
    return max(len({p.upload for p in failed if p.eye in (eye, None)}) for eye in model.eyes_wanted)
