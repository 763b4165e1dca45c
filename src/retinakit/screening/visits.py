"""Gather results into visits, and a visit's row in patients.csv."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from retinakit.clinical.diabetic import Diabetic, worst_of
from retinakit.clinical.grading import Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.clinical.matching import id_key, words_of
from retinakit.clinical.triage import Hold, Photograph, Triage, contradictions, triage
from retinakit.screening.near_matches import beside_disease
from retinakit.screening.result import Result
from retinakit.screening.vessels import HashIndex

VISIT_COLUMNS = (
    *("patient", "outcome", "urgency", "findings", "eyes_graded", "site", "visit", "images"),
    *(f"{eye}_{name}" for eye in Eye for name in Diabetic().cells()),
    *("due", "reason"),
)


@dataclass(frozen=True, slots=True)
class Visit:
    """One patient's photographs from one site and day, and their outcome."""

    results: tuple[Result, ...]
    triage: Triage
    due: date | None = None
    """The last day for the referral, retake or next screening. `screen` fills it in."""
    details: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The other columns of the table that listed its photographs."""

    @property
    def identity(self) -> Identity:
        """The ids that its photographs share, as most of them spell the patient's."""
        spellings = Counter(result.identity.patient for result in self.results)
        return max((result.identity for result in self.results), key=lambda x: spellings[x.patient])

    def row(self) -> dict[str, object]:
        """The cells of VISIT_COLUMNS as plain values; None is an empty cell."""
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
            "due": self.due,
            "reason": self.triage.reason,
        }

    def diabetic(self, eye: Eye | None) -> Diabetic:
        """The worst retinopathy and oedema among this eye's graded photographs."""
        graded = (x for x in self.results if x.status is Status.GRADED and x.identity.eye is eye)
        # Retinopathy is not ruled out in an eye that still needs a photograph.
        unseen = [Diabetic()] * (eye in self.triage.eyes_wanted)
        return worst_of([*(result.diabetic for result in graded), *unseen])

    def _repr_html_(self) -> str:
        from retinakit.reports.screening.notebook import visit_html

        return visit_html(self)


def gather_visits(
    results: Iterable[Result], *, fields_per_eye: int = 1, retinopathy_only: bool = False
) -> list[Visit]:
    """Group results by site, patient and visit, and triage each group; most pressing first.

    A photograph with no patient is a visit of its own.
    """
    results = list(results)
    shared, reused = _filed_twice(results)
    groups = list(_groups(results))
    doubted = beside_disease([group for group, _ in groups])
    visits = []
    for position, (group, holds) in enumerate(groups):
        barring = [*holds] or [Hold.DISEASE_NEARBY] * (position in doubted)
        if not reused.isdisjoint(map(id, group)):
            barring.append(Hold.OTHER_VISIT)
        verdict = triage(
            [
                Photograph(x.identity, x.grade, x.diabetic, x.vessels, shared=id(x) in shared)
                for x in group
            ],
            fields_per_eye=fields_per_eye,
            retinopathy_only=retinopathy_only,
            holds=barring,
        )
        visits.append(Visit(tuple(group), verdict))
    return sorted(visits, key=lambda visit: (visit.triage.priority, -_likeliest_referral(visit)))


def _groups(results: Sequence[Result]) -> Iterator[tuple[list[Result], set[Hold]]]:
    """Records that share their ids but contradict each other are parted, and all held back."""
    groups: dict[Hashable, list[Result]] = defaultdict(list)
    for position, result in enumerate(results):
        who = result.identity
        groups[(*_patient_key(who), id_key(who.visit)) if who.patient else position].append(result)
    for group in groups.values():
        holds = contradictions(result.identity for result in group)
        parts: dict[Hashable, list[Result]] = defaultdict(list)
        for result in group:
            who = result.identity
            person = words_of(f"{who.name} {who.birth_date} {who.sex} {who.issuer}")
            key = Hold.OTHER_PERSON in holds and person, Hold.OTHER_DAY in holds and who.taken
            parts[key].append(result)
        if not (group[0].identity.patient or group[0].identity.only_eye):
            holds.add(Hold.NO_PATIENT)
        yield from ((part, holds) for part in parts.values())


def _patient_key(identity: Identity) -> tuple[str, str]:
    return id_key(identity.site), id_key(identity.patient)


def _filed_twice(results: Sequence[Result]) -> tuple[set[int], set[int]]:
    """The `id`s of the results whose picture another patient has too, and another visit."""
    known = [(x, x.vessels) for x in results if x.vessels and x.identity.patient]
    owners = [(_patient_key(x.identity), id_key(x.identity.visit)) for x, _ in known]
    index, shared, reused = HashIndex([vessels.hash for _, vessels in known]), set(), set()
    for owner, (result, vessels) in zip(owners, known, strict=True):
        for other in index.near(vessels.hash):
            if owners[other] != owner and vessels.same_picture(known[other][1]):
                if owners[other][0] != owner[0]:
                    shared.add(id(result))
                    break
                reused.add(id(result))
    return shared, reused


def _likeliest_referral(visit: Visit) -> float:
    return max(result.p_referable or 0 for result in visit.results)
