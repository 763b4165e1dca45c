"""Check an encoder's features as it trains: do they stay diverse, and do they sort by label?"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

_NEIGHBOURS, _TEMPERATURE = 20, 0.07


@dataclass(frozen=True)
class Sample:
    """Some of the images that are trained on."""

    numbers: list[int]
    """Of their pictures in the cache."""
    labels: list[str]
    """Empty if they have none."""
    groups: list[int]

    def figures(self, features: NDArray[np.float32]) -> dict[str, float]:
        figures = {"effective_rank": effective_rank(features)}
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


def effective_rank(features: NDArray[np.float32]) -> float:
    """The directions that features use (Roy and Vetterli 2007); 1 if all are the same."""
    spreads = np.linalg.svd(features, compute_uv=False)
    shares = spreads[spreads > 0] / spreads.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))
