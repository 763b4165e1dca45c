"""The words and deadlines that nurses and patients read. A clinic replaces any with one file."""

from difflib import get_close_matches
from pathlib import Path
from typing import Self

from retinakit.clinical.conditions import Urgency
from retinakit.clinical.grading import Note
from retinakit.clinical.triage import Outcome, Triage
from retinakit.errors import RetinakitError
from retinakit.settings import Settings, faults_named, read_toml

DEFAULT_WORDING = Path(__file__).with_name("wording.toml")


class Wording(Settings):
    """One field for each table of wording.toml."""

    page: dict[str, str]
    outcomes: dict[str, str]
    actions: dict[str, str]
    urgencies: dict[str, str]
    deadlines: dict[str, str]
    eyes: dict[str, str]
    dr_levels: dict[str, str]
    statuses: dict[str, str]
    notes: dict[str, str]
    conditions: dict[str, str]
    explanations: dict[str, str]

    @classmethod
    def read(cls, path: Path | None = None) -> Self:
        """The English wording, with whatever the file at `path` replaces."""
        tables = read_toml(DEFAULT_WORDING)
        with faults_named(path or DEFAULT_WORDING):
            for name, table in (read_toml(path) if path else {}).items():
                if name not in tables or not isinstance(table, dict):
                    raise RetinakitError(f"{path}: [{name}] is not one of {', '.join(tables)}.")
                for key in table.keys() - tables[name].keys():
                    close = get_close_matches(key, tables[name], n=1, cutoff=0)[0]
                    raise RetinakitError(f'{path}: [{name}] has no {key}. Did you mean "{close}"?')
                tables[name] |= table
            return cls.model_validate(tables)

    def note(self, note: Note) -> str:
        return self.notes[note.name.lower()]

    def action(self, triage: Triage) -> str:
        follow_up = triage.outcome is Outcome.CLEARED and triage.urgency is Urgency.ROUTINE
        return self.actions["follow_up" if follow_up else triage.outcome]

    def deadline(self, triage: Triage) -> str:
        if triage.outcome is Outcome.REFER and triage.urgency:
            return self.deadlines[triage.urgency]
        if triage.outcome is Outcome.CLEARED and triage.urgency is Urgency.ROUTINE:
            return self.deadlines["follow_up"]
        return self.deadlines[triage.outcome]
