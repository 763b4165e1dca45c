"""A screener's results.csv, as the questions that it answers.

Every decision is the one that `screen` made. What it could not grade or tell counts as a yes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from retinakit.clinical.conditions import (
    CLASS_COUNT,
    CLASS_OF_CONDITION,
    CONDITION_BY_ID,
    CONDITION_IDS,
    HEALTHY_CLASS,
    Urgency,
)
from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import (
    NOT_REFERABLE,
    REFERABLE,
    REFERRAL,
    TOP_1,
    Flags,
    Floats,
    Predictions,
    Questions,
    any_label,
)
from retinakit.predictions.grades import DR_LEVEL, GRADES, read_grades, without_proliferative
from retinakit.predictions.labels import ClassNames, read_answers, words_counted
from retinakit.predictions.screener_targets import (
    CONDITION_NAMES,
    FLAGS,
    REFERABLE_DR,
    SIGHT_THREATENING_DR,
    URGENT,
    ScreenerTarget,
    names_conditions,
    screener_target,
)
from retinakit.predictions.sheet import SCORE_PREFIX, Scoring, Sheet
from retinakit.screening.result import RESULT_COLUMNS
from retinakit.tables.faults import Faults

CONDITION_COLUMNS = [SCORE_PREFIX + name for name in CONDITION_IDS]
_SIDES = ClassNames((REFERABLE, NOT_REFERABLE))
_UNGRADABLE = np.array(CONDITION_IDS) == "29.0"
_DISEASES = [index for index in range(CLASS_COUNT) if index != HEALTHY_CLASS]
_MEMBERS = [np.equal(CLASS_OF_CONDITION, index) for index in _DISEASES]
_ABOUT_GRADES = (
    "Referable retinopathy is grade 2 or more, and sight-threatening is 3 or more. The screener "
    "also calls macular oedema sight-threatening, which a grade does not record."
)
_URGENT_OR_MORE = [urgency for urgency in Urgency if urgency.rank >= Urgency.URGENT.rank]


def is_screening(sheet: Sheet) -> bool:
    """Whether the table is a screener's."""
    columns = set(sheet.table.columns)
    return {"referable", "p_referable"} <= columns and bool({"status", "findings"} & columns)


def screening_questions(sheet: Sheet, scoring: Scoring) -> Questions:
    """The target's question, or the 39 conditions if the labels name them; and referral."""
    label = sheet.label_name(scoring.label, scoring.target or REFERABLE)
    if label in RESULT_COLUMNS and not sheet.in_truth(label):
        raise RetinakitError(
            f"{label} in {sheet.faults.source} is the screener's own answer, and no truth. "
            "Give a table that has the true labels with --truth, and their column with --label."
        )
    cells, faults = sheet.column(label)

    def labelled(read: Callable[[pd.Series, Faults], Floats]) -> Predictions:
        readers = {name: read(*sheet.column(name)) for name in scoring.readers}
        return replace(_referral(sheet, read(cells, faults)), readers=readers)

    if scoring.target == DR_LEVEL:
        return _grade_questions(sheet, labelled(read_grades))
    if scoring.target is None and label != REFERABLE and names_conditions(cells, faults):
        referral = labelled(lambda *column: _referable(_conditions(*column)))
        if not {"findings", *CONDITION_COLUMNS} <= set(sheet.table.columns):
            return {REFERRAL: referral}
        return _condition_questions(sheet, labelled(_conditions)) | {REFERRAL: referral}
    if not (target := screener_target(scoring.target or REFERABLE)):
        raise RetinakitError(
            f"A screener has no target {scoring.target!r}. Give a condition such as 10.0, a class "
            f"such as 10, or one of {', '.join([*FLAGS, DR_LEVEL])}."
        )
    referral = labelled(partial(target.truth, positive=scoring.positive))
    referral = referral.noting(*words_counted(cells, referral.truth) if scoring.positive else ())
    if target.name == REFERABLE:
        return {REFERRAL: referral}
    how = "flags" if target.score_column else "findings"
    referral = referral.noting(f"Target {target.name}: {target.title}, among the screener's {how}.")
    return {target.name: _answered(sheet, target, referral), REFERRAL: referral}


def _referral(sheet: Sheet, truth: Floats) -> Predictions:
    ungraded = ~sheet.graded[:, None]
    referred = read_answers(sheet.table["referable"], sheet.faults)
    for row in sheet.table.index[np.isnan(referred[:, 0]) & sheet.graded]:
        sheet.faults.add(row, "a graded photograph's referable is empty")
    chances = sheet.probabilities([FLAGS[REFERABLE].score_column])
    sets = _conformal_sets(sheet, _SIDES)
    return Predictions(
        **sheet.shared_fields(),
        task=Task.MULTILABEL,
        classes=(REFERABLE,),
        truth=truth,
        scores=np.where(ungraded, 1, chances)[None],
        called=(ungraded | (referred == 1))[None],
        sets=sets,
    )


def _answered(sheet: Sheet, target: ScreenerTarget, labelled: Predictions) -> Predictions:
    """The screener's answers to `target`, beside the labels in `labelled`."""
    graded, if_ungraded = sheet.graded, True
    if not target.score_column:
        scores = sheet.probabilities([SCORE_PREFIX + name for name in target.conditions])
        named = CONDITION_NAMES.read(sheet.own("findings"), sheet.faults) == 1
        said = named[:, np.isin(CONDITION_IDS, target.conditions)].any(axis=1)
        # An ungraded photograph is never called normal.
        if_ungraded = all(CONDITION_BY_ID[name].needs_attention for name in target.conditions)
    elif target.name == URGENT:
        scores = sheet.probabilities([target.score_column])
        said = sheet.own("urgency").str.casefold().isin(_URGENT_OR_MORE).to_numpy()
    else:
        scores = sheet.probabilities([target.score_column])
        answers = read_answers(sheet.own(target.name), sheet.faults)[:, 0]
        said, graded = answers == 1, graded & ~np.isnan(answers)
    sheet.faults.raise_any()
    return replace(
        labelled,
        classes=(target.name,),
        members=target.conditions,
        scores=np.where(sheet.graded, scores.sum(axis=1).clip(max=1), if_ungraded)[None, :, None],
        called=np.where(graded, said, if_ungraded)[None, :, None],
        graded=graded,
        sets=None,
    )


def _grade_questions(sheet: Sheet, labelled: Predictions) -> Questions:
    levels = read_grades(sheet.own(DR_LEVEL), sheet.faults)
    graded = sheet.graded & ~np.isnan(levels[:, 0])
    called = ((levels == 1) & graded[:, None])[None]
    grades = replace(
        labelled,
        task=Task.MULTICLASS,
        classes=GRADES,
        scores=called.astype(float),
        called=called,
        graded=graded,
        scored=False,
        sets=None,
    )

    def at_least(flag: str) -> Predictions:
        chosen = grades.any_of(GRADES[FLAGS[flag].least_grade :])
        return replace(labelled, truth=chosen.truth, readers=chosen.readers, sets=None)

    return {
        DR_LEVEL: without_proliferative(grades).noting(_ABOUT_GRADES),
        **{
            x: _answered(sheet, FLAGS[x], at_least(x)) for x in (REFERABLE_DR, SIGHT_THREATENING_DR)
        },
        REFERRAL: at_least(REFERABLE_DR),
    }


def _condition_questions(sheet: Sheet, labelled: Predictions) -> Questions:
    # What could not be graded is called blur: referred, and never healthy.
    ungraded, scores = ~sheet.graded[:, None], sheet.probabilities(CONDITION_COLUMNS)
    scores = np.where(np.isnan(scores), _UNGRADABLE, scores)
    findings = CONDITION_NAMES.read(sheet.table["findings"], sheet.faults) == 1
    found = replace(
        labelled,
        classes=CONDITION_IDS,
        scores=scores[None],
        called=np.where(ungraded, _UNGRADABLE, findings)[None],
        sets=_conformal_sets(sheet, CONDITION_NAMES),
        readers={name: labels for name, labels in labelled.readers.items() if labels.shape[1] > 1},
    )
    sheet.faults.raise_any()
    questions = {"conditions": found, "bigclasses": _bigclasses(found)}
    if not (found.truth.sum(axis=1) > 1).any():
        top = np.eye(len(CONDITION_IDS), dtype=bool)[scores.argmax(axis=1)]
        called = np.where(ungraded, _UNGRADABLE, top)[None]
        questions[TOP_1] = replace(found, task=Task.MULTICLASS, called=called, readers={})
    return questions


def _conditions(cells: pd.Series, faults: Faults) -> Floats:
    """(N, 39) if the cells name conditions. A reader may say only (N, 1) whether to refer."""
    if names_conditions(cells, faults):
        return CONDITION_NAMES.read(cells, faults)
    return read_answers(cells, faults, REFERABLE)


def _referable(labels: Floats) -> Floats:
    if labels.shape[1] == 1:
        return labels
    return any_label(labels[:, np.isin(CONDITION_IDS, FLAGS[REFERABLE].conditions)])


def _conformal_sets(sheet: Sheet, names: ClassNames) -> Flags | None:
    """The table's sets, if they are sets of `names`."""
    if (cells := sheet.table.get("conformal_set")) is None:
        return None
    if cells.str.contains(REFERABLE, case=False).any() != (names is _SIDES):
        return None
    return np.asarray(~sheet.graded[:, None] | (names.read(cells, sheet.faults) == 1))[None]


def _bigclasses(found: Predictions) -> Predictions:
    """The 29 referable classes, multi-label, on which Cen et al. 2021 report."""
    return replace(
        found,
        classes=tuple(map(str, _DISEASES)),
        truth=np.hstack([any_label(found.truth[:, members]) for members in _MEMBERS]),
        scores=np.stack([found.scores[..., m].sum(axis=-1) for m in _MEMBERS], -1).clip(max=1),
        called=np.stack([found.called[..., m].any(axis=-1) for m in _MEMBERS], -1),
        sets=None,
        readers={},
    )
