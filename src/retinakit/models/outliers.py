"""Tell the pictures that lie far from a model's training data, by their pooled features."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from retinakit.settings import Settings

REASON = "unlike the pictures that this model was trained on"

_MARGIN = 2.0


class OutlierTest(Settings):
    """A limit on the root mean square of a picture's standardised features."""

    mean: list[float]
    spread: list[float]
    limit: float

    @classmethod
    def fit(cls, train: NDArray[np.floating], val: NDArray[np.floating]) -> Self:
        """From (N, width) features. The validation rows show how far new pictures usually lie."""
        spread = train.std(axis=0)
        # A feature that barely varies in training must not be magnified in other data.
        spread = spread + 0.1 * spread.mean() + 1e-6
        test = cls(mean=train.mean(axis=0).tolist(), spread=spread.tolist(), limit=0)
        seen, unseen = test.distance(train), test.distance(val)
        # The second term admits a rare class that looks like no other.
        limit = max(_MARGIN * np.quantile([*seen, *unseen], 0.95), np.quantile(seen, 0.995))
        return test.model_copy(update={"limit": float(max(limit, _MARGIN * np.median(unseen)))})

    def distance(self, features: NDArray[np.floating]) -> NDArray[np.float64]:
        """For (..., width) features, about 1 for a typical training picture."""
        standard = (features - np.array(self.mean)) / np.array(self.spread)
        return np.asarray(np.sqrt(np.square(standard).mean(axis=-1)))

    def rejects(self, features: NDArray[np.floating]) -> bool:
        """Whether a picture is too far, by the features of the first member's first view."""
        return not self.distance(features) <= self.limit
