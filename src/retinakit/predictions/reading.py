"""Read any predictions table, ours or another tool's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from retinakit.clinical.missing import UNKNOWN
from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import EVEN_ODDS, Floats, Predictions
from retinakit.predictions.labels import ClassNames, read_answers
from retinakit.predictions.matching import difference, row_keys
from retinakit.predictions.screening import is_screening, screening_views
from retinakit.predictions.sheet import (
    LABEL_PREFIX,
    SCORE_PREFIX,
    Sheet,
    prefixed,
    read_sheet,
)
from retinakit.tables.cells import number, read_numbers
from retinakit.tables.faults import Faults, rows_named

MAX_CLASSES = 200
_FEW_VALUES = 50

Questions = dict[str, Predictions]
"""The questions that one table answers, on the same rows. The first is its main one."""


def read_predictions(
    path: Path,
    truth: Path | None = None,
    *,
    label: str | None = None,
    readers: Sequence[str] = (),
    columns: Sequence[str] = (),
    split: str | None = None,
) -> Questions:
    """`label`, `readers` and `columns` may be in either table. Unlabelled rows are left out."""
    named = [*readers, *columns, *([label] if label else [])]
    sheet = read_sheet(path, truth, columns=named, split=split)
    for name in named:
        sheet.column(name)
    if is_screening(sheet):
        views = screening_views(sheet, label, readers)
    else:
        views = {"classes": _predictions(sheet, label or "label", readers)}
    unlabelled = np.asarray(np.isnan(next(iter(views.values())).truth).all(axis=1))
    if unlabelled.all():
        raise RetinakitError(f"{truth or path} has no label for any predicted image.")
    if unlabelled.any():
        where = rows_named(sheet.table.index[unlabelled], 5)
        note = f"Left out {unlabelled.sum()} without a label ({where})."
        views = {name: view.take(~unlabelled).noting(note) for name, view in views.items()}
    return {name: _by_run(view) for name, view in views.items()}


def noting(views: Questions, *notes: str) -> Questions:
    return {name: view.noting(*notes) for name, view in views.items()}


def _predictions(sheet: Sheet, label: str, readers: Sequence[str]) -> Predictions:
    columns = prefixed(sheet.table, SCORE_PREFIX)
    if not columns and "prediction" not in sheet.table:
        raise RetinakitError(
            f"{sheet.faults.source} has neither p_<class> columns nor a prediction column."
        )
    if all(number(name[len(SCORE_PREFIX) :]) is not None for name in columns):
        columns.sort(key=lambda name: number(name[len(SCORE_PREFIX) :]) or 0)
    classes = [name[len(SCORE_PREFIX) :] for name in columns] or _typed_classes(sheet, label)
    if not classes and readers:
        raise RetinakitError(f"{sheet.faults.source} is a regression, and --reader needs classes.")
    if not classes:
        return _regression(sheet, label)
    if len(classes) > MAX_CLASSES:
        raise RetinakitError(
            f"{sheet.faults.source} has {len(classes)} classes; the limit is {MAX_CLASSES}."
        )
    names = ClassNames(classes)

    def read(cells: pd.Series, faults: Faults) -> Floats:
        if len(classes) == 1:
            return read_answers(cells, faults, classes[0])
        return names.read(cells, faults)

    by_class = _label_columns(sheet, names, label)
    truth = read(*sheet.column(label)) if by_class is None else by_class
    graded = sheet.graded[:, None]
    decided = None
    if "prediction" in sheet.table and (sheet.table["prediction"] != "").any():
        decided = read(sheet.table["prediction"], sheet.faults) == 1
    exclusive = by_class is None and len(classes) > 1 and not _several(truth)
    if exclusive and decided is not None:
        exclusive = not (decided.sum(axis=1) > 1).any()
    scores = sheet.probabilities(columns) if columns else np.asarray(decided, float)
    if exclusive and decided is not None:
        for row in sheet.table.index[~decided.any(axis=1) & sheet.graded]:
            sheet.faults.add(row, "prediction is empty")
    if decided is None and exclusive:
        decided = np.eye(len(classes), dtype=bool)[scores.argmax(axis=1)]
    elif decided is None:
        # An empty prediction column of a multi-label table says that nothing was found.
        decided = (scores >= EVEN_ODDS) & ("prediction" not in sheet.table)
    sets = None
    if "conformal_set" in sheet.table:
        sets = (~graded | (names.read(sheet.table["conformal_set"], sheet.faults) == 1))[None]
    readings = {name: read(*sheet.column(name)) for name in readers}
    # An ungraded row is flagged for every finding; among rival classes, it gets none right.
    return Predictions(
        **sheet.shared_fields(),
        task=Task.MULTICLASS if exclusive else Task.MULTILABEL,
        classes=tuple(classes),
        truth=truth,
        scores=np.where(graded, scores, 1 / len(classes) if exclusive else 1)[None],
        called=np.where(graded, decided, not exclusive)[None],
        scored=bool(columns),
        sets=sets,
        readers=readings,
    )


def _several(truth: Floats) -> bool:
    return bool((truth.sum(axis=1) > 1).any() or (truth.sum(axis=1) == 0).any())


def _label_columns(sheet: Sheet, names: ClassNames, label: str) -> Floats | None:
    """Multi-label truth, from `label_<class>` columns or from columns named after the classes."""
    table = sheet.labels
    found = {names.find(name[len(LABEL_PREFIX) :]): name for name in prefixed(table, LABEL_PREFIX)}
    found.pop(None, None)
    if label in table and (label != "label" or not found):
        return None
    found = found or {names.find(name): name for name in table.columns}
    if missing := [name for place, name in enumerate(names.classes) if place not in found]:
        wanted = label if len(missing) == len(names.classes) else LABEL_PREFIX + missing[0]
        raise RetinakitError(
            f"{sheet.label_faults.source} has no column named {wanted!r}. "
            "Give the true labels with --truth, or name their column with --label."
        )
    cells = [table[found[place]] for place in range(len(names.classes))]
    return np.hstack([read_answers(column, sheet.label_faults) for column in cells])


def _typed_classes(sheet: Sheet, label: str) -> list[str]:
    """Those of a table of decisions without scores; none if it holds numbers."""
    cells = pd.concat([sheet.column(label)[0], sheet.table["prediction"]])
    cells = cells[~cells.str.casefold().isin(UNKNOWN)]
    if cells.empty or cells.map(number).notna().mean() > 0.5:
        return []
    parts = cells.str.split(";").explode().str.strip()
    return sorted(parts[parts != ""].groupby(parts[parts != ""].str.casefold().to_numpy()).first())


def _regression(sheet: Sheet, label: str) -> Predictions:
    truth = read_numbers(*sheet.column(label)).to_numpy()[:, None]
    cells = sheet.table["prediction"]
    values = read_numbers(cells, sheet.faults).to_numpy()[None, :, None]
    for row, text in cells[cells.str.casefold().isin(UNKNOWN) & sheet.graded].items():
        sheet.faults.add(row, f"prediction {text!r} is not a number")
    everything = Predictions(
        **sheet.shared_fields(),
        task=Task.REGRESSION,
        classes=(),
        truth=truth,
        scores=values,
        called=np.zeros(values.shape, bool),
    )
    if len(set(cells)) <= _FEW_VALUES and (values % 1 == 0).all():
        everything = everything.noting("Read as regression, since it has no p_<class> columns.")
    if sheet.graded.all():
        return everything
    note = f"Left out {(~sheet.graded).sum()} ungraded image(s), which have no value."
    return replace(everything, truth=np.where(sheet.graded[:, None], truth, np.nan)).noting(note)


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
    agree = np.isclose(one.truth, other.truth, equal_nan=True).all(axis=1)
    if not agree.all():
        at = int(agree.argmin())
        raise RetinakitError(
            f"{other.source}, row {other.rows.index[at]}: the label of "
            f"{other.rows['image'].iloc[at]!r} differs from that in {one.source}, "
            f"row {one.rows.index[at]}."
        )
