"""What a dataset's copies mean for its labels and splits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from retinakit.clinical.missing import UNKNOWN
from retinakit.datasets.groups import fellow_eye_keys, linked_groups
from retinakit.datasets.listing import Listing
from retinakit.datasets.splits import Leak, find_leaks
from retinakit.imaging.copies import Copies, Pair
from retinakit.tables.cells import folded


@dataclass(frozen=True)
class Audit:
    """The copies, conflicting labels and leaks in a listing."""

    listing: Listing
    """Its groups take in the copies."""
    labels: tuple[str, ...]
    """The label columns that were compared."""
    copies: Copies
    conflicting: NDArray[np.bool_]
    """(N,) whether the row's set of copies disagrees on a label."""
    conflicts: list[Pair]
    """Two rows that disagree, from each such set."""
    leaks: list[Leak]

    @property
    def leaking(self) -> NDArray[np.bool_]:
        """(N,) whether the row's group lies in more than one split."""
        rows = [row for leak in self.leaks for row in leak.rows]
        return np.isin(np.arange(len(self.listing.paths)), rows)

    @property
    def copy_sets(self) -> int:
        """The number of pictures that have copies."""
        return int((np.bincount(self.copies.groups) > 1).sum())


def audit_listing(listing: Listing, labels: Sequence[str], copies: Copies) -> Audit:
    """Join the copies to the listing's groups, and compare their `labels` and splits."""
    eyes = [] if "patient" in listing.table else [fellow_eye_keys(listing.paths)]
    groups = linked_groups(len(listing.paths), [listing.groups, copies.groups, *eyes])
    joined = replace(listing, groups=groups)
    scores = {(pair.first, pair.second): pair.similarity for pair in copies.pairs}
    conflicts = {}
    for column in labels:
        cells = listing.table[column].map(folded).reset_index(drop=True)
        known = pd.DataFrame({"set": copies.groups, "label": cells})[~cells.isin(UNKNOWN)]
        distinct = known.drop_duplicates()
        for number, rows in distinct[distinct.duplicated("set", keep=False)].groupby("set"):
            first, second = rows.index[:2]
            conflicts[number] = Pair(first, second, scores.get((first, second), np.nan))
    conflicting = pd.Series(copies.groups).isin(conflicts).to_numpy()
    return Audit(
        joined, tuple(labels), copies, conflicting, list(conflicts.values()), find_leaks(joined)
    )
