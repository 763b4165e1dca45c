"""Keep the rows that fitted a model out of its test."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from retinakit.errors import RetinakitError
from retinakit.models.calibration import Calibration, Conformal, digest
from retinakit.models.card import Card
from retinakit.predictions.alignment import main_question
from retinakit.predictions.arrays import NOT_REFERABLE, REFERABLE, Flags, Predictions, Questions
from retinakit.predictions.matching import plain_paths
from retinakit.predictions.reading import noting, taking
from retinakit.predictions.screening import is_screening
from retinakit.predictions.sheet import EVERY_SPLIT, OWN_SPLIT, Sheet, plain_split
from retinakit.tables.cells import answer, by_value

_MODEL_CELL = re.compile(r"(?:.*\W)?([0-9a-f]{12})")
_SPLIT_COLUMNS = ("split", OWN_SPLIT)


def models_named(sheet: Sheet) -> dict[str, str]:
    """By fingerprint, the cells of the table's `model` column that name one of our models."""
    cells = sheet.table["model"].unique() if "model" in sheet.table else ()
    return {found[1]: cell for cell in cells if (found := _MODEL_CELL.fullmatch(cell))}


def check_made_by(sheet: Sheet, card: Card) -> None:
    """Refuse a table that cannot be this model's, or that names another."""
    source = sheet.faults.source
    if is_screening(sheet) != card.is_screener:
        wanted = (
            "predictions.csv of `predict`" if is_screening(sheet) else "results.csv of `screen`"
        )
        raise RetinakitError(f"{card.name} is a {card.task} model: give it the {wanted}.")
    if others := [cell for key, cell in models_named(sheet).items() if key != card.fingerprint]:
        raise RetinakitError(
            f"{source} has rows from the model {others[0]}, not from {card.name} "
            f"{card.fingerprint}. Give the --model that made all its rows."
        )


def as_test(
    questions: Questions, calibration: Calibration, images: Path | None, split: str | None
) -> Questions:
    """`questions` without the rows that fitted the model, and with its conformal sets."""
    table = main_question(questions)
    counted, notes = counted_rows(table.rows, table.source, split)
    questions = noting(questions if counted.all() else taking(questions, counted), *notes)
    if _fits_models(split):
        return questions
    table = main_question(questions)
    used = fitted_rows(table, calibration, images)
    if "fitted" in table.rows:
        used |= by_value(table.rows["fitted"], answer).eq(1).to_numpy()
    if used.any():
        names = table.rows["image"][used].sort_index()
        raise RetinakitError(
            f"{table.source}, row {names.index[0]}: {names.iloc[0]!r} and {used.sum() - 1} more "
            "fitted the model's calibration, so they cannot be its test. Use other photographs."
        )
    if conformal := calibration.conformal:
        return {name: _with_sets(each, conformal) for name, each in questions.items()}
    return questions


def counted_rows(rows: pd.DataFrame, source: Path, split: str | None) -> tuple[Flags, list[str]]:
    """The rows that count, with notes. Train and val rows count only if `split` asks for them."""
    every = np.ones(len(rows), bool)
    if _fits_models(split):
        return every, [
            f"These are the {split} rows. Figures from rows that fitted a model are no test."
        ]
    if split and plain_split(split) == EVERY_SPLIT:
        return every, ["Every split is counted: a test only if the model saw none of them."]
    if (fitted := _in_splits(rows, ("train", "val"), _SPLIT_COLUMNS)).all():
        raise RetinakitError(
            f"{source}: every predicted row's split is train or val, "
            "and rows that fitted a model are not its test. Describe them with --split train or "
            "val; if the model never saw this data set, add --split all."
        )
    note = f"Left out {fitted.sum()} train and val rows. For an external set, add --split all."
    return ~fitted, [note] if fitted.any() else []


def _fits_models(split: str | None) -> bool:
    return plain_split(split or "").startswith(("train", "val"))


def in_splits(table: Predictions, *splits: str, columns: Sequence[str] = _SPLIT_COLUMNS) -> Flags:
    """The rows that the truth or the predictions table puts in one of `splits`."""
    return _in_splits(table.rows, splits, columns)


def _in_splits(rows: pd.DataFrame, splits: tuple[str, ...], columns: Sequence[str]) -> Flags:
    found = np.zeros(len(rows), bool)
    for column in rows.columns.intersection(list(columns)):
        found |= by_value(rows[column], plain_split).str.startswith(splits).to_numpy(bool)
    return found


def digests(table: Predictions, images: Path | None) -> list[str]:
    """For each row, "name:content", or "name:" where the file cannot be found. Both are hashed."""
    names = plain_paths(table.rows["image"]).tolist()
    return [
        f"{digest(name.encode())}:{digest(file.read_bytes()) if file else ''}"
        for name, file in zip(names, table.files(images), strict=True)
    ]


def fitted_rows(table: Predictions, calibration: Calibration, images: Path | None) -> Flags:
    """The rows that fitted `calibration`, known by content, or by name where a file is absent."""
    if not calibration.fitted_on:
        return np.zeros(len(table), bool)
    fitted = [entry.partition(":")[::2] for entry in calibration.fitted_on]
    names, contents = {name for name, _ in fitted}, calibration.fitted_contents
    unseen = {name for name, content in fitted if not content}
    rows = (entry.partition(":")[::2] for entry in digests(table, images))
    return np.array([c in contents or name in unseen if c else name in names for name, c in rows])


def _with_sets(table: Predictions, conformal: Conformal) -> Predictions:
    scores, classes = table.scores, table.classes
    if classes == (REFERABLE,) and NOT_REFERABLE in conformal.thresholds:
        scores, classes = np.concatenate([scores, 1 - scores], axis=-1), (REFERABLE, NOT_REFERABLE)
    if table.sets is not None or set(classes) != set(conformal.thresholds):
        return table
    return replace(table, sets=conformal.members(scores, classes) | ~table.graded[:, None])
