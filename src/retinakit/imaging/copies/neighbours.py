"""Nearest neighbours among millions of descriptors, a block at a time."""

import math

import numpy as np
from numpy.typing import NDArray

_BLOCK = 2**21  # scores held at once
_LLOYD_STEPS = 3
_SAMPLES_A_CELL = 30
_SMALLEST_CELL = 1500


class NeighbourIndex:
    """Vectors of equal length, sorted into cells by k-means; a search stays inside its cell."""

    def __init__(self, vectors: NDArray[np.int8]) -> None:
        self._vectors = vectors
        count = max(1, min(len(vectors) // _SMALLEST_CELL, math.isqrt(len(vectors))))
        cells = _nearest_centre(vectors, _centres(vectors, count))
        self._cells = np.split(np.argsort(cells), np.cumsum(np.bincount(cells))[:-1])

    def nearest(
        self, asked: NDArray[np.bool_], groups: NDArray[np.int32]
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """For each `asked` vector, the nearest one in another group and its cosine; else -1."""
        found = np.full(len(asked), -1, np.int32)
        cosines = np.zeros(len(asked), np.float32)
        for members in self._cells:
            held = self._vectors[members].astype(np.float32) / 127
            places = np.flatnonzero(asked[members])
            for block in _blocks(len(places), len(members)):
                rows = members[places[block]]
                scores = held[places[block]] @ held.T
                np.putmask(scores, groups[rows, None] == groups[members], -1)
                best = scores.argmax(axis=1)
                cosines[rows] = scores[np.arange(len(rows)), best]
                found[rows] = np.where(cosines[rows] > 0, members[best], -1)
        return found, cosines


def _blocks(rows: int, columns: int) -> list[slice]:
    step = max(1, _BLOCK // max(columns, 1))
    return [slice(start, start + step) for start in range(0, rows, step)]


def _centres(vectors: NDArray[np.int8], count: int) -> NDArray[np.float32]:
    """Spherical k-means. MiniBatchKMeans gives less even cells, which cost more comparisons."""
    sample = vectors[np.random.default_rng(0).integers(len(vectors), size=count * _SAMPLES_A_CELL)]
    centres = sample[:count].astype(np.float32)
    for _ in range(_LLOYD_STEPS):
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-6
        np.add.at(centres, _nearest_centre(sample, centres), sample)
    return np.asarray(centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-6))


def _nearest_centre(vectors: NDArray[np.int8], centres: NDArray[np.float32]) -> NDArray[np.intp]:
    blocks = _blocks(len(vectors), len(centres))
    return np.concatenate([(vectors[b].astype(np.float32) @ centres.T).argmax(1) for b in blocks])
