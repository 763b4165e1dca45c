"""`retinakit predict`: any model folder's answers for new images, without PyTorch."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from retinakit.clinical.grading import Status
from retinakit.errors import RetinakitError
from retinakit.files import StrPath
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.oct import Slices
from retinakit.models.card import Card, model_folder
from retinakit.models.predictor import Predictor
from retinakit.predictions.masks import MASKS
from retinakit.predictions.writing import (
    failed,
    passed_through,
    predicted,
    renamed,
    result_columns,
    screened,
)
from retinakit.progress import say
from retinakit.runs.batch import run_batch
from retinakit.runs.job import BatchItem, ItemResult, Work, portable
from retinakit.runs.output import Output
from retinakit.runs.scans import Written, collect_scans
from retinakit.screening.screener import Screener
from retinakit.tables.source import Sources, as_sources
from retinakit.tables.spreadsheet import row_writer
from retinakit.workflows.segmentation.predict import mask_work, written_masks

_TABLE = "predictions.csv"


def predict(
    model: StrPath,
    paths: Sources,
    *,
    out: StrPath | None = None,
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    slices: Slices = "middle",
    overwrite: bool = False,
    scheduler: str | None = None,
) -> Written:
    """Apply a model to files, folders, tables or DataFrames. A table's other columns pass through.

    Every input gets a row in the result's `table`, and in `out`/predictions.csv if `out` is given;
    an interrupted run then resumes when repeated. `image` names a table's columns that name files,
    and `images` their folder. `scheduler` is the address of a Dask cluster.
    """
    paths = as_sources(paths, image=image, images=images)
    job = _Predicting(portable(str(model)))
    card = Card.read(job.folder, any_task=True)
    if card.segmentation and out is None:
        raise RetinakitError("A segmentation model writes masks: give their folder as out=.")
    files = [_TABLE, MASKS] if card.segmentation else [_TABLE]
    output = None if out is None else Output(out, files, overwrite=overwrite, inputs=paths)
    scans = collect_scans(paths, slices)
    given = dict.fromkeys(name for scan in scans for name in scan.input.cells)
    names = passed_through(card, [x for x in given if x.casefold() not in ("image", "slice")])
    columns = [
        "image",
        *["slice"] * any(scan.slice for scan in scans),
        *result_columns(card),
        *["fitted"] * bool(card.calibration.fitted_on),
        *dict.fromkeys(names.values()),
    ]
    problems, refused = [], 0
    with run_batch(job, scans, output, "Predicting", scheduler=scheduler) as batch:
        with row_writer(batch.folder / _TABLE, columns) as write:
            for scan, result in batch:
                item = scan.input
                if result.content and card.segmentation:
                    name = f"{item.name} {scan.slice}".rstrip()
                    cells = written_masks(result.content, name, batch.folder)
                elif result.content:
                    cells = json.loads(result.content)
                else:
                    fitted = card.calibration.was_fitted_on(item.path)
                    cells = {**failed(card, result.error), "fitted": fitted}
                if result.error:
                    problems.append((item.name, result.error))
                refused += cells["status"] == Status.NOT_FUNDUS
                key = {"image": item.name, "slice": scan.slice}
                write({**renamed(item.cells, names), **key, **cells})
        if refused:
            say(f"{refused} image(s) are not of the model's kind, and have no prediction.")
        return batch.written(_TABLE, problems)


@dataclass(frozen=True)
class _Predicting:
    model: str

    @property
    def folder(self) -> Path:
        """The model's folder."""
        return model_folder(self.model) or Path(self.model)

    def load(self, *, concurrent: bool) -> Work:
        if (card := Card.read(self.folder, any_task=True)).segmentation:
            return mask_work(self.folder, concurrent=concurrent)
        answer = answerer(self.folder, concurrent=concurrent)

        def run(task: BatchItem) -> ItemResult:
            cells = {**answer(task.source), "fitted": card.calibration.was_fitted_on(task.path)}
            error = str(cells["reason"]) if cells["status"] is Status.ERROR else ""
            return ItemResult(json.dumps(cells).encode(), error)

        return Work(run, f"model {card.fingerprint}")


def answerer(folder: Path, *, concurrent: bool) -> Callable[[ImageSource], Mapping[str, object]]:
    """A function from a picture to its cells of `result_columns`."""
    card = Card.read(folder)
    if card.is_screener:
        # Through the quality checks, so that no unusable photograph is called healthy.
        screener = Screener(folder, concurrent=concurrent)
        return lambda source: screened(card, screener.screen(source))
    predictor = Predictor(folder, concurrent=concurrent)
    return lambda source: predicted(card, *predictor.answer(source))
