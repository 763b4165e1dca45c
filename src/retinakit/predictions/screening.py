"""The screener's results.csv, as the three questions that it answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from retinakit.clinical.conditions import (
    CLASS_COUNT,
    CLASS_OF_CONDITION,
    CONDITION_IDS,
    CONDITIONS,
    HEALTHY_CLASS,
)
from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import (
    NOT_REFERABLE,
    REFERABLE,
    Flags,
    Floats,
    Predictions,
    any_label,
)
from retinakit.predictions.labels import ClassNames, read_answers
from retinakit.predictions.sheet import SCORE_PREFIX, Sheet
from retinakit.tables.faults import Faults

_NAMES = ClassNames(CONDITION_IDS)
_SIDES = ClassNames((REFERABLE, NOT_REFERABLE))
_IS_REFERABLE = np.array([condition.referable for condition in CONDITIONS])
_UNGRADABLE = np.array(CONDITION_IDS) == "29.0"
_DR_GRADES = {"0", "1", "2", "3", "4"}
_DISEASES = [index for index in range(CLASS_COUNT) if index != HEALTHY_CLASS]
_MEMBERS = [np.equal(CLASS_OF_CONDITION, index) for index in _DISEASES]


def is_screening(sheet: Sheet) -> bool:
    columns = set(sheet.table.columns)
    return {"referable", "p_referable"} <= columns and bool({"status", "findings"} & columns)


def screening_views(
    sheet: Sheet, label: str | None, readers: Sequence[str]
) -> dict[str, Predictions]:
    """`referral`; and `conditions` and `bigclasses` too, if the labels name conditions."""
    if label is None:
        # In results.csv itself, `referable` is the screener's own answer.
        from_truth = sheet.labels is not sheet.table and "label" not in sheet.labels
        label = REFERABLE if from_truth and REFERABLE in sheet.labels else "label"
    truth = _labels(*sheet.column(label))
    readings = {name: _labels(*sheet.column(name)) for name in readers}
    ungraded = ~sheet.graded[:, None]
    referred = read_answers(sheet.table["referable"], sheet.faults)
    for row in sheet.table.index[np.isnan(referred[:, 0]) & sheet.graded]:
        sheet.faults.add(row, "a graded photograph's referable is empty")
    chances = sheet.probabilities([f"{SCORE_PREFIX}{REFERABLE}"])
    sets = _conformal_sets(sheet)
    referral = Predictions(
        **sheet.shared_fields(),
        task=Task.MULTILABEL,
        classes=(REFERABLE,),
        truth=_referable(truth),
        scores=np.where(ungraded, 1, chances)[None],
        called=(ungraded | (referred == 1))[None],
        sets=sets.get(_SIDES),
        readers={name: _referable(labels) for name, labels in readings.items()},
    )
    columns = [SCORE_PREFIX + name for name in CONDITION_IDS]
    if truth.shape[1] == 1 or not {"findings", *columns} <= set(sheet.table.columns):
        return {"referral": referral}

    # What could not be graded is called blur: referred, and never healthy.
    scores = sheet.probabilities(columns)
    scores = np.where(np.isnan(scores), _UNGRADABLE, scores)
    findings = _NAMES.read(sheet.table["findings"], sheet.faults) == 1
    sheet.faults.raise_any()
    found = replace(
        referral,
        classes=CONDITION_IDS,
        truth=truth,
        scores=scores[None],
        called=np.where(ungraded, _UNGRADABLE, findings)[None],
        sets=sets.get(_NAMES),
        readers={name: labels for name, labels in readings.items() if labels.shape[1] > 1},
    )
    conditions = found
    if not (truth.sum(axis=1) > 1).any():
        top = np.where(ungraded, _UNGRADABLE, np.eye(len(columns), dtype=bool)[scores.argmax(1)])
        conditions = replace(found, task=Task.MULTICLASS, called=top[None])
    return {"conditions": conditions, "bigclasses": _bigclasses(found), "referral": referral}


def _labels(cells: pd.Series, faults: Faults) -> Floats:
    """(N, 39) if the cells name conditions, else (N, 1)."""
    texts = set(cells) - {""}
    named = any(_NAMES.find(text.split(";")[0].strip()) is not None for text in texts - {"0", "1"})
    if cells.name == REFERABLE or not named:
        return read_answers(cells, faults, REFERABLE)
    if texts <= _DR_GRADES and texts & {"0", "1", "2"}:
        raise RetinakitError(
            f"{faults.source}: {cells.name} holds only {', '.join(sorted(texts))}, which may be "
            "grades. Give condition ids in full (0.0, 0.3, 1.0, 1.1), or referable as yes and no."
        )
    return _NAMES.read(cells, faults)


def _conformal_sets(sheet: Sheet) -> dict[ClassNames, Flags]:
    if "conformal_set" not in sheet.table:
        return {}
    cells = sheet.table["conformal_set"]
    names = _SIDES if cells.str.contains(REFERABLE, case=False).any() else _NAMES
    return {names: (~sheet.graded[:, None] | (names.read(cells, sheet.faults) == 1))[None]}


def _referable(labels: Floats) -> Floats:
    return labels if labels.shape[1] == 1 else any_label(labels[:, _IS_REFERABLE])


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
