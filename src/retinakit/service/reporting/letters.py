"""Letters for patients and their doctors, in the clinic's wording."""

from collections.abc import Mapping, Sequence
from typing import Literal

from retinakit.clinical.conditions import Urgency
from retinakit.clinical.triage import Outcome
from retinakit.service.cases.grades import PENDING
from retinakit.service.cases.states import State
from retinakit.service.errors import ConflictError
from retinakit.service.reporting.pdf import about_patient, typeset
from retinakit.service.reporting.summary import summarise
from retinakit.service.storage.schema import Case, Patient, now, today
from retinakit.service.wording import ServiceWording, placeholders

Recipient = Literal["patient", "doctor"]


def has_letters(case: Case) -> bool:
    """Tell whether a case has a result that stands."""
    return case.outcome != PENDING and case.state not in (State.WITHDRAWN, State.REPLACED)


def result_letter(words: ServiceWording, case: Case, recipient: Recipient) -> bytes:
    """Write a case's result as a PDF letter."""
    if not has_letters(case):
        raise ConflictError("This case has no result to write about.")
    summary = summarise(case, words)
    findings = (f"{x.eye}: {', '.join(x.findings) or x.status}" for x in summary.photographs)
    by_eye = "; ".join(dict.fromkeys(findings))
    values = {
        "due": case.due,
        "date": case.day,
        "outcome": summary.headline,
        "findings": by_eye if recipient == "doctor" else ", ".join(summary.findings),
        "action": summary.action,
        "deadline": summary.deadline,
        "standing": summary.standing,
        "note": summary.specialist_note,
    }
    kind = "doctor" if recipient == "doctor" else _kind(case)
    return _pdf(words, [_letter(words, kind, case.patient, case, values)])


def recall_letters(words: ServiceWording, patients: Sequence[Patient], *, missed: bool) -> bytes:
    """Write one PDF with an invitation for each patient, or a reminder for one who did not come."""
    if not patients:
        raise ConflictError("There is nobody on this list.")
    letters = []
    for patient in patients:
        late = missed or (patient.appointment is not None and patient.appointment < today())
        letters.append(_letter(words, "missed" if late else "recall", patient, None, {}))
    return _pdf(words, letters)


def _kind(case: Case) -> str:
    if case.outcome == Outcome.CLEARED and case.urgency != Urgency.OBSERVATION:
        return "follow_up"
    return Outcome.RETAKE if case.outcome == Outcome.INCOMPLETE else case.outcome


def _letter(
    words: ServiceWording,
    kind: str,
    patient: Patient,
    case: Case | None,
    more: Mapping[str, object],
) -> dict[str, object]:
    booked = patient.appointment if patient.appointment and patient.appointment >= today() else None
    values = {
        "name": (case.patient_name if case else patient.name) or patient.identifier,
        "patient": patient.identifier,
        "birth_date": patient.birth_date,
        "doctor": patient.doctor or words.say("Doctor"),
        "site": patient.site.name,
        "due": patient.recall_on,
        "appointment": booked,
        **more,
    }
    texts = {name: str(value or "") for name, value in values.items()}
    lines = [
        line.format_map(texts)
        for line in words.letters[kind].splitlines()
        if not (names := placeholders(line)) or any(texts[name] for name in names)
    ]
    contact = [(words.say("Contact"), [patient.contact])] if patient.contact else []
    return {
        "site": patient.site.name,
        "letterhead": patient.site.letterhead,
        "about": [*about_patient(words, patient, case), *contact],
        "paragraphs": [part.strip() for part in "\n".join(lines).split("\n\n") if part.strip()],
    }


def _pdf(words: ServiceWording, letters: Sequence[Mapping[str, object]]) -> bytes:
    return typeset(
        "letters.typ", {"words": words.page, "date": str(today()), "letters": letters}, now()
    )
