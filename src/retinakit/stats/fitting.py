"""Temperatures, operating points and conformal thresholds, from probabilities and labels."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import logit, logsumexp

from retinakit.clinical.conditions import CLASS_COUNT, CLASS_OF_CONDITION
from retinakit.predictions.arrays import Floats

_WIDEST = math.log(20)
_TINY = 1e-30
# Tables round their probabilities: 1 may stand for 0.999995, and a case may sit just below its own.
_NEARLY_CERTAIN = 1 - 2e-6
_ROUNDING = 1e-4
_MEMBERSHIP = np.eye(CLASS_COUNT)[list(CLASS_OF_CONDITION)]  # (39, 30)

Loss = Callable[[float], float]
"""The negative log likelihood at a temperature."""


def logits_of(probabilities: Floats, *, multilabel: bool) -> Floats:
    """Logits that give these probabilities, through sigmoids or through a softmax."""
    if multilabel:
        return np.asarray(logit(probabilities.clip(_TINY, _NEARLY_CERTAIN)))
    return np.asarray(np.log(probabilities.clip(min=_TINY)))


def screener_logits(conditions: Floats) -> Floats:
    """Recover a screener's (N, 30 + 39) logits from its (N, 39) probabilities."""
    classes = logits_of(conditions @ _MEMBERSHIP, multilabel=True)
    return np.hstack([classes, logits_of(conditions, multilabel=False)])


def softmax_loss(logits: Floats, truth: Floats) -> Loss:
    """The loss of a model that gives one class an image."""
    own = (logits * truth).sum()
    return lambda heat: float(logsumexp(logits / heat, axis=1).sum() - own / heat)


def sigmoid_loss(logits: Floats, truth: Floats) -> Loss:
    """The loss of a multi-label model, over the labels that are known."""
    wrong = np.where(truth == 1, -logits, logits)[~np.isnan(truth)]
    return lambda heat: float(np.logaddexp(0, wrong / heat).sum())


def screener_loss(logits: Floats, truth: Floats) -> Loss:
    """A screener's loss: of each class on its own, and of each true condition within its class."""
    classes = (truth @ _MEMBERSHIP).clip(max=1)
    losses = [sigmoid_loss(logits[:, :CLASS_COUNT], classes)]
    for members in _MEMBERSHIP.T.astype(bool):
        rows = truth[:, members].sum(axis=1) == 1
        within = logits[rows, CLASS_COUNT:][:, members]
        losses.append(softmax_loss(within, truth[rows][:, members]))
    return lambda heat: sum(loss(heat) for loss in losses)


def fit_temperature(loss: Loss) -> float | None:
    """The temperature of least loss. None if no row is wrong, since it would then fall to 0."""
    best = minimize_scalar(
        lambda log: loss(math.exp(log)), bounds=(-_WIDEST, _WIDEST), options={"xatol": 1e-6}
    )
    return None if loss(math.exp(-_WIDEST)) <= best.fun + 1e-9 else math.exp(best.x)


def threshold_for(cases: ArrayLike, sensitivity: float, highest: float = 1.0) -> float:
    """The highest threshold that a new case reaches with a chance of at least `sensitivity`.

    `cases` are the scores of n known cases, among which a new one is as likely to take any of the
    n + 1 ranks. With fewer than `fewest_cases` there is no such threshold, and this gives the
    lowest score. The result is never above `highest`.
    """
    scores = np.sort(np.asarray(cases, float))
    rank = max(math.floor((1 - sensitivity) * (len(scores) + 1) + 1e-9), 1)
    return min(highest, just_below(scores[rank - 1])) if len(scores) else highest


def just_below(probability: float) -> float:
    """A threshold that `probability` reaches, however a table rounded it."""
    return float(probability) * (1 - _ROUNDING)


def fewest_cases(sensitivity: float) -> int:
    """How many cases `threshold_for` needs to assure `sensitivity`."""
    return math.ceil(sensitivity / (1 - sensitivity) - 1e-9)
