"""Calibrate a screener."""

from collections.abc import Iterable, Sequence

import numpy as np

from retinakit.clinical.conditions import CONDITION_BY_ID, CONDITION_IDS
from retinakit.clinical.probabilities import Probabilities, sigmoid
from retinakit.errors import RetinakitError
from retinakit.models.calibration import Calibration
from retinakit.predictions.arrays import (
    EVEN_ODDS,
    NOT_REFERABLE,
    REFERABLE,
    REFERRAL,
    Flags,
    Predictions,
    Questions,
)
from retinakit.predictions.screener_targets import FLAGS, OEDEMA, REFERABLE_DR
from retinakit.predictions.screening import CONDITION_COLUMNS
from retinakit.predictions.sheet import SCORE_PREFIX, Sheet
from retinakit.stats import fitting
from retinakit.stats.calibration.fit import Fit, at_new_temperature, both_sides

_SCORES = [*CONDITION_COLUMNS, FLAGS[OEDEMA].score_column, FLAGS[REFERABLE_DR].score_column]
_FAR = 100.0  # log-odds beyond any score's


def fit_screener(fit: Fit, questions: Questions, sheet: Sheet, old: Calibration) -> Calibration:
    """The temperature, the referral threshold and conformal sets. Other thresholds are moved.

    `sheet` has the same rows as `questions`.
    """
    referral, conditions = questions[REFERRAL], questions.get("conditions")
    labels, truth = both_sides(referral), referral.truth
    # p_referable is the sigmoid of one of the logits, so a temperature acts on it directly.
    logits = fitting.logits_of(referral.scores[0], multilabel=True)
    if old.thresholds.keys() - {REFERABLE} and not set(_SCORES) <= set(sheet.table.columns):
        fit.notes.append("Temperature kept: the table lacks scores that other thresholds are on.")
        change = Calibration()
    elif conditions is None:
        change = fit.temperature(fitting.sigmoid_loss(logits, truth), old)
    else:
        outputs = fitting.screener_logits(conditions.scores[0])
        change = fit.temperature(fitting.screener_loss(outputs, conditions.truth), old)
    chances = change.probabilities(logits, multilabel=True)
    current = at_new_temperature(old, REFERABLE, change)
    thresholds = _moved_thresholds(old, sheet, change.temperature, labels == 1)
    thresholds[REFERABLE] = fit.threshold(REFERABLE, chances[:, 0], labels, current)
    classes: Sequence[str] = (REFERABLE, NOT_REFERABLE)
    chances, truth = np.hstack([chances, 1 - chances]), np.hstack([truth, 1 - truth])
    if conditions is not None:
        classes, truth = conditions.classes, conditions.truth
        outputs = fitting.screener_logits(conditions.scores[0])
        chances = np.array(
            [Probabilities.from_logits(x, change.temperature).conditions for x in outputs]
        )
    return Calibration(
        temperature=old.temperature * change.temperature,
        thresholds=thresholds,
        conformal=fit.conformal(classes, chances, truth),
    )


def fit_screener_targets(
    fit: Fit, questions: Iterable[Predictions], sheet: Sheet, old: Calibration
) -> Calibration:
    """The threshold of each flag, class or condition. All else stays as it is."""
    thresholds = dict(old.thresholds)
    for question in questions:
        (name,) = keys = question.classes
        scores = question.scores[0, :, 0]
        if name not in FLAGS:
            if not all(CONDITION_BY_ID[key].needs_attention for key in question.members):
                raise RetinakitError(f"{name} calls for no action, so it has no threshold to tune.")
            # Thresholds belong to conditions, so a class is named when its likeliest one is.
            keys = question.members
            scores = sheet.probabilities([SCORE_PREFIX + key for key in keys]).max(axis=1)
        unset = old.thresholds[REFERABLE] if name == REFERABLE_DR else EVEN_ODDS
        current = min(old.thresholds.get(key, unset) for key in keys)
        labels = np.where(question.graded, both_sides(question), np.nan)
        thresholds |= dict.fromkeys(keys, fit.threshold(name, scores, labels, current))
    return old.model_copy(update={"thresholds": thresholds})


def _tempered(sheet: Sheet, change: float) -> list[Probabilities]:
    """What the screener would give each row, were its temperature multiplied by `change`."""
    outputs = fitting.screener_logits(sheet.probabilities(CONDITION_COLUMNS))
    joint, of_dr = sheet.probabilities(_SCORES[-2:]).T
    oedema = (joint / of_dr.clip(min=1e-30)).clip(max=1)  # the temperature does not touch this
    return [Probabilities.from_logits(x, change, y) for x, y in zip(outputs, oedema, strict=True)]


def _moved_thresholds(
    old: Calibration, sheet: Sheet, change: float, diseased: Flags
) -> dict[str, float]:
    """Every threshold but referral's, moved to flag as many photographs at the new temperature.

    Most of their scores join several sigmoids, so no formula moves them. Each threshold keeps its
    rank among these rows' scores, and loses none of the `diseased` rows that it flagged.
    """
    moved = {name: value for name, value in old.thresholds.items() if name != REFERABLE}
    if change == 1 or not moved:
        return moved
    rows = _tempered(sheet, 1), _tempered(sheet, change)
    for name, threshold in moved.items():
        before, after = (np.array([_score(row, name) for row in each]) for each in rows)
        odds = [fitting.logits_of(np.sort(scores), multilabel=True) for scores in (before, after)]
        ends = np.r_[-_FAR, odds[0], _FAR], np.r_[-_FAR / change, odds[1], _FAR / change]
        ranked = sigmoid(np.interp(fitting.logits_of(np.array(threshold), multilabel=True), *ends))
        moved[name] = fitting.threshold_for(
            after[diseased & (before >= threshold)], 1, float(ranked)
        )
    return moved


def _score(chances: Probabilities, name: str) -> float:
    if name in CONDITION_IDS:
        return float(chances.conditions[CONDITION_IDS.index(name)])
    return float(getattr(chances, name))
