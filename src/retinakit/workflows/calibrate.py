"""`retinakit calibrate`: a copy of a model, tuned to labelled predictions of its own."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from retinakit.errors import RetinakitError
from retinakit.files import StrPath
from retinakit.models.calibration import Calibration
from retinakit.models.card import BUNDLED, Card, model_folder
from retinakit.predictions.alignment import main_question
from retinakit.predictions.arrays import REFERRAL, Flags, Predictions, Questions
from retinakit.predictions.general import score_columns
from retinakit.predictions.guard import check_made_by, digests, in_splits, models_named
from retinakit.predictions.reading import questions_of, taking, with_implied_target
from retinakit.predictions.screener_targets import REFERABLE_DR
from retinakit.predictions.screening import is_screening
from retinakit.predictions.sheet import OWN_SPLIT, SCORE_PREFIX, Scoring, Sheet, read_sheet
from retinakit.reports.evaluation.notebook import calibration_html
from retinakit.runs.output import Output
from retinakit.stats.calibration.classifier import (
    check_classes,
    fit_classifier,
    fit_classifier_target,
)
from retinakit.stats.calibration.fit import Fit, OperatingPoint
from retinakit.stats.calibration.screener import fit_screener, fit_screener_targets
from retinakit.tables.source import SourceLike, as_source
from retinakit.workflows.arguments import as_names, as_path


@dataclass(frozen=True)
class Calibrated:
    """What `calibrate` fitted."""

    model: Path | None
    """The new model folder, if there was an `out` to write it in."""
    calibration: Calibration = field(repr=False)
    notes: tuple[str, ...]
    points: tuple[OperatingPoint, ...]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each fitted threshold, with the cases and controls that reach it."""
        rows = [
            (x.name, x.threshold, len(x.cases), len(x.controls), *x.flagged) for x in self.points
        ]
        counts = ["cases", "controls", "cases_flagged", "controls_flagged"]
        return pd.DataFrame(rows, columns=["target", "threshold", *counts])

    def __str__(self) -> str:
        return "\n".join(self.notes)

    def _repr_html_(self) -> str:
        return calibration_html(self.notes, self.points)


def calibrate(
    predictions: SourceLike,
    *,
    out: StrPath | None = None,
    truth: SourceLike | None = None,
    model: StrPath | None = None,
    label: str | None = None,
    target: str | None = None,
    positive: Sequence[str] = (),
    sensitivity: float = 0.95,
    coverage: float = 0.9,
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    overwrite: bool = False,
) -> Calibrated:
    """Fit a model's temperature, thresholds and conformal sets, or one `target`'s threshold.

    `predictions` must come from the model as it stands, by `screen`, `predict` or `train`.
    With `out`, the tuned copy of the model is written to `out/model`.
    """
    fit = Fit(sensitivity, coverage)
    scoring = Scoring.of(label, target, as_names(positive))
    labels = None if truth is None else as_source(truth, image=image, images=images)
    sheet = read_sheet(predictions, labels, columns=scoring.columns)
    source = _model_of(sheet, model)
    card = Card.read(source)
    check_made_by(sheet, card)
    output = None if out is None else _output(out, source, overwrite, [predictions, truth])

    scoring = with_implied_target(scoring, [sheet])
    questions = questions_of(sheet, scoring)
    usable, left_out = _usable(main_question(questions), screening=is_screening(sheet))
    table = main_question(questions := taking(questions, usable))
    calibration = _fitted(fit, questions, sheet.at(table.rows.index), card, scoring)
    fitted_on = sorted({*card.calibration.fitted_on, *digests(table, as_path(images))})
    calibration = calibration.model_copy(update={"fitted_on": fitted_on})
    caution = f"These {len(table)} rows are no test of the new model: evaluate it on others."
    notes = (*table.notes, *left_out, *fit.notes, caution)
    if output is None:
        return Calibrated(None, calibration, notes, tuple(fit.points))

    record = {"rows": len(table), "sensitivity": sensitivity, "notes": fit.notes}
    # The card's figures were measured at the old thresholds.
    earlier = card.figures.get("before_calibration", card.figures)
    figures = {"calibration": record, "before_calibration": earlier}
    with output.writing() as folder:
        # File by file, since the bundled model's folders may be read-only.
        for file in filter(Path.is_file, source.rglob("*")):
            copy = folder / "model" / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        card = card.model_copy(update={"calibration": calibration, "figures": figures})
        card.write(folder / "model")
    return Calibrated(output.folder / "model", calibration, notes, tuple(fit.points))


def _model_of(sheet: Sheet, given: StrPath | None) -> Path:
    """The folder `given`; or the one that the table names, if it is bundled or beside the table."""
    if given is not None:
        return model_folder(str(given)) or Path(given)
    path, named = sheet.faults.source, models_named(sheet)
    beside = path.with_name("model")
    at_hand = [beside] if path.is_file() and (beside / "card.json").is_file() else []
    if at_hand and not named and not is_screening(sheet):
        return beside
    for folder in (BUNDLED, *at_hand):
        if Card.read(folder).fingerprint in named:
            return folder
    known = f"is from {', '.join(named.values())}" if named else "does not name its model"
    raise RetinakitError(f"{path} {known}. Give that model's folder with --model.")


def _output(out: StrPath, model: Path, overwrite: bool, tables: Sequence[object]) -> Output:
    if model.resolve() in Path(out, "model").resolve().parents:
        raise RetinakitError(f"{Path(out, 'model')} lies inside the model. Choose another --out.")
    return Output(out, ["model"], overwrite=overwrite, inputs=[model, *model.rglob("*"), *tables])


def _usable(table: Predictions, *, screening: bool) -> tuple[Flags, list[str]]:
    """The rows to fit on, and notes on the others. Test rows are used only if nothing else is."""
    if len(table.runs) > 1 or ("run" in table.rows and table.rows["run"].nunique() > 1):
        raise RetinakitError(f"{table.source} holds several runs, and a calibration has one model.")
    trained, tested = in_splits(table, "train"), in_splits(table, "test")
    if screening and not (table.graded & ~trained & ~tested).any():
        # A clinic that divides its photographs in two means the first part for this.
        trained = in_splits(table, "train", columns=[OWN_SPLIT])
    left_out = {
        "ungraded, and never cleared at any threshold": ~table.graded,
        "kept for training": trained,
        "kept for the test": tested & (table.graded & ~trained & ~tested).any(),
    }
    usable = ~np.any(list(left_out.values()), axis=0)
    notes = [f"Left out {rows.sum()} {why}." for why, rows in left_out.items() if rows.any()]
    if not usable.any():
        raise RetinakitError(f"{table.source} has no row to calibrate on. {' '.join(notes)}")
    return usable, notes


def _fitted(
    fit: Fit, questions: Questions, sheet: Sheet, card: Card, scoring: Scoring
) -> Calibration:
    table = main_question(questions)
    if is_screening(sheet):
        if scoring.positive and not scoring.target:
            raise RetinakitError("To tune a screener for one condition, name it with --target.")
        targets = [x for name, x in questions.items() if len(x.classes) == 1 and name != REFERRAL]
        if targets:
            return fit_screener_targets(fit, targets, sheet, card.calibration)
        return fit_screener(fit, questions, sheet, card.calibration)
    check_classes(table.source, [x[len(SCORE_PREFIX) :] for x in score_columns(sheet)], card)
    if scoring.target:
        return fit_classifier_target(fit, questions.get(REFERABLE_DR, table), card)
    chose = in_splits(table, "val") | (table.source.name == "validation.csv")
    return fit_classifier(fit, table, card, scoring.positive, ~chose)
