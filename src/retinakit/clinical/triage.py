"""The outcome of one patient's visit."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from retinakit.clinical.conditions import Condition, Urgency, highest_urgency, most_urgent_first
from retinakit.clinical.grading import Grade, Status
from retinakit.clinical.identity import Eye, Identity


class Outcome(StrEnum):
    """In the order that needs attention."""

    REFER = "refer"
    RETAKE = "retake"
    INCOMPLETE = "incomplete"
    CLEARED = "cleared"


@dataclass(frozen=True)
class Triage:
    outcome: Outcome
    findings: tuple[Condition, ...]
    eyes_graded: tuple[Eye, ...]
    eyes_wanted: tuple[Eye, ...]
    """Those that still lack a graded photograph that the protocol asks for."""

    @property
    def urgency(self) -> Urgency | None:
        return highest_urgency(self.findings)

    @property
    def priority(self) -> tuple[int, int]:
        """Sorts the most pressing visit first."""
        return list(Outcome).index(self.outcome), -self.urgency.rank if self.urgency else 0


def triage(photographs: Sequence[tuple[Identity, Grade]], *, fields_per_eye: int = 1) -> Triage:
    """Cleared only when nothing is referable and each eye has its graded fields."""
    fields: dict[Eye, set[str | int]] = {eye: set() for eye in Eye}
    for position, (identity, grade) in enumerate(photographs):
        if identity.eye and grade.status is Status.GRADED:
            fields[identity.eye].add(identity.field.casefold() or position)
    wanted = tuple(eye for eye in _eyes_to_see(photographs) if len(fields[eye]) < fields_per_eye)

    if any(grade.referable for _, grade in photographs):
        outcome = Outcome.REFER
    elif not wanted:
        outcome = Outcome.CLEARED
    elif any(g.status is Status.RETAKE and i.eye in (*wanted, None) for i, g in photographs):
        outcome = Outcome.RETAKE
    else:
        outcome = Outcome.INCOMPLETE

    findings = most_urgent_first(finding for _, grade in photographs for finding in grade.findings)
    # One eye's "normal" must not stand for the patient, unless that is the whole story.
    notable = tuple(finding for finding in findings if finding.needs_attention)
    if notable or outcome is not Outcome.CLEARED:
        findings = notable
    return Triage(outcome, findings, tuple(eye for eye in Eye if fields[eye]), wanted)


def _eyes_to_see(photographs: Sequence[tuple[Identity, Grade]]) -> list[Eye]:
    recorded = {identity.only_eye for identity, _ in photographs} - {None}
    # A photograph of the other eye disproves the record.
    seen = recorded | {identity.eye for identity, _ in photographs}
    return [eye for eye in Eye if not recorded or eye in seen]
