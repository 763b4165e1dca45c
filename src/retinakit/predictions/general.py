"""The table of any model but a screener, ours or another tool's, as the questions it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from retinakit.clinical.missing import UNKNOWN
from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import EVEN_ODDS, Flags, Floats, Predictions, Questions, any_label
from retinakit.predictions.grades import DR_LEVEL, GRADES, grade_of, read_grades
from retinakit.predictions.labels import (
    ClassNames,
    positive_classes,
    read_answers,
    read_cases,
    words_counted,
)
from retinakit.predictions.screener_targets import FLAGS, screener_target
from retinakit.predictions.sheet import LABEL_PREFIX, SCORE_PREFIX, Scoring, Sheet, prefixed
from retinakit.tables.cells import number, read_numbers
from retinakit.tables.faults import Faults

MAX_CLASSES = 200
_FEW_VALUES = 50


def general_questions(sheet: Sheet, scoring: Scoring) -> Questions:
    """One question: the table's classes or its number, or else the target."""
    if not score_columns(sheet) and "prediction" not in sheet.table:
        raise RetinakitError(
            f"{sheet.faults.source} has neither p_<class> columns nor a prediction column."
        )
    label = sheet.label_name(scoring.label, scoring.target)
    if scoring.target == DR_LEVEL:
        return _grade_questions(sheet, label, scoring.readers)
    if scoring.target:
        found = _yes_or_no(sheet, label, scoring.target, scoring)
        return {found.classes[0]: found}
    if not (classes := _classes(sheet, label)):
        if scoring.readers:
            raise RetinakitError(f"{sheet.faults.source} is a regression: --reader needs classes.")
        return {"classes": _regression(sheet, label)}
    names = ClassNames(classes)
    by_class = _label_columns(sheet, names, label)
    truth = _read(names, *sheet.column(label)) if by_class is None else by_class
    readers = {name: _read(names, *sheet.column(name)) for name in scoring.readers}
    counts = truth.sum(axis=1)
    exclusive = by_class is None and bool(np.all(np.isnan(counts) | (counts == 1)))
    return {"classes": _classified(sheet, names, truth, readers, exclusive=exclusive)}


def score_columns(sheet: Sheet) -> list[str]:
    """The `p_<class>` columns, in numeric order if the classes are numbers."""
    columns = prefixed(sheet.table, SCORE_PREFIX)
    values = {name: number(name[len(SCORE_PREFIX) :]) for name in columns}
    return columns if None in values.values() else sorted(columns, key=lambda x: values[x] or 0)


def _classes(sheet: Sheet, label: str | None = None) -> list[str]:
    """Those of the score columns, or else of the decisions and labels, unless those are numbers."""
    classes = [name[len(SCORE_PREFIX) :] for name in score_columns(sheet)]
    if not classes:
        cells = sheet.table["prediction"]
        if label:
            cells = pd.concat([sheet.column(label)[0], cells])
        cells = cells[~cells.str.casefold().isin(UNKNOWN)]
        if cells.empty or (label and cells.map(number).notna().mean() > 0.5):
            return []
        parts = cells.str.split(";").explode().str.strip()
        parts = parts[parts != ""]
        classes = sorted(parts.groupby(parts.str.casefold().to_numpy()).first())
    if len(classes) > MAX_CLASSES:
        raise RetinakitError(
            f"{sheet.faults.source} has {len(classes)} classes; the limit is {MAX_CLASSES}."
        )
    return classes


def _read(names: ClassNames, cells: pd.Series, faults: Faults) -> Floats:
    if len(names.classes) == 1:
        return read_answers(cells, faults, names.classes[0])
    return names.read(cells, faults)


def _classified(
    sheet: Sheet,
    names: ClassNames,
    truth: Floats,
    readers: Mapping[str, Floats],
    *,
    exclusive: bool,
) -> Predictions:
    """`exclusive` says that each image has one class, unless the decisions show otherwise."""
    columns, count, graded = score_columns(sheet), len(names.classes), sheet.graded[:, None]
    decided: Flags | None = None
    if "prediction" in sheet.table and (sheet.table["prediction"] != "").any():
        decided = _read(names, sheet.table["prediction"], sheet.faults) == 1
    exclusive = exclusive and count > 1 and (decided is None or decided.sum(axis=1).max() < 2)
    scores = sheet.probabilities(columns) if columns else np.asarray(decided, float)
    if exclusive and decided is not None:
        for row in sheet.table.index[~decided.any(axis=1) & sheet.graded]:
            sheet.faults.add(row, "prediction is empty")
    if decided is None and exclusive:
        decided = np.eye(count, dtype=bool)[scores.argmax(axis=1)]
    elif decided is None:
        # An empty prediction column of a multi-label table says that nothing was found.
        decided = (scores >= EVEN_ODDS) & ("prediction" not in sheet.table)
    sets = None
    if "conformal_set" in sheet.table:
        sets = (~graded | (names.read(sheet.table["conformal_set"], sheet.faults) == 1))[None]
    # An ungraded row is flagged for every finding; among rival classes, it gets none right.
    return Predictions(
        **sheet.shared_fields(),
        task=Task.MULTICLASS if exclusive else Task.MULTILABEL,
        classes=names.classes,
        truth=truth,
        scores=np.where(graded, scores, 1 / count if exclusive else 1)[None],
        called=np.where(graded, decided, not exclusive)[None],
        scored=bool(columns),
        sets=sets,
        readers=readers,
    )


def _unlabelled(sheet: Sheet) -> Predictions:
    """The model's answers alone, for labels that need not be its classes."""
    names, columns = ClassNames(_classes(sheet)), score_columns(sheet)
    if not names.classes:
        raise RetinakitError(f"{sheet.faults.source} has no classes, which --target needs.")
    totals = sheet.probabilities(columns)[sheet.graded].sum(axis=1) if columns else 1
    truth = np.full((len(sheet.table), len(names.classes)), np.nan)
    return _classified(sheet, names, truth, {}, exclusive=np.allclose(totals, 1, atol=0.03))


def _yes_or_no(sheet: Sheet, label: str, target: str, scoring: Scoring) -> Predictions:
    table, known = _unlabelled(sheet), screener_target(target)
    names, grades = ClassNames(table.classes), list(map(grade_of, table.classes))
    chosen: Sequence[str] = ()
    if names.find(target) is not None:
        chosen = positive_classes(table, [target])
    elif known and known.least_grade and len(grades) > 2 and None not in grades:
        chosen = [x for x in table.classes if (grade_of(x) or 0) >= known.least_grade]
    elif known and set(known.conditions) & set(table.classes) and len(table.classes) > len(GRADES):
        chosen = [x for x in table.classes if x in known.conditions]
    elif known:
        own = [word for word in scoring.positive if names.find(word) is not None]
        chosen = positive_classes(table, own)
    if not chosen:
        raise RetinakitError(
            f"Neither --target {target} nor a --positive is one of {names} of {table.source}."
        )
    name = known.name if known else chosen[0]
    of_target = label.casefold() in (target.casefold(), LABEL_PREFIX + target.casefold())

    def read(cells: pd.Series, faults: Faults) -> Floats:
        if scoring.positive:
            return read_cases(cells, faults, scoring.positive)
        if len(table.classes) > 1 and names.names_all(cells) and not of_target:
            return any_label(names.read(cells, faults)[:, np.isin(table.classes, chosen)])
        return known.truth(cells, faults, ()) if known else read_answers(cells, faults, name)

    cells, faults = sheet.column(label)
    truth = read(cells, faults)
    readers = {reader: read(*sheet.column(reader)) for reader in scoring.readers}
    sheet.raise_faults()
    notes = words_counted(cells, truth) if scoring.positive else []
    if list(chosen) != [name]:
        notes.append(f"In {table.source.name}, {' or '.join(chosen)} stands for {name}.")
    return replace(table.any_of(chosen, name), truth=truth, readers=readers).noting(*notes)


def _grade_questions(sheet: Sheet, label: str, readers: Sequence[str]) -> Questions:
    table = _unlabelled(sheet)
    grades = list(map(grade_of, table.classes))
    if None in grades or table.task is not Task.MULTICLASS:
        raise RetinakitError(
            f"{table.source} has {ClassNames(table.classes)}, and --target {DR_LEVEL} needs one "
            "grade from 0 to 4 for each image."
        )
    to_grades = np.equal.outer(np.array(grades), np.arange(len(GRADES))).astype(float)
    graded = replace(
        table,
        classes=GRADES,
        truth=read_grades(*sheet.column(label)),
        scores=(table.scores @ to_grades).clip(max=1),
        called=table.called @ to_grades > 0,
        sets=None,
        readers={name: read_grades(*sheet.column(name)) for name in readers},
    )
    sheet.raise_faults()
    questions = {DR_LEVEL: graded}
    for flag in FLAGS.values():
        if least := flag.least_grade:
            own = tuple(name for name in table.classes if (grade_of(name) or 0) >= least)
            questions[flag.name] = replace(graded.any_of(GRADES[least:], flag.name), members=own)
    return questions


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
