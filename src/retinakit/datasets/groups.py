"""Rows that must stay on one side of a split."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def linked_groups(count: int, keys: Iterable[ArrayLike]) -> NDArray[np.int64]:
    """Number `count` rows from 0, so that rows which share any key, even by a chain, are alike.

    Each key has a value a row. An empty text links nothing.
    """
    rows, firsts = [np.arange(count)], [np.arange(count)]
    for key in keys:
        values = np.asarray(key, dtype=object)
        known = np.flatnonzero(values != "")
        codes, _ = pd.factorize(values[known], use_na_sentinel=False)
        rows.append(known)
        firsts.append(known[np.unique(codes, return_index=True)[1][codes]])
    starts, ends = np.concatenate(rows), np.concatenate(firsts)
    links = coo_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)
