"""A specialist's reading of a case."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from retinakit.clinical.conditions import Urgency
from retinakit.clinical.triage import Outcome
from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, Role
from retinakit.service.access.audit import record
from retinakit.service.cases.assessment import SYMPTOMS, most_urgent
from retinakit.service.cases.grades import CODES, OTHER, rivals, triage_case
from retinakit.service.cases.lifecycle import advance
from retinakit.service.cases.lookup import find_case
from retinakit.service.cases.opinions import Opinion
from retinakit.service.cases.states import Step, require
from retinakit.service.config import Config
from retinakit.service.errors import ConflictError, QuestionError, StaleCaseError
from retinakit.service.intake.uploads import parse_eye
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Reading, User, now
from retinakit.service.text import checked_note

DECISIONS = ("", Urgency.ROUTINE, Urgency.SEMI_URGENT, Urgency.URGENT, Outcome.RETAKE)


@dataclass(frozen=True)
class Conclusion:
    """The outcome that an opinion leads to."""

    outcome: Outcome
    urgency: Urgency | None
    implied: Urgency | None
    """The urgency of referral that the findings and the symptoms call for."""
    lacking: str
    """What keeps the photographs from clearing the patient, if anything."""

    @property
    def milder(self) -> bool:
        """Whether it falls short of what the findings and the symptoms call for."""
        referred = self.urgency if self.outcome is Outcome.REFER else None
        return most_urgent(referred, self.implied) != referred

    def explained(self) -> str:
        """Name the outcome, with what the reader should know before signing it."""
        lacking = f" ({self.lacking})" if self.lacking else ""
        milder = f". The findings or symptoms call for {self.implied} referral" * self.milder
        return f"{self}{lacking}{milder}"

    def __str__(self) -> str:
        if self.outcome is Outcome.REFER:
            return f"Refer: {self.urgency}"
        if self.outcome is Outcome.RETAKE:
            return "Ask for new photographs"
        return "Cleared, with a follow-up" if self.urgency and self.urgency.rank else "Cleared"


def preview(programme: Programme, actor: Actor, case_id: str, opinion: Opinion) -> Conclusion:
    """Return what signing this opinion would conclude, and change nothing."""
    with programme.database.read() as session:
        case = find_case(session, actor, case_id)
    _set_eyes(case, opinion, confirm=True)  # on a copy that no session holds any more
    return _conclusion(case, _checked_marks(case, opinion), opinion, programme.config)


def submit(
    programme: Programme,
    actor: Actor,
    case_id: str,
    version: int,
    opinion: Opinion,
    *,
    sign: bool,
    answer: str = "",
) -> None:
    """Sign, or keep the opinion on record and ask for a second reading.

    `version` is the case's when the specialist opened it: nobody signs what they have not seen.
    An outcome milder than the findings is signed only with the `answer` that its question offers.
    """
    step = Step.SIGN if sign else Step.ASK_SECOND
    with programme.database.write() as session:
        require(case := find_case(session, actor, case_id), step)
        if case.version != version:
            raise StaleCaseError("This case changed while you were reading it. Nothing was signed.")
        if sign and case.second_asked_by == actor.user_id and _has_colleague(session, actor, case):
            raise ConflictError("You asked for a second reading, so a colleague signs this case.")
        if not sign and not _has_colleague(session, actor, case):
            raise ConflictError("No other specialist reads for this site.")

        marks = _checked_marks(case, opinion)
        _set_eyes(case, opinion, confirm=sign)
        conclusion = _conclusion(case, marks, opinion, programme.config)
        if sign and conclusion.milder and answer != str(conclusion):
            raise QuestionError(
                f"The findings or symptoms call for a referral that is {conclusion.implied}, and "
                f"you are about to sign “{conclusion}”. Nothing is signed yet.",
                {str(conclusion): f"Sign “{conclusion}” all the same"},
            )
        case.readings.append(
            Reading(
                position=len(case.readings),
                reader_id=actor.user_id,
                created_at=now(),
                marks=marks,
                decision=opinion.decision,
                note=checked_note(opinion.note),
                signed=sign,
                outcome=conclusion.outcome,
                urgency=conclusion.urgency,
            )
        )
        before = case.outcome
        case.second_asked_by, case.claimed_by = None if sign else actor.user_id, None
        if sign:
            case.escalation, case.lapsed, case.corrected = None, False, False
            case.first_signed_at = case.first_signed_at or now()
        advance(session, case, step, programme.rules)
        case.unseen |= not before == case.outcome == Outcome.CLEARED
        record(session, actor, "signed" if sign else "asked for a second reading", case.id)


def _set_eyes(case: Case, opinion: Opinion, *, confirm: bool) -> None:
    for photograph in case.photographs:
        eye = parse_eye(opinion.eyes.get(photograph.id, photograph.eye or ""))
        if confirm or eye != photograph.eye:
            photograph.eye, photograph.eye_confirmed = eye, eye is not None


def _checked_marks(case: Case, opinion: Opinion) -> dict[str, list[str]]:
    marks = {}
    for number, photograph in enumerate(case.photographs, start=1):
        chosen = set(opinion.marks.get(photograph.id, ()))
        if not chosen or not chosen <= set(CODES):
            raise RetinakitError(f"Choose findings for photograph {number}, or mark it ungradable.")
        if any(chosen & rivals(code) for code in chosen):
            raise RetinakitError(
                f"Photograph {number}: normal or ungradable goes with nothing else, "
                "and retinopathy has one grade."
            )
        if OTHER in chosen and not opinion.note.strip():
            raise RetinakitError(f"Say in the note what other disease photograph {number} shows.")
        marks[photograph.id] = [code for code in CODES if code in chosen]
    return marks


def _conclusion(
    case: Case, marks: dict[str, list[str]], opinion: Opinion, config: Config
) -> Conclusion:
    if opinion.decision not in DECISIONS:
        raise RetinakitError(f"{opinion.decision!r} is not a decision.")
    read = triage_case(case, marks, config)
    other = any(OTHER in codes for codes in marks.values())
    found = read.urgency if read.outcome is Outcome.REFER else None
    found = most_urgent(found, Urgency.SEMI_URGENT if other else None)
    # An eye that nobody could see needs an examination in person.
    unseen = bool(read.eyes_wanted) or read.outcome is Outcome.INCOMPLETE
    natural = most_urgent(found, Urgency.SEMI_URGENT if unseen else None)
    outcome: Outcome
    if opinion.decision == Outcome.RETAKE:
        if found:
            raise RetinakitError("You marked disease, so the patient is referred, not retaken.")
        outcome, urgency = Outcome.RETAKE, None
    elif opinion.decision or natural:
        outcome, urgency = Outcome.REFER, most_urgent(opinion.decision or natural)
    else:
        outcome, urgency = Outcome.CLEARED, read.urgency
    implied = most_urgent(found, SYMPTOMS[case.symptoms])
    return Conclusion(outcome, urgency, implied, read.reason if unseen else "")


def _has_colleague(session: Session, actor: Actor, case: Case) -> bool:
    reads_site = User.site_id.is_(None) | (User.site_id == case.site_id)
    query = select(User.id).filter_by(role=Role.SPECIALIST, disabled=False)
    return session.scalar(query.where(reads_site, User.id != actor.user_id).limit(1)) is not None
