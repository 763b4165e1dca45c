"""Fit a calibration: the temperature first, then thresholds on the probabilities that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retinakit.clinical.probabilities import Probabilities
from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError
from retinakit.models.calibration import Calibration, Conformal
from retinakit.models.card import Card
from retinakit.predictions.arrays import (
    EVEN_ODDS,
    NOT_REFERABLE,
    REFERABLE,
    Flags,
    Floats,
    Predictions,
)
from retinakit.predictions.matching import difference
from retinakit.predictions.reading import Questions
from retinakit.stats import fitting
from retinakit.stats.referral import positive_classes


@dataclass(frozen=True)
class Goals:
    sensitivity: float
    coverage: float
    positive: Sequence[str]

    def __post_init__(self) -> None:
        if not (0 < self.sensitivity < 1 and 0 < self.coverage < 1):
            raise RetinakitError("Sensitivity and coverage lie between 0 and 1: write 95% as 0.95.")


@dataclass(frozen=True)
class Fit:
    calibration: Calibration
    notes: list[str]


def fit_screener(views: Questions, old: Calibration, goals: Goals) -> Fit:
    referral, conditions = views["referral"], views.get("conditions")
    if goals.positive:
        raise RetinakitError("A screener refers by its own rules: leave --positive out.")
    truth = referral.truth
    _need_both_sides(referral, truth[:, 0])
    notes: list[str] = []
    # p_referable is the sigmoid of one of the logits, so a temperature acts on it directly.
    logits = fitting.logits_of(referral.scores[0], multilabel=True)
    if conditions is None:
        change = _temperature(fitting.sigmoid_loss(logits, truth), old, notes)
    else:
        outputs = fitting.screener_logits(conditions.scores[0])
        change = _temperature(fitting.screener_loss(outputs, conditions.truth), old, notes)
    chances = change.probabilities(logits, multilabel=True)
    fallback = _carried_over(old, REFERABLE, change)
    threshold = _threshold(REFERABLE, chances[:, 0], truth[:, 0], fallback, goals, notes)
    classes: Sequence[str] = (REFERABLE, NOT_REFERABLE)
    chances, truth = np.hstack([chances, 1 - chances]), np.hstack([truth, 1 - truth])
    if conditions is not None:
        classes, truth = conditions.classes, conditions.truth
        chances = np.array(
            [Probabilities.from_logits(row, change.temperature).conditions for row in outputs]
        )
    calibration = Calibration(
        temperature=old.temperature * change.temperature,
        thresholds={REFERABLE: threshold},
        conformal=_conformal(classes, chances, truth, goals.coverage, notes),
    )
    return Fit(calibration, notes)


def fit_classifier(table: Predictions, card: Card, goals: Goals, fresh: Flags) -> Fit:
    """Only `fresh` rows, which did not choose the checkpoint, set conformal thresholds."""
    if not table.classes or not table.scored:
        raise RetinakitError(f"{table.source} has no p_<class> columns, so nothing to calibrate.")
    if set(table.classes) != set(card.classes):
        ours, theirs = set(table.classes), set(card.classes)
        named = difference("the table", sorted(ours - theirs), "the model", sorted(theirs - ours))
        raise RetinakitError(f"{table.source} does not have the model's classes: {named}.")
    multilabel, old, truth = card.task == "multilabel", card.calibration, table.truth
    if not multilabel and table.task is Task.MULTILABEL:
        raise RetinakitError(f"The model gives one class an image, and {table.source} does not.")
    notes: list[str] = []
    logits = fitting.logits_of(table.scores[0], multilabel=multilabel)
    loss = fitting.sigmoid_loss if multilabel else fitting.softmax_loss
    change = _temperature(loss(logits, truth), old, notes)
    chances = change.probabilities(logits, multilabel=multilabel)

    thresholds = {}
    positive = positive_classes(table, goals.positive or old.referable_classes)
    if multilabel:
        for name, column, labels in zip(table.classes, chances.T, truth.T, strict=True):
            fallback = _carried_over(old, name, change)
            thresholds[name] = _threshold(name, column, labels, fallback, goals, notes)
    elif positive:
        chosen = np.isin(table.classes, positive)
        column, labels = chances[:, chosen].sum(axis=1), truth[:, chosen].sum(axis=1)
        _need_both_sides(table, labels)
        name = " or ".join(positive) if len(positive) < 5 else REFERABLE
        fallback = _carried_over(old, REFERABLE, change)
        thresholds[REFERABLE] = _threshold(name, column, labels, fallback, goals, notes)
    else:
        notes.append("No operating point: name the classes to refer with --positive.")
    conformal = None
    if not fresh.all():
        notes.append(
            f"{(~fresh).sum()} validation rows chose the checkpoint, so they set no conformal "
            "thresholds. For those, calibrate on photographs that training never saw."
        )
    if fresh.any():
        conformal = _conformal(table.classes, chances[fresh], truth[fresh], goals.coverage, notes)
    calibration = Calibration(
        temperature=old.temperature * change.temperature,
        thresholds=thresholds,
        referable_classes=[] if multilabel else list(positive),
        conformal=conformal,
    )
    return Fit(calibration, notes)


def _need_both_sides(table: Predictions, labels: Floats) -> None:
    if not (labels == 1).any() or not (labels == 0).any():
        raise RetinakitError(
            f"{table.source} needs both referable and other graded rows for an operating point."
        )


def _temperature(loss: fitting.Loss, old: Calibration, notes: list[str]) -> Calibration:
    """The change from the `old` temperature, which the table's probabilities already have."""
    change = fitting.fit_temperature(loss)
    if change is None:
        notes.append(f"Temperature kept at {old.temperature:.3g}: too few errors to fit it.")
    else:
        notes.append(f"Temperature {old.temperature * change:.3g}.")
    return Calibration(temperature=change or 1)


def _carried_over(old: Calibration, name: str, change: Calibration) -> float:
    """An old threshold, at the new temperature."""
    before = fitting.logits_of(np.array(old.thresholds.get(name, EVEN_ODDS)), multilabel=True)
    return float(change.probabilities(before, multilabel=True))


def _threshold(
    name: str, chances: Floats, labels: Floats, fallback: float, goals: Goals, notes: list[str]
) -> float:
    cases, controls = chances[labels == 1], chances[labels == 0]
    needed, highest, doubt = fitting.fewest_cases(goals.sensitivity), 1.0, ""
    if len(cases) < needed:
        highest = fallback  # with so few cases, a threshold may fall and never rise
        doubt = f" Too few cases: {goals.sensitivity:.1%} sensitivity needs {needed} to be assured."
    threshold = fitting.threshold_for(cases, goals.sensitivity, highest)
    notes.append(
        f"Threshold for {name} {threshold:.3g}: flags {(cases >= threshold).sum()} of "
        f"{len(cases)} cases and {(controls >= threshold).sum()} of {len(controls)} others.{doubt}"
    )
    return threshold


def _conformal(
    classes: Sequence[str], chances: Floats, truth: Floats, coverage: float, notes: list[str]
) -> Conformal:
    needed = fitting.fewest_cases(coverage)
    cases = {name: chances[truth[:, n] == 1, n] for n, name in enumerate(classes)}
    too_few = [name for name in classes if len(cases[name]) < needed]
    notes.append(f"Conformal sets cover {coverage:.1%} of each class.")
    if too_few:
        notes.append(f"Always in the set, with fewer than {needed} cases: {', '.join(too_few)}.")
    thresholds = {
        name: 0.0 if name in too_few else fitting.threshold_for(scores, coverage)
        for name, scores in cases.items()
    }
    return Conformal(coverage=coverage, thresholds=thresholds, too_few=too_few)
