"""`retinakit predict`: any model folder's answers for new images, without PyTorch."""

from collections.abc import Callable, Mapping
from pathlib import Path

from retinakit.clinical.grading import Status
from retinakit.datasets.inputs import Paths, StrPath
from retinakit.datasets.spreadsheet import row_writer
from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.oct import Slices
from retinakit.models.card import Card, model_folder
from retinakit.models.predictor import Predictor
from retinakit.screening.screener import Screener
from retinakit.workflows.output import claim_output
from retinakit.workflows.predict_inputs import Written, collect_scans, each_scan
from retinakit.workflows.predict_table import (
    failed,
    passed_through,
    predicted,
    renamed,
    result_columns,
    screened,
)


def predict(
    model: StrPath,
    paths: Paths,
    *,
    out: StrPath,
    slices: Slices = "middle",
    overwrite: bool = False,
) -> Written:
    """Every input gets a row in predictions.csv; a table's other columns pass through."""
    folder = model_folder(str(model)) or Path(model)
    card, scans = Card.read(folder), collect_scans(paths, slices)
    answer = answerer(folder, concurrent=len(scans) > 1)
    given = dict.fromkeys(name for scan in scans for name in scan.input.cells)
    names = passed_through(card, [x for x in given if x.casefold() not in ("image", "slice")])
    columns = [
        "image",
        *["slice"] * any(scan.slice for scan in scans),
        *result_columns(card),
        *["fitted"] * bool(card.calibration.fitted_on),
        *dict.fromkeys(names.values()),
    ]
    path, problems = Path(out, "predictions.csv"), []
    claim_output(path.parent, [path.name], overwrite=overwrite)
    # A table that an interruption cut short must not pass for a whole one.
    partial = path.with_suffix(".partial")
    with row_writer(partial, columns) as write:
        for scan, cells in each_scan(answer, scans, "Predicting"):
            item = scan.input
            if isinstance(cells, UnreadableImageError):
                cells = failed(card, str(cells))
            if cells["status"] is Status.ERROR:
                problems.append((item.name, str(cells["reason"])))
            fitted = card.calibration.was_fitted_on(item.path)
            own = {"image": item.name, "slice": scan.slice, "fitted": fitted}
            write({**renamed(item.cells, names), **own, **cells})
    partial.replace(path)
    return Written(path, len(scans), problems)


def answerer(folder: Path, *, concurrent: bool) -> Callable[[ImageSource], Mapping[str, object]]:
    """From a picture to its cells of `result_columns`."""
    card = Card.read(folder)
    if card.task == "screening":
        # Through the quality checks, so that no unusable photograph is called healthy.
        screener = Screener(folder, concurrent=concurrent)
        return lambda source: screened(card, screener.screen(source))
    predictor = Predictor(folder, concurrent=concurrent)
    return lambda source: predicted(card, predictor.logits(source))
