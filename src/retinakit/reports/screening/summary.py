"""A visit in the clinic's words, eye by eye, for the report, the workbook and notebooks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from retinakit.clinical.conditions import Condition, Urgency, most_urgent_first
from retinakit.clinical.grading import Note, Status
from retinakit.clinical.identity import Eye
from retinakit.clinical.triage import Outcome
from retinakit.reports.screening.wording import Advice, Wording
from retinakit.screening.result import Result
from retinakit.screening.visits import Visit

EYES = (Eye.RIGHT, Eye.LEFT)  # as one faces the patient
_ROOM_FOR_AN_EYE = 8  # paragraphs and photographs on a printed sheet


@dataclass(frozen=True)
class Finding:
    """A condition, as the photographs of one eye show it together."""

    condition: Condition
    name: str
    """The condition's, unless it is only the closest match."""
    explanation: str
    urgency: Urgency
    score: float
    certain: bool


@dataclass(frozen=True)
class EyeSummary:
    """What the photographs filed under one eye say. `eye` is None for those filed under neither."""

    eye: Eye | None
    title: str
    results: Sequence[Result]
    findings: Sequence[Finding]
    retinopathy: str
    oedema: bool
    wanted: bool
    headline: str
    """All of it in one line."""
    notes: dict[str, list[int]]
    """Each note on its photographs, with their numbers from 1."""


@dataclass(frozen=True)
class VisitSummary:
    """A visit's verdict, its patient's details and its eyes."""

    visit: Visit
    verdict: str
    advice: Advice
    holds: Sequence[str]
    details: dict[str, str]
    """What is known of the patient and visit, by label."""
    eyes: Sequence[EyeSummary]

    @property
    def who(self) -> str:
        """The patient's id, or else the photograph's name."""
        return self.visit.identity.patient or self.visit.results[0].image

    @property
    def crowded(self) -> bool:
        """Whether it needs smaller print to fit one sheet."""
        lengths = (len(eye.findings) + len(eye.notes) + len(eye.results) for eye in self.eyes)
        return max(lengths) + len(self.holds) > _ROOM_FOR_AN_EYE

    @property
    def tone(self) -> str:
        """The CSS class of the verdict."""
        verdict = self.visit.triage
        if verdict.outcome is Outcome.REFER:
            return str(verdict.urgency)
        other_findings = any(finding.referable for finding in verdict.findings)
        return (
            "routine" if verdict.outcome is Outcome.CLEARED and other_findings else verdict.outcome
        )


def summarise(visit: Visit, words: Wording) -> VisitSummary:
    """Put a visit into words."""
    triage, page = visit.triage, words.page
    verdict = words.outcomes[triage.outcome]
    if triage.outcome is Outcome.REFER and triage.urgency:
        verdict += f" · {words.urgencies[triage.urgency]}"
    elif any(finding.referable for finding in triage.findings):
        verdict += f" · {page['other_findings']}"
    known = {
        page[name]: next(filter(None, (getattr(x.identity, name) for x in visit.results)), "")
        for name in ("name", "birth_date", "sex", "site", "visit")
    }
    eyes = (_summarise_eye(visit, eye, words) for eye in (*EYES, None))
    return VisitSummary(
        visit,
        verdict,
        words.advice(triage.outcome, triage.urgency, triage.findings),
        [words.hold(hold) for hold in triage.holds],
        {label: text for label, text in (*known.items(), *visit.details.items()) if text},
        [eye for eye in eyes if eye.results or (eye.eye and visit.identity.patient)],
    )


def _summarise_eye(visit: Visit, eye: Eye | None, words: Wording) -> EyeSummary:
    results = [result for result in visit.results if result.identity.eye is eye]
    wanted = bool(visit.identity.patient) and eye in visit.triage.eyes_wanted
    findings = list(_findings(results, words))
    # "Normal" is said only of an eye that was seen, and that shows nothing else.
    if wanted or any(finding.condition.needs_attention for finding in findings):
        findings = [finding for finding in findings if finding.condition.needs_attention]
    diabetic = visit.diabetic(eye)
    parts = [
        *dict.fromkeys(finding.name for finding in findings),
        *[words.page["oedema_in_short"]] * bool(diabetic.oedema),
        *[words.page["still_needed"]] * wanted,
    ]
    statuses = dict.fromkeys(words.statuses[result.status] for result in results)
    notes = defaultdict(list)
    for number, result in enumerate(results, 1):
        status = "" if result.status is Status.GRADED else words.statuses[result.status]
        for note in filter(None, (status, result.error, *map(words.note, result.grade.notes))):
            notes[note].append(number)
    return EyeSummary(
        eye,
        words.eyes[eye] if eye else words.page["unknown_eye"],
        results,
        findings,
        words.dr_levels[diabetic.level or "unknown"] if findings else "",
        bool(diabetic.oedema),
        wanted,
        "; ".join(parts or statuses) or words.page["not_examined"],
        notes,
    )


def _findings(results: Sequence[Result], words: Wording) -> Iterator[Finding]:
    for condition in most_urgent_first(x for result in results for x in result.findings):
        showing = [result for result in results if condition in result.findings]
        certain = any(Note.UNCERTAIN not in result.grade.notes for result in showing)
        gravest = max((x.urgency or condition.urgency for x in showing), key=lambda x: x.rank)
        name = words.conditions[condition.id]
        yield Finding(
            condition,
            name if certain else words.page["uncertain"],
            words.explanations[condition.id] if certain else f"{words.page['closest']}: {name}.",
            min(condition.urgency, gravest, key=lambda urgency: urgency.rank),
            max(result.probabilities[condition.id] for result in showing),
            certain,
        )


def camera_warnings(visits: Sequence[Visit], words: Wording) -> list[str]:
    """Shares of referred or ungraded photographs that no screening clinic should see."""
    results = [x for visit in visits for x in visit.results if x.status is not Status.ERROR]
    graded = [result for result in results if result.status is Status.GRADED]
    referred = sum(bool(result.referable) for result in graded)
    # Each: the count, out of how many, the fewest to judge by, and the usual range of its share.
    shares = {
        "many_referred": (referred, len(graded), 20, 0, 0.5),
        "few_referred": (referred, len(graded), 200, 0.01, 1),
        "many_ungraded": (len(results) - len(graded), len(results), 20, 0, 0.25),
    }
    return [
        f"{words.page[name]} ({count:,}/{total:,})"
        for name, (count, total, fewest, low, high) in shares.items()
        if total >= fewest and not low <= count / total <= high
    ]
