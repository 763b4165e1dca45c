"""Give the rare conditions a fairer head.

A short training run leaves a class with five photographs under-called. A discriminant needs only
each class's mean features, so it is blended in, and rare classes' log-odds are raised.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from retinakit.clinical.conditions import CLASS_COUNT, CLASS_OF_CONDITION, CONDITIONS, HEALTHY_CLASS
from retinakit.datasets.sources import Example
from retinakit.errors import RetinakitError
from retinakit.training.recipe import Rebalancing
from retinakit.training.screener.survey import Surveyor

_SHRINKAGE = 0.35


def rebalancing_rows(examples: Sequence[Example], settings: Rebalancing) -> list[int]:
    named = {n: e.evidence.named for n, e in enumerate(examples) if e.source == settings.source}
    chosen = [row for row in named if named[row].sum() == 1]
    if len({named[row].argmax() for row in chosen}) < len(CONDITIONS):
        raise RetinakitError(f"To rebalance, {settings.source} needs all 39 conditions in train.")
    return chosen


@torch.no_grad()
def rebalance(
    surveyors: Sequence[Surveyor],
    examples: Sequence[Example],
    crops: NDArray[np.uint8],
    settings: Rebalancing,
) -> None:
    """One head serves every size, so it is fitted on the features from each of `surveyors`."""
    rows, network = rebalancing_rows(examples, settings), surveyors[0].network
    views = [partial(np.asarray, crops[row]) for row in rows]
    found = [x.gather("rare", views, lambda seen: {"features": seen.features}) for x in surveyors]
    features = torch.cat([each["features"] for each in found]).double().numpy()
    conditions = np.array([examples[row].evidence.named.argmax() for row in rows] * len(found))
    settings = settings.model_copy(update={"common": settings.common * len(found)})
    head = torch.column_stack([network.head.weight, network.head.bias]).double().numpy()
    changed = torch.from_numpy(rebalanced_head(head, features, conditions, settings))
    network.head.weight.copy_(changed[:, :-1])
    network.head.bias.copy_(changed[:, -1])


def rebalanced_head(
    head: NDArray[np.float64],
    features: NDArray[np.float64],
    conditions: NDArray[np.intp],
    settings: Rebalancing,
) -> NDArray[np.float64]:
    """`head` is (30 + 39, width + 1), with the bias last."""
    classes = np.array(CLASS_OF_CONDITION)[conditions]
    between, within = _discriminant(features, classes), _discriminant(features, conditions)
    # A discriminant is sure of everything, and blind to what all classes share: match both.
    level = head[:CLASS_COUNT].mean(axis=0)
    rows = np.column_stack([features, np.ones(len(features))])
    scale = ((head[:CLASS_COUNT] - level)[classes] * rows).sum() / (between[classes] * rows).sum()
    fitted = np.vstack([scale * between + level, scale * within])
    blended = head + settings.blend * (fitted - head)
    rarity = np.log(settings.common / np.bincount(classes)).clip(min=0)
    blended[:CLASS_COUNT, -1] += settings.rarity_power * rarity
    # Referral was learnt from every source, and one source must not move it.
    blended[HEALTHY_CLASS] = head[HEALTHY_CLASS]
    return np.asarray(blended)


def _discriminant(features: NDArray[np.float64], labels: NDArray[np.intp]) -> NDArray[np.float64]:
    count = labels.max() + 1
    model = LinearDiscriminantAnalysis("lsqr", _SHRINKAGE, priors=np.full(count, 1 / count))
    model.fit(features, labels)
    weights = np.column_stack([model.coef_, model.intercept_])
    return np.asarray(weights - weights.mean(axis=0))
