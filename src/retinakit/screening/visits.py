"""Gather results into visits, and a visit's row in patients.csv."""

from collections.abc import Iterable
from dataclasses import dataclass

from retinakit.clinical.diabetic import Diabetic, worst_of
from retinakit.clinical.grading import Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.clinical.triage import Triage, triage
from retinakit.screening.result import Result

VISIT_COLUMNS = (
    "patient",
    "outcome",
    "urgency",
    "findings",
    "eyes_graded",
    "site",
    "visit",
    "images",
    *(f"{eye}_{name}" for eye in Eye for name in Diabetic().cells()),
)


@dataclass(frozen=True, slots=True)
class Visit:
    results: tuple[Result, ...]
    triage: Triage

    @property
    def identity(self) -> Identity:
        return self.results[0].identity

    def row(self) -> dict[str, object]:
        return {
            "patient": self.identity.patient,
            "outcome": self.triage.outcome,
            "urgency": self.triage.urgency,
            "findings": ";".join(finding.id for finding in self.triage.findings),
            "eyes_graded": len(self.triage.eyes_graded),
            "site": self.identity.site,
            "visit": self.identity.visit,
            "images": ";".join(result.image for result in self.results),
            **{f"{eye}_{x}": cell for eye in Eye for x, cell in self.diabetic(eye).cells().items()},
        }

    def diabetic(self, eye: Eye) -> Diabetic:
        graded = (result for result in self.results if result.status is Status.GRADED)
        return worst_of(result.diabetic for result in graded if result.identity.eye is eye)


def gather_visits(results: Iterable[Result], *, fields_per_eye: int = 1) -> list[Visit]:
    """Most pressing first. A photograph with no patient is a visit of its own."""
    groups: dict[object, list[Result]] = {}
    for position, result in enumerate(results):
        who = result.identity
        key = (who.site, who.patient, who.visit) if who.patient else position
        groups.setdefault(key, []).append(result)
    visits = [
        Visit(
            tuple(group),
            triage([(each.identity, each.grade) for each in group], fields_per_eye=fields_per_eye),
        )
        for group in groups.values()
    ]
    return sorted(visits, key=lambda visit: (visit.triage.priority, -_likeliest_referral(visit)))


def _likeliest_referral(visit: Visit) -> float:
    return max(result.p_referable or 0 for result in visit.results)
