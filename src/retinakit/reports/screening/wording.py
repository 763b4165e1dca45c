"""The words and deadlines that nurses and patients read. A clinic replaces any with one file."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from retinakit.clinical.conditions import CONDITION_IDS, Condition, Urgency
from retinakit.clinical.grading import Note
from retinakit.clinical.triage import Hold, Outcome
from retinakit.errors import RetinakitError
from retinakit.settings import Settings, faults_named, read_toml

DEFAULT_WORDING = Path(__file__).with_name("wording.toml")

_BY_CONDITION = ("actions", "deadlines", "days")
_OF_THE_SERVICE = ("service", "letters")  # which checks their keys itself


@dataclass(frozen=True)
class Advice:
    """What to do about a visit, and by when."""

    action: str
    deadline: str
    days: int
    dated: bool = True
    """False if a clinic changed the deadline and gave no days, so that `days` may not match it."""

    def due(self, visit_day: date) -> date:
        """The last day for the action."""
        return visit_day + timedelta(self.days)


class Wording(Settings):
    """A clinic's words and deadlines, with one field for each table of wording.toml."""

    page: dict[str, str]
    outcomes: dict[str, str]
    actions: dict[str, str]
    urgencies: dict[str, str]
    deadlines: dict[str, str]
    days: dict[str, Annotated[int, Field(ge=0, le=3660, strict=True)]]
    holds: dict[str, str]
    eyes: dict[str, str]
    dr_levels: dict[str, str]
    statuses: dict[str, str]
    notes: dict[str, str]
    conditions: dict[str, str]
    explanations: dict[str, str]
    service: dict[str, str]
    letters: dict[str, str]
    undated: frozenset[str] = Field(frozenset(), exclude=True)
    """The deadlines that the clinic's file changes without giving their days."""

    @classmethod
    def read(cls, path: Path | None = None) -> Self:
        """The English wording, with whatever the file at `path` replaces."""
        tables, own = read_toml(DEFAULT_WORDING), read_toml(path) if path else {}
        changed = {}
        tables.update({name: {} for name in _OF_THE_SERVICE})
        with faults_named(path or DEFAULT_WORDING):
            for name, table in own.items():
                if name not in tables or not isinstance(table, dict):
                    raise RetinakitError(f"{path}: [{name}] is not one of {', '.join(tables)}.")
                known = [*tables[name], *(CONDITION_IDS if name in _BY_CONDITION else ())]
                for key in () if name in _OF_THE_SERVICE else table.keys() - known:
                    close = get_close_matches(key, known, n=1, cutoff=0)[0]
                    raise RetinakitError(f'{path}: [{name}] has no {key}. Did you mean "{close}"?')
                changed[name] = {key for key in table if table[key] != tables[name].get(key)}
                tables[name] |= table
            undated = changed.get("deadlines", set()).difference(own.get("days", ()))
            words = cls.model_validate(tables | {"undated": undated})
        if unworded := changed.get("days", set()).difference(own.get("deadlines", ())):
            raise RetinakitError(f"{path}: {lacking('deadlines', unworded)}")
        return words

    def note(self, note: Note) -> str:
        """A note on a photograph, in the clinic's words."""
        return self.notes[note.name.lower()]

    def hold(self, hold: Hold) -> str:
        """Why a visit cannot be cleared, in the clinic's words."""
        return self.holds[hold.name.lower()]

    def advice(
        self, outcome: Outcome, urgency: Urgency | None, findings: Iterable[Condition] = ()
    ) -> Advice:
        """The action and deadline of an outcome. A condition's own apply if they come no later."""
        if outcome is Outcome.REFER:
            level = urgency if urgency and urgency.rank else Urgency.ROUTINE
            # A finding graver than the visit was judged unlikely, or a specialist overruled it.
            own = [x.id for x in findings if x.referable and x.urgency.rank <= level.rank]
            worded = self.actions.keys() | self.deadlines.keys() | self.days.keys()
            keys = [*(key for key in own if key in worded), level]
            key = min(keys, key=lambda key: self.days.get(key, self.days[level]))
            return Advice(
                self.actions.get(key, self.actions[outcome]),
                self.deadlines.get(key, self.deadlines[level]),
                self.days.get(key, self.days[level]),
                (key if key in self.deadlines else level) not in self.undated,
            )
        key = outcome
        if outcome is Outcome.CLEARED and urgency and urgency.rank:
            key = "other_findings" if any(x.referable for x in findings) else "follow_up"
        return Advice(
            self.actions[key], self.deadlines[key], self.days[key], key not in self.undated
        )


def lacking(table: str, keys: Iterable[str]) -> str:
    """Ask for the entries of `table` that must accompany a clinic's changes."""
    names, defaults = sorted(keys), read_toml(DEFAULT_WORDING)[table]
    usual = "; ".join(f'"{key}" = {defaults[key]!r}' for key in names if key in defaults)
    return (
        f"A deadline and its days must agree. Add {', '.join(map(json.dumps, names))} under "
        f"[{table}] too.{f' The defaults are: {usual}.' if usual else ''}"
    )
