"""`retinakit screen`: photographs to results.csv, patients.csv, patients.xlsx and report.html."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from html import escape
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from retinakit.clinical.dates import day_in
from retinakit.clinical.grading import Note, Status
from retinakit.clinical.triage import Outcome
from retinakit.datasets.inputs import Input, collect_inputs
from retinakit.errors import RetinakitError
from retinakit.files import StrPath
from retinakit.models.card import Card
from retinakit.reports.screening.report import FIRST_PART, LATER_PARTS, write_report
from retinakit.reports.screening.summary import camera_warnings
from retinakit.reports.screening.wording import Wording, lacking
from retinakit.reports.screening.workbook import WORKBOOK, write_workbook
from retinakit.runs.batch import Batch, run_batch
from retinakit.runs.output import Output
from retinakit.runs.scans import Scan, Written
from retinakit.screening.result import RESULT_COLUMNS, Result
from retinakit.screening.visits import VISIT_COLUMNS, Visit, gather_visits
from retinakit.tables.source import Sources, as_sources
from retinakit.tables.spreadsheet import row_writer, write_table
from retinakit.workflows.screen import remarks
from retinakit.workflows.screen.job import ScreeningJob, pictures_in, read_result

if TYPE_CHECKING:
    import pandas as pd

_RESULTS, _PATIENTS = "results.csv", "patients.csv"


@dataclass(frozen=True)
class Screening:
    """What `screen` found."""

    visits: Sequence[Visit] = field(repr=False)
    """Most pressing first. Results keep no pictures, and only their findings' probabilities."""
    remarks: Sequence[str]
    """Lines about the batch as a whole, such as how its names were read."""
    _tables: tuple[Written, Written] = field(repr=False)

    @cached_property
    def table(self) -> "pd.DataFrame":
        """results.csv as a DataFrame, with ids as text, and `site` and `visit` if there are any."""
        table = self._tables[0].table
        for name in ("site", "visit"):
            ids = {result.image: getattr(result.identity, name) for result in self.results}
            if any(ids.values()):
                table[name] = table["image"].map(ids).fillna("")
        return table

    @property
    def patients(self) -> "pd.DataFrame":
        """patients.csv as a DataFrame, with ids as text."""
        return self._tables[1].table

    @property
    def results(self) -> list[Result]:
        """Those of every visit, in the order of `visits`."""
        return [result for visit in self.visits for result in visit.results]

    @property
    def failed(self) -> int:
        """How many files could not be read."""
        return sum(result.status is Status.ERROR for result in self.results)

    @property
    def problems(self) -> list[tuple[str, str]]:
        """Files that could not be read or did not match the pattern, and why."""
        return sorted(
            (result.image, result.reason)
            for result in self.results
            if result.error or Note.PATTERN_MISMATCH in result.grade.notes
        )

    @property
    def held_back(self) -> list[tuple[str, str]]:
        """Patients whose visits are unfinished or in doubt, and why. Those in doubt come first."""
        held = [visit for visit in self.visits if visit.identity.patient and visit.triage.reason]
        return [
            (f"Patient {_label(visit)} ({visit.triage.outcome})", visit.triage.reason)
            for visit in sorted(held, key=lambda visit: not visit.triage.holds)
        ]

    def __str__(self) -> str:
        statuses = Counter(result.status for result in self.results)
        outcomes = Counter(visit.triage.outcome for visit in self.visits)
        return (
            f"Photographs: {', '.join(f'{statuses[s]} {s}' for s in Status if statuses[s])}\n"
            f"Visits: {', '.join(f'{outcomes[o]} {o}' for o in Outcome if outcomes[o])}"
        )

    def _repr_html_(self) -> str:
        shown = ["patient", "outcome", "urgency", "findings", "due", "reason"]
        table = self.patients[shown].to_html(max_rows=20)
        text = escape("\n".join([str(self), *self.remarks]))
        return f'<pre style="white-space: pre-wrap">{text}</pre>{table}'


def screen(
    paths: Sources,
    *,
    out: StrPath | None = None,
    model: StrPath | None = None,
    pattern: str | None = None,
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    fields_per_eye: int = 1,
    retinopathy_only: bool = False,
    report: bool = True,
    wording: StrPath | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> Screening:
    """Screen files, folders, tables and DataFrames; every input gets a row, even if it fails.

    Files are written only with `out`, and then an interrupted run resumes when repeated.
    `scheduler` is the address of a Dask cluster.
    """
    if fields_per_eye < 1:
        raise RetinakitError("The number of fields per eye must be at least 1.")
    sources = as_sources(paths, image=image, images=images)
    inputs = collect_inputs(sources, pattern)
    words = Wording.read(Path(wording) if wording else None)
    report = report and out is not None
    job = ScreeningJob(None if model is None else Path(model).absolute(), with_pictures=report)
    card = Card.read(job.folder)
    names = [_RESULTS, _PATIENTS, WORKBOOK, FIRST_PART, LATER_PARTS]
    read = [*sources, wording, model]
    output = None if out is None else Output(out, names, overwrite=overwrite, inputs=read)
    with run_batch(job, list(map(Scan, inputs)), output, "Screening", scheduler=scheduler) as batch:
        results = _write_results(batch, job, card)
        place = {id(result): position for position, result in enumerate(results)}
        visits = gather_visits(
            results, fields_per_eye=fields_per_eye, retinopathy_only=retinopathy_only
        )
        listed = [[inputs[place[id(result)]] for result in visit.results] for visit in visits]
        details = list(map(_other_cells, listed))
        visits = _scheduled(visits, details, words)
        write_table(batch.folder / _PATIENTS, VISIT_COLUMNS, (visit.row() for visit in visits))
        if report:
            write_workbook(batch.folder, visits, words)
            write_report(
                batch.folder,
                visits,
                lambda result: pictures_in(batch.outcome(place[id(result)])),
                words=words,
                card=card,
            )
        tables = batch.written(_RESULTS, []), batch.written(_PATIENTS, [])
    said = [*remarks.on_names(inputs, results, pattern), *remarks.on_columns(details)]
    if words.undated:
        said.append(f"{wording}: {lacking('days', words.undated)} Until then they get no due date.")
    return Screening(visits, [*said, *camera_warnings(visits, words)], tables)


def _write_results(batch: Batch, job: ScreeningJob, card: Card) -> list[Result]:
    columns, results = (*RESULT_COLUMNS, "model", *batch.work.columns), []
    model = {"model": f"{card.name} {card.fingerprint}"}
    with row_writer(batch.folder / _RESULTS, columns) as write:
        for scan, outcome in batch:
            result, row = read_result(scan.input, outcome, job.folder)
            results.append(result)
            write(dict.fromkeys(columns) | row | model)
    return results


def _other_cells(inputs: Sequence[Input]) -> dict[str, list[str]]:
    """The different cells that one visit's rows have in each column that gives no id."""
    names = dict.fromkeys(name for item in inputs for name in item.other_columns)
    return {
        name: list(dict.fromkeys(cell for item in inputs if (cell := item.cells.get(name))))
        for name in names
    }


def _scheduled(
    visits: Sequence[Visit], details: Sequence[Mapping[str, list[str]]], words: Wording
) -> list[Visit]:
    """With due dates and details. Among equally urgent visits, the one due soonest comes first."""
    today, scheduled = date.today(), []
    for visit, cells in zip(visits, details, strict=True):
        verdict = visit.triage
        advice = words.advice(verdict.outcome, verdict.urgency, verdict.findings)
        due = advice.due(min(day_in(visit.identity.visit) or today, today))
        joined = {name: " / ".join(texts) for name, texts in cells.items() if texts}
        rank = verdict.priority, advice.days, due
        scheduled.append((rank, replace(visit, due=due if advice.dated else None, details=joined)))
    return [visit for _, visit in sorted(scheduled, key=itemgetter(0))]


def _label(visit: Visit) -> str:
    who = visit.identity
    return ", ".join(filter(None, (who.patient, who.site, who.visit)))
