"""Calibrate a model that `train` made."""

from collections.abc import Sequence
from dataclasses import replace

from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError
from retinakit.models.calibration import Calibration
from retinakit.models.card import Card
from retinakit.predictions.arrays import EVEN_ODDS, REFERABLE, Flags, Predictions
from retinakit.predictions.labels import positive_classes
from retinakit.predictions.matching import difference
from retinakit.stats import fitting
from retinakit.stats.calibration.fit import Fit, at_new_temperature, both_sides


def check_classes(source: object, classes: Sequence[str], card: Card) -> None:
    """Refuse a table whose `p_` columns are not the model's classes."""
    if not classes:
        raise RetinakitError(f"{source} has no p_<class> columns, so nothing to calibrate.")
    if (ours := set(classes)) != (theirs := set(card.classes)):
        named = difference("the table", sorted(ours - theirs), "the model", sorted(theirs - ours))
        raise RetinakitError(f"{source} does not have the model's classes: {named}.")


def fit_classifier(
    fit: Fit, table: Predictions, card: Card, positive: Sequence[str], fresh: Flags
) -> Calibration:
    """The temperature first, then thresholds on the probabilities that it gives.

    Only `fresh` rows, which did not choose the checkpoint, set conformal thresholds.
    """
    multilabel, old, truth = card.task == "multilabel", card.calibration, table.truth
    if not multilabel and table.task is Task.MULTILABEL:
        raise RetinakitError(f"The model gives one class an image, and {table.source} does not.")
    logits = fitting.logits_of(table.scores[0], multilabel=multilabel)
    loss = fitting.sigmoid_loss if multilabel else fitting.softmax_loss
    change = fit.temperature(loss(logits, truth), old)
    chances = change.probabilities(logits, multilabel=multilabel)

    thresholds = {}
    positive = positive_classes(table, positive or old.referable_classes)
    if multilabel:
        for name, column, labels in zip(table.classes, chances.T, truth.T, strict=True):
            current = at_new_temperature(old, name, change)
            thresholds[name] = fit.threshold(name, column, labels, current)
    elif positive:
        name = " or ".join(positive) if len(positive) < 5 else REFERABLE
        referral = replace(table, scores=chances[None]).any_of(positive, name)
        scores, current = referral.scores[0, :, 0], at_new_temperature(old, REFERABLE, change)
        thresholds[REFERABLE] = fit.threshold(name, scores, both_sides(referral), current)
    else:
        fit.notes.append("No operating point: name the classes to refer with --positive.")
    if not fresh.all():
        fit.notes.append(
            f"{(~fresh).sum()} validation rows chose the checkpoint, so they set no conformal "
            "thresholds. For those, calibrate on photographs that training never saw."
        )
    conformal = fit.conformal(table.classes, chances[fresh], truth[fresh]) if fresh.any() else None
    return Calibration(
        temperature=old.temperature * change.temperature,
        thresholds=thresholds,
        referable_classes=[] if multilabel else list(positive),
        conformal=conformal,
    )


def fit_classifier_target(fit: Fit, question: Predictions, card: Card) -> Calibration:
    """The threshold of one yes-or-no question. All else stays as it is."""
    old, multilabel = card.calibration, card.task == "multilabel"
    keys = question.members if multilabel else (REFERABLE,)
    current = min(old.thresholds.get(key, EVEN_ODDS) for key in keys)
    scores, labels = question.scores[0, :, 0], both_sides(question)
    threshold = fit.threshold(question.classes[0], scores, labels, current)
    changes = {
        "thresholds": old.thresholds | dict.fromkeys(keys, threshold),
        "referable_classes": [] if multilabel else list(question.members),
    }
    return old.model_copy(update=changes)
