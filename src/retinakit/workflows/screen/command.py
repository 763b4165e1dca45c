"""`retinakit screen`: photographs to results.csv, patients.csv and report.html."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retinakit.clinical.grading import Note, Status
from retinakit.clinical.triage import Outcome
from retinakit.datasets.inputs import Paths, StrPath, collect_inputs
from retinakit.errors import RetinakitError
from retinakit.models.card import Card
from retinakit.reports.screening.report import FIRST_PART, LATER_PARTS, write_report
from retinakit.reports.screening.wording import Wording
from retinakit.runs.batch import Destination, run_batch
from retinakit.runs.scans import Scan
from retinakit.screening.result import RESULT_COLUMNS, Result
from retinakit.screening.visits import VISIT_COLUMNS, Visit, gather_visits
from retinakit.tables.spreadsheet import row_writer, write_table
from retinakit.workflows.screen.job import ScreeningJob, pictures_in, read_outcome

_RESULTS, _PATIENTS = "results.csv", "patients.csv"


@dataclass(frozen=True)
class Screening:
    visits: Sequence[Visit]
    """Most pressing first. Results keep no pictures, and only their findings' probabilities."""

    @property
    def results(self) -> list[Result]:
        return [result for visit in self.visits for result in visit.results]

    @property
    def failed(self) -> int:
        return sum(result.status is Status.ERROR for result in self.results)

    @property
    def problems(self) -> list[tuple[str, str]]:
        """Files that could not be read or did not match the pattern, and why."""
        return sorted(
            (result.image, result.reason)
            for result in self.results
            if result.error or Note.PATTERN_MISMATCH in result.grade.notes
        )

    def __str__(self) -> str:
        statuses = Counter(result.status for result in self.results)
        outcomes = Counter(visit.triage.outcome for visit in self.visits)
        return (
            f"Photographs: {', '.join(f'{statuses[s]} {s}' for s in Status if statuses[s])}\n"
            f"Visits: {', '.join(f'{outcomes[o]} {o}' for o in Outcome if outcomes[o])}"
        )


def screen(
    paths: Paths,
    *,
    out: StrPath,
    model: StrPath | None = None,
    pattern: str | None = None,
    fields_per_eye: int = 1,
    report: bool = True,
    wording: StrPath | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> Screening:
    """Screen files, folders and tables; every input gets one row, whatever is wrong with it.

    An interrupted run resumes when repeated. `scheduler` is the address of a Dask cluster.
    """
    if fields_per_eye < 1:
        raise RetinakitError("The number of fields per eye must be at least 1.")
    scans = [Scan(item) for item in collect_inputs(paths, pattern)]
    words = Wording.read(Path(wording) if wording else None)
    job = ScreeningJob(None if model is None else Path(model).absolute(), with_pictures=report)
    card = Card.read(job.folder)
    destination = Destination(Path(out), [_RESULTS, _PATIENTS, FIRST_PART, LATER_PARTS], overwrite)
    with run_batch(job, scans, destination, "Screening", scheduler=scheduler) as batch:
        results = []
        columns = (*RESULT_COLUMNS, *batch.work.columns)
        with row_writer(batch.folder / _RESULTS, columns) as write:
            for scan, outcome in batch:
                result, row = read_outcome(scan.input, outcome)
                results.append(result)
                write(dict.fromkeys(columns) | row)
        visits = gather_visits(results, fields_per_eye=fields_per_eye)
        write_table(batch.folder / _PATIENTS, VISIT_COLUMNS, (visit.row() for visit in visits))
        if report:
            positions = {id(result): position for position, result in enumerate(results)}
            write_report(
                batch.folder,
                visits,
                lambda result: pictures_in(batch.outcome(positions[id(result)])),
                words=words,
                card=card,
            )
    return Screening(visits)
