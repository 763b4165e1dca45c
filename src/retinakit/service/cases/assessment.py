"""The one place that decides a case's state, outcome, due date and place in the queue."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum

from retinakit.clinical.conditions import Urgency
from retinakit.clinical.grading import Status
from retinakit.clinical.identity import Eye
from retinakit.clinical.triage import Outcome, Triage
from retinakit.reports.screening.wording import Advice, Wording
from retinakit.service.cases.grades import (
    PENDING,
    conditions_in,
    model_grade,
    open_readings,
    settled_marks,
    triage_case,
)
from retinakit.service.cases.states import State
from retinakit.service.config import Config
from retinakit.service.storage.schema import Case, Reading, local, now, today

WITHDRAWN = "withdrawn"
UNFINISHED = (Outcome.RETAKE, Outcome.INCOMPLETE)
REFERRAL_ENDS = ("seen", "declined")
ATTEMPTS = 3  # at screening a photograph, after the first
QUEUE_RANKS = tuple(range(len(Urgency) + 1))  # urgent first; the last is for sampled cases
SYMPTOMS = {"": None, "none": None, "gradual": Urgency.SEMI_URGENT, "sudden": Urgency.URGENT}


class Reason(StrEnum):
    """Why a case waits for a specialist."""

    FINDING = "finding"
    UNGRADABLE = "ungradable"
    UNFINISHED = "unfinished"
    REQUESTED = "requested"
    SYMPTOMS = "symptoms"
    GRADUAL_SYMPTOMS = "gradual_symptoms"
    SECOND_READING = "second_reading"
    NEW_PHOTOGRAPHS = "new_photographs"
    CORRECTED = "corrected"
    SAMPLE = "sample"


@dataclass(frozen=True)
class Rules:
    """The programme's protocol and deadlines."""

    config: Config
    words: Wording


def advice_for(case: Case, words: Wording, urgency: str | None = None) -> Advice:
    """Return the action and deadline of a case's outcome, at its own or a given urgency."""
    level = most_urgent(urgency or case.urgency)
    return words.advice(Outcome(case.outcome), level, conditions_in(case.findings))


def assess(case: Case, rules: Rules, *, replaced: bool) -> None:
    """Work out a case afresh. `replaced` says that a later visit has seen each eye."""
    before, found, due = (case.outcome, case.urgency), set(case.findings), case.due
    screening = any(photograph.result is None for photograph in case.photographs)
    model = triage_case(case, {}, rules.config)
    case.model_outcome = (
        PENDING if screening and model.outcome is not Outcome.REFER else model.outcome
    )
    if case.withdrawn_on:
        case.outcome, case.urgency, case.due, case.signed_at = WITHDRAWN, None, None, None
        case.findings, case.eyes_wanted, case.holds, case.unseen = [], [], None, False
        _place(case, None, replaced)
        return

    if not case.readings and _keeps_failing(case, model, rules.config):
        case.escalation = case.escalation or Reason.UNGRADABLE
    if signature := _standing_signature(case, replaced):
        _follow_signature(case, signature, rules)
        reason = None
    else:
        reason = _follow_gravest_opinion(case, model, rules, replaced)

    # A deadline does not start again merely because the case was looked at again.
    unfinished_still = case.outcome in UNFINISHED and before[0] in UNFINISHED
    if (
        due
        and case.due
        and not signature
        and (unfinished_still or before == (case.outcome, case.urgency))
    ):
        case.due = min(due, case.due) if case.outcome != Outcome.CLEARED else case.due
    graver = most_urgent(before[1], case.urgency) != before[1] or not found.issuperset(
        case.findings
    )
    if case.outcome != Outcome.REFER or graver:
        case.referral, case.referral_on = "", None
    _place(case, reason, replaced)


def derive_migrated(case: Case, rules: Rules) -> None:
    """Give a case from before there were states its state and due date."""
    since = local(case.signed_at or case.queued_at or case.created_at).date()
    if case.outcome == Outcome.CLEARED:
        since = case.day
    case.due = since if case.outcome == PENDING else advice_for(case, rules.words).due(since)
    if case.held_urgency:
        case.held_due = case.due
    if case.queue_reason in (None, Reason.SAMPLE):
        case.state = _state(case, replaced=False)
    else:
        assess(case, rules, replaced=False)


def hold(case: Case, urgency: str | None, due: date | None = None) -> None:
    """Keep a case referred at least this urgently, and by this date, until it is signed."""
    case.held_urgency = most_urgent(case.held_urgency, urgency)
    case.held_due = min(filter(None, (case.held_due, due)), default=None)


def most_urgent(*urgencies: str | None) -> Urgency | None:
    """Return the gravest of some urgencies, any of which may be missing."""
    return max(map(Urgency, filter(None, urgencies)), key=lambda u: u.rank, default=None)


def _standing_signature(case: Case, replaced: bool) -> Reading | None:
    last = case.readings[-1] if case.readings else None
    reopened = case.escalation or case.corrected or (case.lapsed and not replaced)
    return last if last and last.signed and _covers(last, case) and not reopened else None


def _follow_signature(case: Case, reading: Reading, rules: Rules) -> None:
    case.outcome, case.urgency, case.signed_at = (
        reading.outcome,
        reading.urgency,
        reading.created_at,
    )
    _adopt(case, [triage_case(case, reading.marks, rules.config)])
    advice = advice_for(case, rules.words)
    case.due = advice.due(local(reading.created_at).date())
    if case.outcome == Outcome.CLEARED:
        case.due = advice.due(case.day)
    if case.outcome == Outcome.REFER:
        # The patient has been waiting since the first referral, and not since the signature.
        earliest = advice.due(local(case.created_at).date())
        case.due = max(min(case.held_due or case.due, case.due), earliest)
        case.held_urgency, case.held_due = case.urgency, case.due
    else:
        case.held_urgency = case.held_due = None


def _follow_gravest_opinion(
    case: Case, model: Triage, rules: Rules, replaced: bool
) -> Reason | None:
    readings, settled = open_readings(case), settled_marks(case)
    base = triage_case(case, settled, rules.config) if settled else model
    unsigned = [reading for reading in readings if not reading.signed]
    views = [base, *(triage_case(case, {**settled, **r.marks}, rules.config) for r in unsigned)]
    hold(case, most_urgent(*(v.urgency for v in views if v.outcome is Outcome.REFER)))
    hold(case, most_urgent(*(r.urgency for r in unsigned if r.outcome == Outcome.REFER)))

    reason: Reason | None = None
    if case.escalation:  # an eye that nobody has seen counts as a blurred fundus does
        reason = Reason(case.escalation)
        hold(case, Urgency.URGENT if reason is Reason.SYMPTOMS else Urgency.SEMI_URGENT)
    if unsigned or (readings and not _covers(readings[-1], case)):
        reason = Reason.SECOND_READING if unsigned else reason or Reason.NEW_PHOTOGRAPHS
        hold(case, Urgency.ROUTINE)
    if not reason and (case.corrected or case.held_urgency):
        found = base.outcome is Outcome.REFER and not case.corrected
        reason = Reason.FINDING if found else Reason.CORRECTED

    screening = any(p.result is None and p.id not in settled for p in case.photographs)
    case.outcome = Outcome.RETAKE if _retake_asked(case) else PENDING if screening else base.outcome
    case.lapsed &= case.outcome == PENDING or case.outcome in UNFINISHED or bool(base.eyes_wanted)
    lapsed = case.lapsed and (screening or not replaced)  # an unscreened file may show disease
    case.urgency, case.signed_at = base.urgency, None
    if case.held_urgency or lapsed:
        case.outcome = Outcome.REFER
        case.urgency = most_urgent(case.held_urgency, Urgency.SEMI_URGENT if lapsed else None)
    _adopt(case, views)

    if case.outcome == PENDING:  # the photographs so far do not speak for the patient
        case.urgency, case.findings, case.due = None, [], today()
    else:
        if case.held_urgency:
            hold(case, None, advice_for(case, rules.words, case.held_urgency).due(today()))
        due = advice_for(case, rules.words).due(
            case.day if case.outcome == Outcome.CLEARED else today()
        )
        case.due = min(due, case.held_due or due)
    sampled = case.sampled and case.outcome == Outcome.CLEARED
    return reason or (Reason.UNFINISHED if lapsed else Reason.SAMPLE if sampled else None)


def _adopt(case: Case, views: list[Triage]) -> None:
    findings = conditions_in(finding.id for view in views for finding in view.findings)
    case.findings = [c.id for c in findings if c.needs_attention or case.outcome == Outcome.CLEARED]
    wanted = {eye for view in views for eye in view.eyes_wanted}
    if _retake_asked(case) and not wanted:
        wanted = {Eye(case.only_eye)} if case.only_eye else set(Eye)
    case.eyes_wanted = [eye for eye in Eye if eye in wanted]
    case.holds = [held.name for held in views[0].holds] or None


def _place(case: Case, reason: Reason | None, replaced: bool) -> None:
    if reason and not case.queue_reason:
        case.queued_at = now()
        case.first_queued_at = case.first_queued_at or case.queued_at
    case.queue_reason, case.queue_rank = reason, None
    if reason is Reason.SAMPLE:
        case.queue_rank = QUEUE_RANKS[-1]
    elif reason:
        referred = case.urgency if case.outcome == Outcome.REFER else None
        case.queue_rank = Urgency.URGENT.rank - Urgency(referred or Urgency.ROUTINE).rank
    case.state = _state(case, replaced=replaced)


def _state(case: Case, *, replaced: bool) -> State:
    if case.withdrawn_on:
        return State.WITHDRAWN
    if case.queue_reason not in (None, Reason.SAMPLE):
        return State.QUEUED
    if case.outcome == Outcome.REFER:
        return State.CLOSED if case.referral in REFERRAL_ENDS else State.REFERRED
    if case.outcome in UNFINISHED:
        return State.REPLACED if replaced else State.UNFINISHED
    return State.SCREENING if case.outcome == PENDING else State.CLEARED


def _covers(reading: Reading, case: Case) -> bool:
    return all(photograph.id in reading.marks for photograph in case.photographs)


def _retake_asked(case: Case) -> bool:
    """Whether a specialist has asked for new photographs, and none has come."""
    last = case.readings[-1] if case.readings else None
    return bool(last and last.signed and last.outcome == Outcome.RETAKE and _covers(last, case))


def _keeps_failing(case: Case, model: Triage, config: Config) -> bool:
    # Our failure and not the camera's: the photograph may well show disease.
    if any(photograph.screen_attempts > ATTEMPTS for photograph in case.photographs):
        return True
    failed = [
        p for p in case.photographs if (g := model_grade(p)) and g.status is not Status.GRADED
    ]
    tries = (len({p.upload for p in failed if p.eye in (eye, None)}) for eye in model.eyes_wanted)
    return case.model_outcome in UNFINISHED and max(tries, default=0) >= config.attempts_per_eye
