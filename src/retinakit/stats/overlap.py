"""How well predicted masks overlap true ones: Dice, and the area under precision and recall."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from retinakit.predictions.arrays import Floats
from retinakit.stats.estimate import Estimate, from_draws
from retinakit.stats.resampling import Bootstrap

_LEVELS = 256


def dice(found: NDArray[np.bool_], truth: NDArray[np.bool_]) -> float:
    """Twice the overlap of two masks, over the sum of their areas. NaN if both are empty."""
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(found & truth) / total if total else np.nan


def level_counts(levels: NDArray[np.uint8], truth: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The (2, 256) numbers of unmarked, and of marked, pixels at each level of probability."""
    every, marked = (np.bincount(x, minlength=_LEVELS) for x in (levels.ravel(), levels[truth]))
    return np.stack([every - marked, marked])


def mean_of(values: ArrayLike, clusters: NDArray[np.int64], bootstrap: Bootstrap) -> Estimate:
    """The mean of the values that are not NaN, with its interval."""
    known, numbers = ~np.isnan(values), np.nan_to_num(values)
    means = bootstrap(lambda weights: {"": numbers @ weights / (known @ weights)}, clusters)[""]
    return from_draws(means[0], means[1:], "nothing is marked or found")


def pixel_aupr(
    counts: Sequence[NDArray[np.int64]], clusters: NDArray[np.int64], bootstrap: Bootstrap
) -> Estimate:
    """The average precision over the pixels of all images, from each one's `level_counts`."""
    falling = np.array(counts, float)[..., ::-1]

    def measure(weights: Floats) -> dict[str, Floats]:
        others, marked = np.tensordot(falling, weights, (0, 0))  # each (levels, draws)
        precision = marked.cumsum(axis=0) / (marked + others).cumsum(axis=0).clip(min=1)
        return {"": (precision * marked).sum(axis=0) / marked.sum(axis=0)}

    areas = bootstrap(measure, clusters)[""]
    return from_draws(areas[0], areas[1:], "nothing is marked")
