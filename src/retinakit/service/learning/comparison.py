"""Two models on the signed cases that no export lets them train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from retinakit.clinical.conditions import Urgency
from retinakit.parallel import map_in_order
from retinakit.screening.screener import Screener
from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.grades import shows_disease
from retinakit.service.errors import ConflictError
from retinakit.service.learning.models import active_screener, find_model, screener_of
from retinakit.service.learning.signed import graded_by_reader, signed_cases
from retinakit.service.programme import Programme
from retinakit.service.reporting.share import Share
from retinakit.service.storage.schema import Case, now

MOST_CASES = 500  # a few minutes' work


@dataclass(frozen=True)
class _Trial:
    diseased: bool
    urgent: bool
    ungraded: bool
    referred: bool


def compare_models(programme: Programme, actor: Actor, model_id: str) -> dict[str, Any]:
    """Run a candidate and the model in use afresh, and keep the figures with the candidate."""
    with programme.database.read() as session:
        if (model := find_model(session, model_id)).active:
            raise ConflictError("That model is the one in use.")
    # One case a patient, the latest, so that the intervals count independent people.
    latest: dict[str, Case] = {}
    for case in islice(filter(graded_by_reader, signed_cases(programme, "test")), MOST_CASES):
        latest.setdefault(case.patient_id, case)
    cases = list(latest.values())
    comparison = {
        "at": now().isoformat(),
        "cases": len(cases),
        "current": _figures(programme, active_screener(programme), cases),
        "candidate": _figures(programme, screener_of(programme, model.id), cases),
    }
    with programme.database.write() as session:
        find_model(session, model.id).comparison = comparison
        record(session, actor, "compared model", model.id)
    return comparison


def _figures(programme: Programme, screener: Screener, cases: Sequence[Case]) -> dict[str, Any]:
    def attempt(case: Case) -> _Trial:
        read = graded_by_reader(case)
        referable = [screener.screen(programme.vault.path(p.id)).referable for p, _ in read]
        diseased = any(shows_disease(codes) for _, codes in read)
        return _Trial(
            diseased=diseased,
            urgent=diseased and case.urgency == Urgency.URGENT,
            ungraded=None in referable,
            referred=None in referable or any(referable),
        )

    trials = list(map_in_order(attempt, cases))
    shares = {
        "Diseased patients referred": Share.among(t.referred for t in trials if t.diseased),
        "Urgent patients referred": Share.among(t.referred for t in trials if t.urgent),
        "Healthy patients cleared": Share.among(not t.referred for t in trials if not t.diseased),
        "Patients with an ungraded photograph": Share.among(t.ungraded for t in trials),
    }
    return {
        "fingerprint": screener.card.fingerprint,
        "name": screener.card.name,
        "figures": {name: share.with_interval() for name, share in shares.items()},
    }
