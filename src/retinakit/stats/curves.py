"""ROC, precision-recall and reliability curves. Those of several runs are averaged."""

import numpy as np
from sklearn.metrics import roc_curve

from retinakit.datasets.targets import Task
from retinakit.predictions.arrays import Floats, Predictions
from retinakit.stats.measures import CALIBRATION_BINS, calibration_bin

Curve = tuple[Floats, Floats]

# Closer at the ends, where a good model's curves turn.
_GRID = (1 - np.cos(np.linspace(0, np.pi, 301))) / 2


def roc_and_precision_recall(table: Predictions, places: list[int]) -> tuple[Curve, Curve] | None:
    """Both curves, averaged over the classes at `places` that have cases and controls."""
    hits, precisions = [], []
    for place in places:
        known = ~np.isnan(table.truth[:, place])
        truth = table.truth[known, place]
        for scores in table.scores[:, known, place] if 0 < truth.sum() < len(truth) else ():
            needless, recall, _ = roc_curve(truth, scores, drop_intermediate=False)
            hits.append(np.interp(_GRID, needless, recall))
            # Precision follows from the same points, which saves a second sort.
            caught, others = recall[1:] * truth.sum(), needless[1:] * (1 - truth).sum()
            precisions.append((caught / (caught + others))[np.searchsorted(recall[1:], _GRID)])
    if not hits:
        return None
    return (np.r_[0, _GRID], np.r_[0, np.mean(hits, axis=0)]), (_GRID, np.mean(precisions, axis=0))


def reliability(table: Predictions) -> tuple[Floats, Floats, Floats]:
    """Each filled bin's mean probability, the share that came true, and its rows in one run."""
    scores, truth = table.scores, np.broadcast_to(table.truth, table.scores.shape)
    if table.task is Task.MULTICLASS:
        top = scores.argmax(axis=-1, keepdims=True)
        scores, truth = (np.take_along_axis(values, top, -1) for values in (scores, truth))
    known = ~np.isnan(truth)
    bins = calibration_bin(scores[known])
    rows, said, true = (
        np.bincount(bins, values, CALIBRATION_BINS)
        for values in (None, scores[known], truth[known])
    )
    filled = rows > 0
    return said[filled] / rows[filled], true[filled] / rows[filled], rows[filled] / len(table.runs)


def confusion(table: Predictions) -> Floats:
    """The confusion matrix, averaged over runs, with true classes down and called ones across."""
    truth, called = table.truth, table.called.mean(axis=0)
    if len(table.classes) == 1:
        truth, called = np.hstack([1 - truth, truth]), np.hstack([1 - called, called])
    return np.asarray(np.nan_to_num(truth).T @ called)
