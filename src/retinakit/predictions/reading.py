"""Read any predictions table, ours or another tool's, as the questions that it answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import REFERABLE, Predictions
from retinakit.predictions.arrays import Questions as Questions
from retinakit.predictions.general import general_questions, score_columns
from retinakit.predictions.matching import difference, row_keys
from retinakit.predictions.screener_targets import CONDITION_NAMES
from retinakit.predictions.screening import is_screening, screening_questions
from retinakit.predictions.sheet import Scoring, Sheet, read_sheet
from retinakit.tables.faults import rows_named
from retinakit.tables.source import SourceLike


def read_predictions(
    table: SourceLike,
    truth: SourceLike | None = None,
    *,
    columns: Sequence[str] = (),
    split: str | None = None,
) -> Questions:
    """Read a file or a DataFrame whose labels are in `label`. `columns` may be in either table."""
    return questions_of(read_sheet(table, truth, columns=columns, split=split), Scoring())


def with_implied_target(scoring: Scoring, sheets: Sequence[Sheet]) -> Scoring:
    """Without a target, a screener's answer to other words or another model is whether to refer."""
    others = [sheet for sheet in sheets if not is_screening(sheet)]
    if scoring.target or len(others) == len(sheets):
        return scoring
    other_words = any(CONDITION_NAMES.find(word) is None for word in scoring.positive)
    other_classes = any(len(score_columns(sheet)) != len(CONDITION_IDS) for sheet in others)
    return replace(scoring, target=REFERABLE) if other_words or other_classes else scoring


def questions_of(sheet: Sheet, scoring: Scoring) -> Questions:
    """The questions that a table answers, on the rows that have a label."""
    questions = (screening_questions if is_screening(sheet) else general_questions)(sheet, scoring)
    unlabelled = np.asarray(np.isnan(next(iter(questions.values())).truth).all(axis=1))
    if unlabelled.all():
        raise RetinakitError(f"{sheet.label_faults.source} has no label for any predicted image.")
    if unlabelled.any():
        where = rows_named(sheet.table.index[unlabelled], 5)
        note = f"Left out {unlabelled.sum()} without a label ({where})."
        questions = noting(taking(questions, ~unlabelled), note)
    return {name: _by_run(table) for name, table in questions.items()}


def taking(questions: Questions, rows: ArrayLike) -> Questions:
    """Each question on the rows at these positions, or under this mask."""
    return {name: table.take(rows) for name, table in questions.items()}


def noting(questions: Questions, *notes: str) -> Questions:
    """Each question with these further notes."""
    return {name: table.noting(*notes) for name, table in questions.items()}


def _by_run(table: Predictions) -> Predictions:
    """Runs on one holdout become repeats of its rows, never further rows."""
    if "run" not in table.rows or table.rows["run"].nunique() == 1:
        return table
    keys = row_keys(table.rows, "slice")
    if not keys.duplicated().any():
        return table.noting("Each image is in one run only, so the runs are pooled.")
    positions = table.rows.reset_index(drop=True).groupby("run").indices
    runs = {str(name): table.take(rows) for name, rows in positions.items()}
    (first_name, first), *others = runs.items()
    expected = pd.Index(row_keys(first.rows, "slice"))
    for name, run in others:
        if not expected.equals(found := pd.Index(row_keys(run.rows, "slice"))):
            ours, theirs = list(expected.difference(found)), list(found.difference(expected))
            raise RetinakitError(
                f"{table.source}: runs must cover all the same images or none of the same: "
                f"{difference(f'run {first_name}', ours, f'run {name}', theirs)}."
            )
        check_same_truth(first, run)
    return replace(
        first,
        runs=tuple(runs),
        scores=np.concatenate([run.scores for run in runs.values()]),
        called=np.concatenate([run.called for run in runs.values()]),
        graded=np.all([run.graded for run in runs.values()], axis=0),
        sets=None
        if table.sets is None
        else np.stack([table.sets[0, p] for p in positions.values()]),
    )


def check_same_truth(one: Predictions, other: Predictions) -> None:
    """Refuse two tables on the same rows whose labels differ."""
    agree = np.isclose(one.truth, other.truth, equal_nan=True).all(axis=1)
    if not agree.all():
        at = int(agree.argmin())
        raise RetinakitError(
            f"{other.source}, row {other.rows.index[at]}: the label of "
            f"{other.rows['image'].iloc[at]!r} differs from that in {one.source}, "
            f"row {one.rows.index[at]}."
        )
