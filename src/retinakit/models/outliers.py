"""Tell the pictures whose colour and texture lie far from a model's training data.

A fundus encoder's own features would not do: severe disease lies further out in them than OCT does.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from retinakit.imaging.crop import resized
from retinakit.imaging.pixels import RGB
from retinakit.settings import Settings

REASON = "unlike the pictures that this model was trained on"

_SIDE, _RIM = 64, 12
_LEAST_SPREAD = 0.1  # so that what never varies in training, as colour in OCT, is not magnified
_LEAST_LIMIT = 7.0  # other cameras' photographs stay within this of a single camera's


def appearance(square: RGB) -> NDArray[np.float32]:
    """Eight logarithmic measures of the colour, contrast and texture of a square's middle."""
    logs = np.log(resized(square, _SIDE)[_RIM:-_RIM, _RIM:-_RIM] + 20.0)
    light, colour = logs.mean(axis=2), -np.diff(logs, axis=2)
    usual = np.median(colour, axis=(0, 1))
    down, across = (np.abs(np.diff(light, axis=axis)).mean() for axis in (0, 1))
    amounts = [
        np.abs(colour - usual).mean() + 0.02,
        sum(np.abs(np.diff(colour, axis=axis)).mean() for axis in (0, 1)) + 0.01,
        light.std() + 0.02,
        down + 0.005,
        across + 0.005,
        (down + 0.002) / (across + 0.002),
    ]
    return np.array([*usual, *np.log(amounts)], np.float32)


class OutlierTest(Settings):
    """A limit on the Mahalanobis distance of a picture's `appearance` from the training data."""

    mean: list[float]
    inverse_covariance: list[list[float]]
    limit: float

    @classmethod
    def fit(cls, train: NDArray[np.floating], val: NDArray[np.floating]) -> Self:
        """From the (N, measures) appearances of the training and the validation pictures."""
        seen = np.concatenate([train, val]).astype(np.float64)
        covariance = np.cov(seen.T) + _LEAST_SPREAD**2 * np.eye(seen.shape[1])
        inverse = np.linalg.inv(covariance).tolist()
        test = cls(mean=seen.mean(axis=0).tolist(), inverse_covariance=inverse, limit=0)
        usual, rare = np.quantile(test.distance(seen), [0.95, 0.995])
        return test.model_copy(update={"limit": float(max(_LEAST_LIMIT, 1.5 * usual, rare))})

    def distance(self, appearances: NDArray[np.floating]) -> NDArray[np.float64]:
        """The distance of each of (..., measures) appearances, in standard deviations."""
        offset = appearances - np.array(self.mean)
        return np.asarray(np.sqrt((offset @ np.array(self.inverse_covariance) * offset).sum(-1)))

    def rejects(self, measures: NDArray[np.floating]) -> bool:
        """Whether a picture is too far, by the `appearance` of the first member's square."""
        return not self.distance(measures) <= self.limit
