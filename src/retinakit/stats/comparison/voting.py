"""An ensemble of tables: the weighted mean of their probabilities."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from retinakit.datasets.targets import Task
from retinakit.predictions.arrays import EVEN_ODDS, Predictions


def soft_vote(members: Sequence[Predictions], weights: Sequence[float]) -> Predictions:
    """The members' weighted mean: run by run if they have the same runs, else of their means."""
    first = members[0]
    paired = all(member.runs == first.runs for member in members)
    each = [x.scores if paired else x.scores.mean(axis=0, keepdims=True) for x in members]
    scores = np.average(each, axis=0, weights=weights)
    if first.task is Task.MULTICLASS:
        called = np.eye(len(first.classes), dtype=bool)[scores.argmax(axis=-1)]
    else:
        called = scores >= EVEN_ODDS
    for member in members:
        called[:, ~member.graded] = member.called[0, ~member.graded]
    return replace(
        first,
        scores=scores.clip(0, 1),
        called=called,
        graded=np.all([member.graded for member in members], axis=0),
        runs=first.runs if paired else ("",),
        sets=None,
    )
