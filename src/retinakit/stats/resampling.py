"""The bootstrap, as blocks of row weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from retinakit.errors import RetinakitError
from retinakit.parallel import core_count, map_in_order
from retinakit.predictions.arrays import Floats

MAX_DRAWS = 100_000
_CELLS_A_BLOCK = 3_200_000
_CELLS_IN_CACHE = 50_000
_DRAWS_A_BLOCK = 500
_FEWEST_DRAWS = 8
_MAX_THREADS = 8

Measure = Callable[[Floats], dict[str, Floats]]
"""From (N, B) weights, how often each row counts in each of B draws, to figures ending in B."""


@dataclass(frozen=True)
class Bootstrap:
    """Resamples whole clusters. Models on the same rows get the same draws, which pairs them."""

    draws: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.draws <= MAX_DRAWS or self.seed < 0:
            raise RetinakitError(f"Draws must be from 0 to {MAX_DRAWS}, and the seed 0 or more.")

    def __call__(self, measure: Measure, clusters: NDArray[np.int64]) -> dict[str, Floats]:
        """Along each figure's last axis: its value on the rows as they are, then in each draw."""
        # A person's two eyes tend to agree, so resampling images would make intervals too narrow.
        names, unit_of_row = np.unique(clusters, return_inverse=True)
        units = len(names)
        draws = self.draws if units > 1 else 0
        size = int(np.clip(_CELLS_A_BLOCK // len(clusters), 1, _DRAWS_A_BLOCK))
        # Each generator gives `size` draws. Fewer than a cache line's worth are slow to work on.
        width = size * -(-_FEWEST_DRAWS // size)

        def block(start: int) -> dict[str, Floats]:
            last = min(start + width, draws + 1)
            counts = np.concatenate(
                [
                    part
                    for first in range(start, last, size)
                    for part in _counts([self.seed, first], min(size, last - first), units)
                ]
            )
            if start == 0:
                counts[0] = 1
            with np.errstate(divide="ignore", invalid="ignore"):
                return measure(counts.T.copy().take(unit_of_row, axis=0).astype(float))

        threads = min(core_count(), _MAX_THREADS)
        blocks = list(map_in_order(block, range(0, draws + 1, width), threads=threads))
        return {name: np.concatenate([b[name] for b in blocks], axis=-1) for name in blocks[0]}


def _counts(seed: list[int], draws: int, units: int) -> Iterator[NDArray[np.uint8]]:
    """How often each unit is in each draw, as (some draws, units)."""
    rng, step = np.random.default_rng(seed), max(_CELLS_IN_CACHE // units, 1)
    for first in range(0, draws, step):
        drawn = rng.integers(units, size=(min(step, draws - first), units))
        drawn += units * np.arange(len(drawn))[:, None]  # one count serves every draw
        counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        yield counts.astype(np.uint8)  # the chance of a count of 256 is below 1e-500
