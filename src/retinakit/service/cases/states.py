"""The states of a case, and the steps that lead from one to another."""

from enum import StrEnum
from typing import NamedTuple

from retinakit.service.errors import ConflictError
from retinakit.service.storage.schema import Case


class State(StrEnum):
    """Where a case stands, which decides whose list it is on."""

    SCREENING = "screening"
    """The model has yet to answer. On the clinic's list."""
    UNFINISHED = "unfinished"
    """It lacks a good photograph. On the clinic's list."""
    QUEUED = "queued"
    """In the specialists' queue."""
    REFERRED = "referred"
    """Signed as a referral. On the clinic's list of referrals."""
    CLOSED = "closed"
    """The referral was seen or declined. The patient is on the recall list."""
    CLEARED = "cleared"
    """The patient is on the recall list. A sampled case is also in the queue."""
    REPLACED = "replaced"
    """It was unfinished, and a later visit has seen each eye."""
    WITHDRAWN = "withdrawn"
    """It was made in error, and says nothing about the patient."""


class Step(StrEnum):
    """What can happen to a case."""

    UPLOAD = "upload"
    SCREEN = "screen"
    """The model answers, or a copy of a photograph or a later visit appears or goes."""
    ESCALATE = "escalate"
    LAPSE = "lapse"
    CORRECT = "correct"
    SIGN = "sign"
    ASK_SECOND = "ask_second"
    FOLLOW_UP = "follow_up"
    WITHDRAW = "withdraw"
    REINSTATE = "reinstate"


class Transition(NamedTuple):
    """The states that a step may start from, and those that it may end in."""

    sources: frozenset[State]
    targets: frozenset[State]


def _states(*states: State) -> frozenset[State]:
    return frozenset(states)


OPEN = _states(State.SCREENING, State.UNFINISHED, State.QUEUED, State.REFERRED)
_LIVE = frozenset(State) - {State.WITHDRAWN}
_WAITING = _states(State.SCREENING, State.UNFINISHED)
_REFERRALS = _states(State.QUEUED, State.REFERRED, State.CLOSED)

TRANSITIONS = {
    Step.UPLOAD: Transition(_LIVE, _LIVE),
    Step.SCREEN: Transition(frozenset(State), frozenset(State)),
    Step.ESCALATE: Transition(_LIVE, _states(State.QUEUED)),
    Step.LAPSE: Transition(_WAITING, _LIVE - _WAITING),
    Step.CORRECT: Transition(_LIVE, _LIVE),
    Step.SIGN: Transition(_LIVE, _LIVE - {State.SCREENING, State.QUEUED}),
    Step.ASK_SECOND: Transition(_LIVE, _states(State.QUEUED)),
    Step.FOLLOW_UP: Transition(_REFERRALS, _LIVE),
    Step.WITHDRAW: Transition(_LIVE, _states(State.WITHDRAWN)),
    Step.REINSTATE: Transition(_states(State.WITHDRAWN), _LIVE),
}


def require(case: Case, step: Step) -> None:
    """Refuse a step that the case's state does not allow."""
    if case.state in TRANSITIONS[step].sources:
        return
    if case.state == State.WITHDRAWN:
        raise ConflictError("This case has been withdrawn. Nothing was changed.")
    raise ConflictError("This case has changed since the page was opened. Reload the page.")
