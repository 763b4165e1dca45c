"""A case in the clinic's words. The pages, the PDFs and FHIR all say what this says."""

from dataclasses import dataclass
from datetime import datetime

from retinakit.clinical.grading import Status
from retinakit.clinical.triage import Hold, Outcome
from retinakit.service.cases.assessment import WITHDRAWN, Reason, advice_for
from retinakit.service.cases.grades import (
    OTHER,
    PENDING,
    UNGRADABLE,
    model_grade,
    open_codes,
    open_readings,
    settled_marks,
)
from retinakit.service.cases.states import State
from retinakit.service.storage.schema import Case, Photograph, local
from retinakit.service.text import phrase
from retinakit.service.wording import ServiceWording

REASONS = {
    Reason.FINDING: phrase("The model found signs of disease"),
    Reason.UNGRADABLE: phrase("Repeated photographs could not be graded"),
    Reason.UNFINISHED: phrase("The visit is still without a good photograph of each eye"),
    Reason.REQUESTED: phrase("The clinic asked for a specialist, or wrote a note for one"),
    Reason.SYMPTOMS: phrase("The clinic reports urgent symptoms"),
    Reason.GRADUAL_SYMPTOMS: phrase("The clinic reports that sight is getting worse"),
    Reason.SECOND_READING: phrase(
        "A second reading is awaited, and the gravest opinion holds until then"
    ),
    Reason.NEW_PHOTOGRAPHS: phrase("New photographs arrived after a reading"),
    Reason.CORRECTED: phrase(
        "The case was corrected, and only a specialist can make its result milder"
    ),
    Reason.SAMPLE: phrase("A routine check of a cleared case"),
}
SYMPTOMS = {
    "none": phrase("None"),
    "gradual": phrase("Sight slowly getting worse, or distorted"),
    "sudden": phrase("Sudden loss of sight, a shadow or curtain, new flashes or floaters, or pain"),
}
ONLY_EYE = {
    "": phrase("Both eyes"),
    "right": phrase("Only the right eye"),
    "left": phrase("Only the left eye"),
}
REFERRAL = {
    "": phrase("Not seen yet"),
    "seen": phrase("Seen by an eye doctor"),
    "missed": phrase("Did not go"),
    "declined": phrase("Will not go"),
}
_READERS_CODES = {OTHER: phrase("Other disease (see the note)"), UNGRADABLE: phrase("Ungradable")}


@dataclass(frozen=True)
class PhotographSummary:
    """What is said under one photograph."""

    eye: str
    findings: list[str]
    """The gravest opinion that no signature has overruled. Empty unless it was graded."""
    status: str
    """Why it was not graded; empty if it was."""
    advice: list[str]
    model: str


@dataclass(frozen=True)
class CaseSummary:
    """What is said about a case."""

    headline: str
    standing: str
    """Whose result this is."""
    action: str
    deadline: str
    findings: list[str]
    specialist_note: str
    rows: list[tuple[str, list[str]]]
    """The verdict in full: labels, each with its paragraphs."""
    photographs: list[PhotographSummary]


def summarise(case: Case, words: ServiceWording) -> CaseSummary:
    """Put a case into words."""
    say, page = words.say, words.page
    signed = case.readings[-1] if case.signed_at else None
    photographs = [summarise_photograph(case, each, words) for each in case.photographs]
    findings = {words.conditions[code]: words.explanations[code] for code in case.findings}
    if not case.withdrawn_on and any(OTHER in open_codes(case, p) for p in case.photographs):
        findings[say(_READERS_CODES[OTHER]) if signed else say("Other disease")] = ""
    action, deadline = _advice(case, words)
    note = signed.note if signed else ""
    rows = [
        (say("Why"), [say(REASONS[Reason(case.queue_reason)]) if case.queue_reason else ""]),
        (page["what_to_do"], [action]),
        (page["by_when"], [f"{case.due} · {deadline}" if deadline else ""]),
        (page["findings"], [f"{name}. {meaning}".strip() for name, meaning in findings.items()]),
        (page["check"], [words.hold(Hold[name]) for name in case.holds or ()]),
        (page["still_needed"], _still_needed(case, photographs, words)),
        (say("The patient has"), [say(ONLY_EYE[case.only_eye]) if case.only_eye else ""]),
        (say("Symptoms"), [say(SYMPTOMS[case.symptoms]) if case.symptoms else ""]),
        (say("Specialist's note"), [note]),
        (say("Clinic's note"), [case.note]),
        (say("Referral"), [referral_status(case, words) if case.referral else ""]),
    ]
    return CaseSummary(
        headline=headline(case, words),
        standing=_standing(case, words),
        action=action,
        deadline=deadline,
        findings=list(findings),
        specialist_note=note,
        rows=[(label, lines) for label, lines in rows if any(lines)],
        photographs=photographs,
    )


def headline(case: Case, words: ServiceWording) -> str:
    """Give the outcome in a few words."""
    if case.outcome in (PENDING, WITHDRAWN):
        return words.say("Withdrawn") if case.withdrawn_on else words.say("Being screened")
    if case.outcome != Outcome.REFER:
        return words.outcomes[case.outcome]
    verdict = words.outcomes[case.outcome] if case.signed_at else words.say("Sent to a specialist")
    return f"{verdict}: {words.urgencies[str(case.urgency)]}"


def referral_status(case: Case, words: ServiceWording) -> str:
    """Say what has become of a referral, and when."""
    return ", ".join(str(x) for x in (words.say(REFERRAL[case.referral]), case.referral_on) if x)


def report_status(case: Case) -> str:
    """Give the status of a case's report in FHIR's terms."""
    if case.withdrawn_on:
        return "entered-in-error"
    if not case.signed_at:
        return "registered" if case.outcome == PENDING else "preliminary"
    return "amended" if sum(reading.signed for reading in case.readings) > 1 else "final"


def summarise_photograph(
    case: Case, photograph: Photograph, words: ServiceWording
) -> PhotographSummary:
    """Put the standing opinion of a photograph into words."""
    grade, result = model_grade(photograph), photograph.result
    codes, advice = open_codes(case, photograph), []
    status = Status.RETAKE if UNGRADABLE in codes else grade.status if grade else None
    if UNGRADABLE in codes:
        codes = []
    if grade and result and photograph.id not in settled_marks(case):
        advice = [words.note(note) for note in grade.notes]
        if status is Status.ERROR:
            advice.append(result["row"]["reason"])
        if result["row"].get("oedema"):
            advice.append(words.page["oedema"])
    unsigned = [reading for reading in open_readings(case) if not reading.signed]
    if codes and any(reading.marks.get(photograph.id, codes) != codes for reading in unsigned):
        advice.append(words.say("Opinions of this photograph differ. This is the gravest."))
    if case.withdrawn_on:
        codes, advice, ungraded = [], [], words.say("Withdrawn")
    else:
        ungraded = words.statuses[status] if status else words.say("Not screened yet")
    return PhotographSummary(
        eye=words.eyes[photograph.eye] if photograph.eye else words.page["unknown_eye"],
        findings=[code_name(code, words) for code in codes],
        status="" if codes else ungraded,
        advice=advice,
        model=f"{result['model_name']} ({result['model']})" if result else "",
    )


def code_name(code: str, words: ServiceWording) -> str:
    """Name a condition, or one of a reader's other codes."""
    return words.say(_READERS_CODES[code]) if code in _READERS_CODES else words.conditions[code]


def local_time(moment: datetime) -> str:
    """Show a stored time in the server's zone."""
    return f"{local(moment):%Y-%m-%d %H:%M %Z}"


def _standing(case: Case, words: ServiceWording) -> str:
    if case.withdrawn_on:
        return words.say("Withdrawn on {day}.", day=case.withdrawn_on)
    if not case.signed_at:
        return words.say("Preliminary: not signed by a specialist.")
    who = {"name": case.readings[-1].reader.full_name, "time": local_time(case.signed_at)}
    if report_status(case) == "final":
        return words.say("Signed by {name}, {time}.", **who)
    return words.say("Amended and signed by {name}, {time}.", **who)


def _advice(case: Case, words: ServiceWording) -> tuple[str, str]:
    say = words.say
    if case.withdrawn_on:
        return say("This case was made in error. Disregard it, and every earlier report of it."), ""
    if case.state == State.REPLACED:
        return say("A later visit has taken the place of this one. Follow its result."), ""
    if case.outcome == PENDING:
        return say("Not cleared. The photographs are stored, and a result will follow."), ""
    advice = advice_for(case, words)
    # Neither an emergency, which has its own action, nor a signed referral waits for a reading.
    referred = any(x.signed and x.outcome == Outcome.REFER for x in open_readings(case))
    if case.outcome == Outcome.REFER and not referred and advice.action == words.actions["refer"]:
        return say(
            "A specialist will read the photographs. Do not wait past the deadline: without an "
            "answer by then, the patient must see an eye doctor."
        ), advice.deadline
    return advice.action, advice.deadline


def _still_needed(
    case: Case, photographs: list[PhotographSummary], words: ServiceWording
) -> list[str]:
    """The eyes that lack a photograph, and what was wrong with the last try at each."""
    if case.outcome == PENDING or not case.eyes_wanted:
        return []
    last_tries = {p.eye: about for p, about in zip(case.photographs, photographs, strict=True)}
    failed = [a for eye, a in last_tries.items() if a.status and eye in (*case.eyes_wanted, None)]
    eyes = ", ".join(words.eyes[eye] for eye in case.eyes_wanted)
    return [
        eyes,
        *(f"{about.eye}: {line}" for about in failed for line in about.advice or [about.status]),
    ]
