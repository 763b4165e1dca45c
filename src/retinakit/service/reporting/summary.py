"""A case in the clinic's words. The pages, the PDF and FHIR all say what this says."""

from dataclasses import dataclass
from datetime import UTC, datetime

from retinakit.clinical.grading import Status
from retinakit.clinical.triage import Outcome, Triage
from retinakit.reports.screening.wording import Wording
from retinakit.service.cases.assessment import Reason
from retinakit.service.cases.grades import OTHER, PENDING, UNGRADABLE, conditions_in, model_grade
from retinakit.service.storage.schema import Case, Photograph

REASONS = {
    Reason.FINDING: "The model found signs of disease",
    Reason.UNGRADABLE: "Repeated photographs could not be graded",
    Reason.UNFINISHED: "The visit ended without a good photograph of each eye",
    Reason.REQUESTED: "The clinic asked for a specialist",
    Reason.SYMPTOMS: "The clinic reports urgent symptoms",
    Reason.SECOND_READING: "A specialist asked for a second reading",
    Reason.NEW_PHOTOGRAPHS: "New photographs arrived after a reading",
    Reason.SAMPLE: "A routine check of a cleared case",
}
_READERS_CODES = {OTHER: "Other disease (see the note)", UNGRADABLE: "Ungradable"}


@dataclass(frozen=True)
class PhotographSummary:
    eye: str
    findings: list[str]
    """The signed ones if there are any, else the model's. Empty unless it was graded."""
    status: str
    """Why it was not graded; empty if it was."""
    advice: list[str]
    model: str


@dataclass(frozen=True)
class Summary:
    headline: str
    standing: str
    """Whose result this is."""
    action: str
    deadline: str
    reason: str
    findings: list[tuple[str, str]]
    """Each with its explanation."""
    eyes_wanted: list[str]
    retake_advice: list[str]
    """What was wrong with the last try at each of those eyes."""
    specialist_note: str
    photographs: list[PhotographSummary]


def summarise(case: Case, words: Wording) -> Summary:
    signed = case.readings[-1] if case.signed_at else None
    marks = signed.marks if signed else {}
    findings = [(words.conditions[code], words.explanations[code]) for code in case.findings]
    if any(OTHER in codes for codes in marks.values()):
        findings.append((_READERS_CODES[OTHER], ""))
    standing = "Preliminary: not signed by a specialist."
    if signed:
        verb = "Signed" if report_status(case) == "final" else "Amended and signed"
        standing = f"{verb} by {signed.reader.full_name}, {local_time(signed.created_at)}."
    action, deadline = _advice(case, words)
    photographs = [summarise_photograph(p, words, marks.get(p.id)) for p in case.photographs]
    last_tries = {p.eye: about for p, about in zip(case.photographs, photographs, strict=True)}
    failed = [a for eye, a in last_tries.items() if a.status and eye in (*case.eyes_wanted, None)]
    return Summary(
        headline=headline(case, words),
        standing=standing,
        action=action,
        deadline=deadline,
        reason=REASONS[Reason(case.queue_reason)] if case.queue_reason else "",
        findings=findings,
        eyes_wanted=[] if case.outcome == PENDING else [words.eyes[e] for e in case.eyes_wanted],
        retake_advice=[f"{about.eye}: {line}" for about in failed for line in about.advice],
        specialist_note=signed.note if signed else "",
        photographs=photographs,
    )


def headline(case: Case, words: Wording) -> str:
    if case.outcome == PENDING:
        return "Being screened"
    if case.outcome != Outcome.REFER:
        return words.outcomes[case.outcome]
    verdict = words.outcomes[case.outcome] if case.signed_at else "Sent to a specialist"
    return f"{verdict}: {words.urgencies[str(case.urgency)]}"


def report_status(case: Case) -> str:
    """In FHIR's terms."""
    if not case.signed_at:
        return "registered" if case.outcome == PENDING else "preliminary"
    return "amended" if sum(reading.signed for reading in case.readings) > 1 else "final"


def summarise_photograph(
    photograph: Photograph, words: Wording, signed: list[str] | None = None
) -> PhotographSummary:
    grade, result = model_grade(photograph), photograph.result
    if signed is not None:
        status, codes = (Status.RETAKE, []) if UNGRADABLE in signed else (Status.GRADED, signed)
    elif grade:
        status, codes = grade.status, [finding.id for finding in grade.findings]
    else:
        status, codes = None, []
    advice = [words.note(note) for note in grade.notes] if grade and signed is None else []
    if result and signed is None and result["row"]["oedema"]:
        advice.append(words.page["oedema"])
    if result and status is Status.ERROR:
        advice = [result["row"]["reason"]]
    return PhotographSummary(
        eye=words.eyes[photograph.eye] if photograph.eye else words.page["unknown_eye"],
        findings=[code_name(code, words) for code in codes],
        status="" if codes else words.statuses[status] if status else "Not screened yet",
        advice=advice,
        model=f"{result['model_name']} ({result['model']})" if result else "",
    )


def code_name(code: str, words: Wording) -> str:
    return _READERS_CODES.get(code) or words.conditions[code]


def local_time(moment: datetime) -> str:
    return f"{moment.replace(tzinfo=UTC).astimezone():%Y-%m-%d %H:%M %Z}"


def _advice(case: Case, words: Wording) -> tuple[str, str]:
    if case.outcome == PENDING:
        return "Not cleared. The photographs are stored, and a result will follow.", ""
    if case.outcome == Outcome.REFER:
        unsigned = "A specialist will read the photographs. Do not wait past the deadline: "
        unsigned += "without an answer by then, the patient must see an eye doctor."
        action = words.actions[case.outcome] if case.signed_at else unsigned
        return action, words.deadlines[str(case.urgency)]
    verdict = Triage(Outcome(case.outcome), conditions_in(case.findings), (), ())
    return words.action(verdict), words.deadline(verdict)
