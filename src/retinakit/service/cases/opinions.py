"""What a specialist enters on the reading page, and how it is kept when the case changes."""

from collections.abc import Iterator
from typing import Self

from pydantic import BaseModel

from retinakit.service.access.actors import Actor
from retinakit.service.cases.grades import (
    CODES,
    UNGRADABLE,
    gravest,
    model_grade,
    open_readings,
    rivals,
)
from retinakit.service.reporting.summary import code_name
from retinakit.service.storage.schema import Case, Photograph
from retinakit.service.wording import ServiceWording


class Opinion(BaseModel):
    """The fields of the reading page."""

    marks: dict[str, list[str]]
    """By photograph id, its codes."""
    eyes: dict[str, str] = {}
    decision: str = ""
    """Empty to follow the findings; an urgency to refer with; `retake` for new photographs."""
    note: str = ""

    @classmethod
    def proposed(cls, case: Case, reader: Actor) -> Self:
        """Return what the page starts with: the specialists' gravest marks, else the model's."""
        readings = open_readings(case)
        marks = {
            photograph.id: gravest(
                r.marks[photograph.id] for r in readings if photograph.id in r.marks
            )
            or _model_marks(photograph)
            for photograph in case.photographs
        }
        eyes = {photograph.id: photograph.eye or "" for photograph in case.photographs}
        last = case.readings[-1] if case.readings else None
        # A decision is kept only for the one who signed it, and only while it stands.
        own = last is not None and case.signed_at and last.reader_id == reader.user_id
        # A question for a colleague is not a note for the clinic.
        note = next((reading.note for reading in readings if reading.signed), "")
        return cls(
            marks=marks, eyes=eyes, decision=last.decision if last and own else "", note=note
        )

    def applied_to(self, current: Self, shown: Self) -> Self:
        """Return `current` with only the changes that were made to `shown` to give this opinion."""
        marks, eyes = dict(current.marks), dict(current.eyes)
        for key in marks.keys() & self.marks.keys():
            before, entered = set(shown.marks.get(key, ())), self.marks[key]
            added = [code for code in entered if code not in before]
            gone = before.difference(entered).union(*map(rivals, added))
            marks[key] = list(dict.fromkeys([*(c for c in marks[key] if c not in gone), *added]))
        for key in eyes.keys() & self.eyes.keys():
            if self.eyes[key] != shown.eyes.get(key):
                eyes[key] = self.eyes[key]
        changed = {
            name: getattr(self, name)
            for name in ("decision", "note")
            if getattr(self, name).split() != getattr(shown, name).split()
        }
        return current.model_copy(update={"marks": marks, "eyes": eyes, **changed})

    def changes_from(self, earlier: Self, words: ServiceWording) -> Iterator[str]:
        """Describe each way in which this opinion differs from an earlier one."""
        for number, (key, eye) in enumerate(self.eyes.items(), start=1):
            if key not in earlier.eyes:
                yield f"Photograph {number} is new."
                continue
            if eye != (old := earlier.eyes[key]):
                yield f"Photograph {number}: {old or 'no'} eye → {eye or 'no'} eye."
            marks = earlier.marks.get(key, []), self.marks[key]
            if set(marks[0]) != set(marks[1]):
                before, after = (
                    ", ".join(code_name(x, words) for x in codes if x in CODES) for codes in marks
                )
                yield f"Photograph {number}: {before or 'nothing'} → {after or 'nothing'}."
        for number, key in enumerate(earlier.eyes, start=1):
            if key not in self.eyes:
                yield f"What was photograph {number} has been removed or moved."
        for name, label in (("decision", "Decision"), ("note", "Note for the clinic")):
            if (value := getattr(self, name)) != getattr(earlier, name):
                yield f"{label}: {value or 'none'}"


class Snapshot(BaseModel):
    """A case as the reading page showed it. The page sends this back with the opinion."""

    opinion: Opinion
    facts: dict[str, str]
    readings: int

    @classmethod
    def of(cls, case: Case, reader: Actor) -> Self:
        """Take the snapshot of a case that is about to be shown."""
        facts = {
            "patient id": case.patient.identifier,
            "name": case.patient_name,
            "record of having one eye": case.only_eye or "",
            "report of symptoms": case.symptoms,
            "clinic's note": case.note,
            "record of the referral": case.referral,
        }
        return cls(opinion=Opinion.proposed(case, reader), facts=facts, readings=len(case.readings))

    def changes_in(self, case: Case, reader: Actor, words: ServiceWording) -> Iterator[str]:
        """Describe each way in which the case now differs."""
        current = self.of(case, reader)
        for reading in case.readings[self.readings :]:
            verb = "signed" if reading.signed else "asked for a second reading"
            yield f"{reading.reader.full_name} {verb}."
        yield from current.opinion.changes_from(self.opinion, words)
        for fact, value in current.facts.items():
            if value != (old := self.facts.get(fact, "")):
                yield f"The {fact} was “{old or 'none'}”, and is now “{value or 'none'}”."


def _model_marks(photograph: Photograph) -> list[str]:
    if (grade := model_grade(photograph)) is None:
        return []
    return gravest([[finding.id for finding in grade.findings]]) or [UNGRADABLE]
