"""How often each example is drawn."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from retinakit.datasets.sources import Example
from retinakit.training.recipe import ScreenerSource

# A label counts as at least this share of its source, or one-off pairs of labels would dominate.
_RAREST_SHARE = 0.008


def draw_examples(
    examples: Sequence[Example], sources: Mapping[str, ScreenerSource], count: int, seed: int
) -> NDArray[np.intp]:
    """`count` positions that give each source its share, and within it favour rare labels."""
    probabilities = np.zeros(len(examples))
    for name, source in sources.items():
        rows = [row for row, example in enumerate(examples) if example.source == name]
        labels = [examples[row].evidence.named.tobytes() for row in rows]
        counts = Counter(labels)
        sizes = np.array([max(counts[label], _RAREST_SHARE * len(rows)) for label in labels])
        weights = sizes**-source.resampling_power
        probabilities[rows] = source.share * weights / weights.sum()
    return _even_draws(probabilities / probabilities.sum(), count, seed)


def _even_draws(probabilities: NDArray[np.float64], count: int, seed: int) -> NDArray[np.intp]:
    """Spread each example's draws over the run: independent draws would miss or clump rare ones."""
    rng = np.random.default_rng(seed)
    expected = probabilities * count
    rows = np.repeat(np.arange(len(expected)), np.ceil(expected).astype(int))
    nth = np.arange(len(rows)) - np.searchsorted(rows, rows)
    times = (nth + rng.random(len(rows))) / expected[rows]
    return rows[np.argsort(times)[:count]]
