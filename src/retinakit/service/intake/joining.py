"""Which case photographs belong to, and the question that a person answers before they join one."""

import random
from collections.abc import Sequence

from sqlalchemy.orm import Session

from retinakit.service.cases.states import State
from retinakit.service.config import Config
from retinakit.service.errors import QuestionError
from retinakit.service.reporting.summary import headline, local_time
from retinakit.service.storage.schema import Case, Patient, new_id, now
from retinakit.service.wording import ServiceWording

NEW_VISIT = "new"


def new_case(session: Session, patient: Patient, config: Config) -> Case:
    """Start an empty case, and draw whether it is sampled."""
    case = Case(
        id=new_id(),
        patient=patient,
        site=patient.site,
        state=State.SCREENING,
        created_at=now(),
        sampled=random.random() < config.review_share,
        all_photographs=[],
        readings=[],
    )
    session.add(case)
    session.flush()
    return case


def chosen_case(
    words: ServiceWording, patient: Patient, cases: Sequence[Case], answer: str, name: str = ""
) -> Case | None:
    """Return the case that `answer` names, or None for a new visit. Without an answer, ask.

    `name` is one that was typed and is not the patient's.
    """
    if answer in (choices := {NEW_VISIT: None} | {case.id: case for case in cases}):
        return choices[answer]
    who = ", ".join(filter(None, (patient.name, str(patient.birth_date or ""))))
    question = [
        words.say("The id {id} belongs to {who}.", id=patient.identifier, who=who)
        if who
        else words.say("The id {id} is already in use, with no name.", id=patient.identifier),
        words.say("You typed the name {name}.", name=name) if name else "",
        words.say("If this is someone else, correct the id. Nothing has been stored yet."),
    ]
    answers = {
        case.id: words.say(
            "Add to the visit of {time} ({about})",
            time=local_time(case.created_at),
            about=", ".join(filter(None, (case.name, headline(case, words)))),
        )
        for case in reversed(cases)
    }
    answers[NEW_VISIT] = words.say("The same person, but a separate visit")
    raise QuestionError(" ".join(filter(None, question)), answers)
