"""Check an encoder's features as it trains: do they stay diverse, and do they sort by label?"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

_NEIGHBOURS, _TEMPERATURE = 20, 0.07


@dataclass(frozen=True)
class MonitorSample:
    """The training images whose features are monitored."""

    numbers: list[int]
    """Of their pictures in the cache."""
    labels: list[str]
    """Empty if they have none."""
    groups: list[int]

    def figures(self, features: NDArray[np.float32]) -> dict[str, float]:
        """The effective rank, the spread and, with labels, the nearest-neighbour accuracy."""
        figures = {"effective_rank": effective_rank(features), "spread": spread(features)}
        if self.labels:
            figures["neighbour_accuracy"] = self._neighbour_accuracy(features)
        return figures

    def _neighbour_accuracy(self, features: NDArray[np.float32]) -> float:
        """Each image is labelled by a weighted vote of its neighbours from other patients."""
        # Photographs of the retina are so alike that the mean would decide every cosine.
        unit = normalize(features - features.mean(axis=0))
        related = np.equal.outer(self.groups, self.groups)
        likeness = np.where(related, -np.inf, unit @ unit.T)
        nearest = np.argsort(-likeness, axis=1)[:, :_NEIGHBOURS]
        weights = np.exp(np.take_along_axis(likeness, nearest, axis=1) / _TEMPERATURE)
        _, truth = np.unique(self.labels, return_inverse=True)
        votes = [np.bincount(truth[x], w).argmax() for x, w in zip(nearest, weights, strict=True)]
        return float(np.mean(votes == truth))


def spread(features: NDArray[np.float32]) -> float:
    """How much features differ: 0 if all point one way, and 1 if they share no direction."""
    return float(np.sqrt(normalize(features).var(axis=0).sum()))


def effective_rank(features: NDArray[np.float32]) -> float:
    """The directions in which features differ (Roy and Vetterli 2007), however slightly."""
    lengths = np.linalg.svd(features - features.mean(axis=0), compute_uv=False)
    shares = lengths[lengths > 0] / lengths.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))
