"""`retinakit predict`: any model folder's answers for new images, without PyTorch."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from retinakit.clinical.grading import Status
from retinakit.datasets.inputs import Paths, StrPath, as_paths
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.oct import Slices
from retinakit.models.card import Card, model_folder
from retinakit.models.predictor import Predictor
from retinakit.predictions.writing import (
    failed,
    passed_through,
    predicted,
    renamed,
    result_columns,
    screened,
)
from retinakit.runs.batch import run_batch
from retinakit.runs.job import BatchItem, ItemResult, Work, portable
from retinakit.runs.output import Output
from retinakit.runs.scans import Written, collect_scans
from retinakit.screening.screener import Screener
from retinakit.tables.spreadsheet import row_writer

_TABLE = "predictions.csv"


def predict(
    model: StrPath,
    paths: Paths,
    *,
    out: StrPath,
    slices: Slices = "middle",
    overwrite: bool = False,
    scheduler: str | None = None,
) -> Written:
    """Every input gets a row in predictions.csv; a table's other columns pass through.

    An interrupted run resumes when repeated. `scheduler` is the address of a Dask cluster.
    """
    paths = as_paths(paths)
    job = _Predicting(portable(str(model)))
    card, scans = Card.read(job.folder), collect_scans(paths, slices)
    given = dict.fromkeys(name for scan in scans for name in scan.input.cells)
    names = passed_through(card, [x for x in given if x.casefold() not in ("image", "slice")])
    columns = [
        "image",
        *["slice"] * any(scan.slice for scan in scans),
        *result_columns(card),
        *["fitted"] * bool(card.calibration.fitted_on),
        *dict.fromkeys(names.values()),
    ]
    output, problems = Output(out, [_TABLE], overwrite=overwrite, inputs=paths), []
    with (
        run_batch(job, scans, output, "Predicting", scheduler=scheduler) as batch,
        row_writer(batch.folder / _TABLE, columns) as write,
    ):
        for scan, outcome in batch:
            item = scan.input
            if outcome.content:
                cells = json.loads(outcome.content)
            else:
                fitted = card.calibration.was_fitted_on(item.path)
                cells = {**failed(card, outcome.error), "fitted": fitted}
            if outcome.error:
                problems.append((item.name, outcome.error))
            write({**renamed(item.cells, names), "image": item.name, "slice": scan.slice, **cells})
    return Written(Path(out, _TABLE), len(scans), problems)


@dataclass(frozen=True)
class _Predicting:
    model: str

    @property
    def folder(self) -> Path:
        return model_folder(self.model) or Path(self.model)

    def load(self, *, concurrent: bool) -> Work:
        card, answer = Card.read(self.folder), answerer(self.folder, concurrent=concurrent)

        def run(task: BatchItem) -> ItemResult:
            cells = {**answer(task.source), "fitted": card.calibration.was_fitted_on(task.path)}
            error = str(cells["reason"]) if cells["status"] is Status.ERROR else ""
            return ItemResult(json.dumps(cells).encode(), error)

        return Work(run, f"model {card.fingerprint}")


def answerer(folder: Path, *, concurrent: bool) -> Callable[[ImageSource], Mapping[str, object]]:
    """From a picture to its cells of `result_columns`."""
    card = Card.read(folder)
    if card.task == "screening":
        # Through the quality checks, so that no unusable photograph is called healthy.
        screener = Screener(folder, concurrent=concurrent)
        return lambda source: screened(card, screener.screen(source))
    predictor = Predictor(folder, concurrent=concurrent)
    return lambda source: predicted(card, predictor.logits(source))
