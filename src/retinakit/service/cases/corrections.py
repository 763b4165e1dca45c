"""Mend a case's photographs, or withdraw it. Each step needs a reason, and is audited."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy.orm import Session

from retinakit.clinical.conditions import highest_urgency
from retinakit.clinical.identity import Eye
from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.assessment import hold
from retinakit.service.cases.grades import conditions_in, open_codes
from retinakit.service.cases.lifecycle import advance, mark_copies
from retinakit.service.cases.lookup import find_case
from retinakit.service.cases.states import Step, require
from retinakit.service.errors import ConflictError, NotFoundError, StaleCaseError
from retinakit.service.intake.uploads import parse_eye
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Photograph, today
from retinakit.service.text import checked_reason, phrase

_OTHER_EYE: dict[str | None, Eye] = {Eye.LEFT: Eye.RIGHT, Eye.RIGHT: Eye.LEFT}


@dataclass(frozen=True)
class Correction:
    """Who corrects which case, and why."""

    programme: Programme
    actor: Actor
    case_id: str
    reason: str
    version: int | None = None
    """The case's version on the page, so that a swap that is sent twice does not undo itself."""


@dataclass
class Mending:
    """A correction in progress."""

    session: Session
    case: Case
    step: Step
    change: str = ""

    def photograph(self, photograph_id: str) -> Photograph:
        """Return one of the case's photographs, removed or not."""
        for photograph in self.case.all_photographs:
            if photograph.id == photograph_id:
                self.change = photograph.name
                return photograph
        raise NotFoundError("There is no such photograph.")

    def changed_evidence(self) -> None:
        """Send a case that has been read back to a specialist."""
        self.case.corrected = bool(self.case.readings)

    def lose(self, photograph: Photograph) -> None:
        """Keep the urgency of a photograph that is leaving, and withdraw a case left with none."""
        hold(self.case, self.urgency_of(photograph))
        self.changed_evidence()
        if self.case.photographs == [photograph]:
            self.case.withdrawn_on, self.step = today(), Step.WITHDRAW

    def urgency_of(self, photograph: Photograph) -> str | None:
        """Return the case's urgency if this photograph shows something, or else None."""
        findings = [
            c for c in conditions_in(open_codes(self.case, photograph)) if c.needs_attention
        ]
        return (self.case.held_urgency or highest_urgency(findings)) if findings else None


@contextmanager
def mending(correction: Correction, action: str, step: Step = Step.CORRECT) -> Iterator[Mending]:
    """Open a case for a correction; afterwards reassess it and add the audit entry."""
    programme, reason = correction.programme, checked_reason(correction.reason)
    with programme.database.write() as session:
        case = find_case(session, correction.actor, correction.case_id)
        require(case, step)
        if correction.version not in (None, case.version):
            raise StaleCaseError(
                "This case has changed since the page was opened. Reload the page."
            )
        pictures = {photograph.picture for photograph in case.all_photographs}
        yield (work := Mending(session, case, step))
        advance(session, case, work.step, programme.rules)
        mark_copies(session, pictures, programme.rules)
        record(session, correction.actor, action, case.id, reason=reason, change=work.change)


def set_eye(correction: Correction, photograph_id: str, eye: str) -> None:
    """Set, or confirm, which eye a photograph shows."""
    with mending(correction, phrase("set a photograph's eye")) as work:
        photograph, side = work.photograph(photograph_id), parse_eye(eye)
        if side != photograph.eye:
            work.changed_evidence()
        photograph.eye, photograph.eye_confirmed = side, side is not None


def swap_eyes(correction: Correction) -> None:
    """Make every left photograph right, and every right one left."""
    with mending(correction, phrase("swapped the eyes")) as work:
        for photograph in work.case.photographs:
            photograph.eye = _OTHER_EYE.get(photograph.eye)
            photograph.eye_confirmed = photograph.eye is not None
        work.changed_evidence()


def set_only_eye(correction: Correction, eye: str) -> None:
    """Record that the patient has one eye, or both."""
    with mending(correction, phrase("recorded which eyes the patient has")) as work:
        if (side := parse_eye(eye)) != work.case.only_eye:
            work.case.only_eye = side
            work.changed_evidence()


def remove_photograph(correction: Correction, photograph_id: str) -> None:
    """Stop a photograph from counting. A referral that it caused stays until a signature."""
    with mending(correction, phrase("removed a photograph")) as work:
        work.lose(photograph := work.photograph(photograph_id))
        photograph.removed = True


def restore_photograph(correction: Correction, photograph_id: str) -> None:
    """Put a removed photograph back."""
    with mending(correction, phrase("put a photograph back")) as work:
        work.photograph(photograph_id).removed = False
        work.changed_evidence()


def withdraw(correction: Correction) -> None:
    """Take a case that was made in error off every list. Its patient is recalled instead."""
    with mending(correction, phrase("withdrew the case"), Step.WITHDRAW) as work:
        work.case.withdrawn_on = today()


def reinstate(correction: Correction) -> None:
    """Undo a withdrawal."""
    with mending(correction, phrase("reinstated the case"), Step.REINSTATE) as work:
        if not work.case.all_photographs:
            raise ConflictError("This case has no photographs left.")
        for photograph in [] if work.case.photographs else work.case.all_photographs:
            photograph.removed = False
        work.case.withdrawn_on = None
