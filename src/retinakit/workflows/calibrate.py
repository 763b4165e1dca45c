"""`retinakit calibrate`: a copy of a model, tuned to labelled predictions of its own."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from retinakit.datasets.inputs import StrPath
from retinakit.errors import RetinakitError
from retinakit.models.calibration import Calibration
from retinakit.models.card import BUNDLED, Card
from retinakit.predictions.alignment import main_view
from retinakit.predictions.arrays import Flags, Predictions
from retinakit.predictions.guard import digests, in_splits
from retinakit.predictions.reading import read_predictions
from retinakit.predictions.sheet import OWN_SPLIT
from retinakit.runs.output import claim_output
from retinakit.stats.calibration import Goals, fit_classifier, fit_screener
from retinakit.workflows.arguments import as_names, as_path


@dataclass(frozen=True)
class Calibrated:
    model: Path
    calibration: Calibration
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(self.notes)


def calibrate(
    predictions: StrPath,
    *,
    out: StrPath,
    truth: StrPath | None = None,
    model: StrPath | None = None,
    label: str | None = None,
    sensitivity: float = 0.95,
    coverage: float = 0.9,
    positive: Sequence[str] = (),
    images: StrPath | None = None,
    overwrite: bool = False,
) -> Calibrated:
    """`predictions` must come from `model` as it stands, by `predict`, `screen` or `train`."""
    goals = Goals(sensitivity, coverage, as_names(positive))
    path, target = Path(predictions), Path(out) / "model"
    views = read_predictions(path, as_path(truth), label=label)
    screening = "referral" in views
    source = _model_folder(as_path(model), path, screening)
    card = Card.read(source)
    if screening != (card.task == "screening"):
        wanted = "predictions.csv of `predict`" if screening else "results.csv of `screen`"
        raise RetinakitError(f"{source} is a {card.task} model: give it the {wanted}.")
    for kept in (source, path):
        if kept.resolve().is_relative_to(target.resolve()):
            raise RetinakitError(f"{target} would replace {kept}. Choose another --out.")
    if target.resolve().is_relative_to(source.resolve()):
        raise RetinakitError(f"{target} lies inside the model. Choose another --out.")

    table = main_view(views)
    if len(table.runs) > 1 or ("run" in table.rows and table.rows["run"].nunique() > 1):
        raise RetinakitError(f"{path} holds several runs, and a calibration belongs to one model.")
    usable, notes = _usable(table)
    views = {name: view.take(usable) for name, view in views.items()}
    table = main_view(views)
    if screening:
        fit = fit_screener(views, card.calibration, goals)
    else:
        chose = in_splits(table, "val")
        fit = fit_classifier(table, card, goals, ~(chose | (path.name == "validation.csv")))

    fitted_on = sorted({*card.calibration.fitted_on, *digests(table, as_path(images))})
    calibration = fit.calibration.model_copy(update={"fitted_on": fitted_on})
    notes = [*table.notes, *notes, *fit.notes]
    notes.append(f"These {len(table)} rows are no test of the new model: evaluate it on others.")
    record = {"rows": len(table), "sensitivity": sensitivity, "notes": fit.notes}
    # The card's figures were measured at the old thresholds.
    earlier = card.figures.get("before_calibration", card.figures)
    figures = {"calibration": record, "before_calibration": earlier}
    claim_output(target.parent, [target.name], overwrite=overwrite)
    # The card comes last, so that an interrupted copy is no model.
    shutil.copytree(source, target, ignore=lambda *_: ["card.json"], copy_function=shutil.copyfile)
    target.chmod(0o755)  # the bundled model may be installed read-only
    card.model_copy(update={"calibration": calibration, "figures": figures}).write(target)
    return Calibrated(target, calibration, tuple(notes))


def _model_folder(given: Path | None, predictions: Path, screening: bool) -> Path:
    if given or screening:
        return given or BUNDLED
    if (beside := predictions.with_name("model")).is_dir():
        return beside
    raise RetinakitError(f"Name the model that made {predictions} with --model.")


def _usable(table: Predictions) -> tuple[Flags, list[str]]:
    trained = in_splits(table, "train", columns=[OWN_SPLIT])
    tested = in_splits(table, "test")
    left_out = {
        "ungraded, and never cleared at any threshold": ~table.graded,
        "that trained the model": trained,
        "kept for the test": tested & (table.graded & ~trained & ~tested).any(),
    }
    usable = ~np.any(list(left_out.values()), axis=0)
    notes = [f"Left out {rows.sum()} {why}." for why, rows in left_out.items() if rows.any()]
    if not usable.any():
        raise RetinakitError(f"{table.source} has no row to calibrate on. {' '.join(notes)}")
    return usable, notes
