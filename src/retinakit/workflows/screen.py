"""`retinakit screen`: photographs to results.csv, patients.csv and report.html."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from retinakit.clinical.grading import Note, Status
from retinakit.clinical.triage import Outcome
from retinakit.datasets.inputs import Input, Paths, StrPath, collect_inputs
from retinakit.datasets.spreadsheet import row_writer, write_table
from retinakit.errors import RetinakitError
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.reports.screening import ScreeningReport
from retinakit.reports.wording import Wording
from retinakit.screening.result import RESULT_COLUMNS, Result
from retinakit.screening.screener import Screener
from retinakit.screening.visits import VISIT_COLUMNS, Visit, gather_visits
from retinakit.workflows.output import claim_output

_OUTPUTS = ("results.csv", "patients.csv", "report.html")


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
) -> Screening:
    """Screen files, folders and tables; every input gets one row, whatever is wrong with it."""
    if fields_per_eye < 1:
        raise RetinakitError("The number of fields per eye must be at least 1.")
    out = Path(out)
    inputs = collect_inputs(paths, pattern)
    words = Wording.read(Path(wording) if wording else None)
    screener = Screener(model, concurrent=len(inputs) > 1)
    claim_output(out, _OUTPUTS, overwrite=overwrite)

    with closing(ScreeningReport(words, screener.card)) as page:

        def screen_one(item: Input) -> Result:
            result = screener.screen(item.path, name=item.name, identity=item.identity)
            if report:
                page.add_pictures(result)
            return result.noting(Note.PATTERN_MISMATCH) if item.unmatched else result

        results = []
        columns = (*RESULT_COLUMNS, *screener.calibration_columns)
        with row_writer(out / "results.csv", columns) as write:
            screened = track(map_in_order(screen_one, inputs), "Screening", len(inputs))
            for item, result in zip(inputs, screened, strict=True):
                write({**result.row(), **screener.calibration_cells(result, item.path)})
                results.append(_slimmed(result))
        visits = gather_visits(results, fields_per_eye=fields_per_eye)
        write_table(out / "patients.csv", VISIT_COLUMNS, (visit.row() for visit in visits))
        if report:
            page.write(out / "report.html", visits)
    return Screening(visits)


def _slimmed(result: Result) -> Result:
    kept = {finding.id: result.probabilities[finding.id] for finding in result.findings}
    return replace(result, probabilities=kept, picture=None, heat=None)
