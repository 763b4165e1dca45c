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
        values = pd.Series(np.asarray(key, dtype=object))
        known = values[values != ""]
        rows.append(known.index.to_numpy())
        firsts.append(known.index.to_series().groupby(known).transform("first").to_numpy())
    starts, ends = np.concatenate(rows), np.concatenate(firsts)
    links = coo_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)
