"""How each site is doing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median
from typing import Any

from sqlalchemy import Row, func, select

from retinakit.clinical.grading import Status
from retinakit.clinical.triage import Outcome
from retinakit.service.programme import Programme
from retinakit.service.reporting.share import Share
from retinakit.service.storage.schema import Case, Photograph, Site, now


@dataclass(frozen=True)
class SiteActivity:
    """One site's figures."""

    site: str
    cases: int
    retakes: Share
    """Of screened photographs, those that the model could not grade."""
    referred: Share
    signed: int
    turnaround: timedelta | None
    """The median, from first joining the queue to the first signature."""
    agreement: Share
    """Of signed cases that both model and reader referred or cleared, those with one outcome."""
    missed: Share
    """Of signed cases that the model cleared, those that the reader referred."""
    waiting: int
    """Now, whatever the period; as are the next two."""
    longest_wait: timedelta | None
    undelivered: int


def site_activity(programme: Programme, days: int | None = None) -> list[SiteActivity]:
    """Count each site's cases of the last `days`, or of all time. Withdrawn ones are left out."""
    recent = Case.created_at >= (now() - timedelta(days=days) if days else datetime.min)
    recent &= Case.withdrawn_on.is_(None)
    status = Photograph.result[("row", "status")].as_string()
    photographs = (
        select(Case.site_id, func.count().filter(status != Status.GRADED.value), func.count(status))
        .join(Photograph)
        .where(recent)
    )
    backlog = select(
        Case.site_id,
        func.count(Case.queue_rank),
        func.min(Case.queued_at).filter(Case.queue_rank.is_not(None)),
        func.count(Case.deliver_at),
    )
    outcomes = select(
        Case.site_id,
        Case.outcome,
        Case.model_outcome,
        Case.first_queued_at,
        Case.first_signed_at,
        Case.signed_at,
    )
    with programme.database.read() as session:
        sites = session.scalars(select(Site).order_by(Site.name)).all()
        retakes = {
            s: Share(n, of) for s, n, of in session.execute(photographs.group_by(Case.site_id))
        }
        backlogs = {s: rest for s, *rest in session.execute(backlog.group_by(Case.site_id))}
        cases = defaultdict(list)
        for row in session.execute(outcomes.where(recent)):
            cases[row.site_id].append(row)
    return [
        _activity(site, cases[site.id], retakes.get(site.id, Share(0, 0)), backlogs.get(site.id))
        for site in sites
    ]


def _activity(
    site: Site, cases: Sequence[Row[*tuple[Any, ...]]], retakes: Share, backlog: list[Any] | None
) -> SiteActivity:
    waiting, oldest, undelivered = backlog or (0, None, 0)
    signed = [case for case in cases if case.signed_at]
    spans = [(case.first_queued_at, case.first_signed_at) for case in cases]
    waits = [
        (end - start).total_seconds() for start, end in spans if start and end and start <= end
    ]
    decisive = {Outcome.REFER, Outcome.CLEARED}
    judged = [case for case in signed if {case.outcome, case.model_outcome} <= decisive]
    cleared = [case for case in signed if case.model_outcome == Outcome.CLEARED]
    return SiteActivity(
        site=site.name,
        cases=len(cases),
        retakes=retakes,
        referred=Share.among(case.outcome == Outcome.REFER for case in cases),
        signed=len(signed),
        turnaround=timedelta(seconds=median(waits)) if waits else None,
        agreement=Share.among(case.outcome == case.model_outcome for case in judged),
        missed=Share.among(case.outcome == Outcome.REFER for case in cleared),
        waiting=waiting,
        longest_wait=now() - oldest if oldest else None,
        undelivered=undelivered if site.pacs_host else 0,
    )
