"""Divide a dataset without dividing a patient or a group, and report given splits that do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, hstack

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.listing import SPLITS, Listing
from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError
from retinakit.tables.cells import read_dates
from retinakit.tables.faults import Faults

_REGRESSION_BANDS = 10


def holdout(
    dataset: Dataset, *, val: float = 0.15, test: float = 0.15, seed: int = 0
) -> NDArray[np.str_]:
    """Draw "train", "val" or "test" for each row, stratified and by whole groups.

    A given `split` column is kept, and whichever of val and test it lacks is drawn from its train
    rows. A share of 0 draws none.
    """
    _check_shares(val, test)
    given = dataset.table.get("split", ["train"] * len(dataset))
    splits = np.array(given, dtype="U5")
    if "train" not in splits:
        raise RetinakitError(f"{dataset.source} has no train rows.")
    wanted = {name: s for name, s in (("val", val), ("test", test)) if s and name not in splits}
    if wanted:
        # A group that already reaches into another split must not leak into a third.
        pool = (splits == "train") & ~np.isin(dataset.groups, dataset.groups[splits != "train"])
        rows = dataset.take(pool)
        shares = [1 - sum(wanted.values()), *wanted.values()]
        parts = stratified_parts(_strata(rows), rows.groups, shares, seed=seed)
        splits[pool] = np.array(["train", *wanted])[parts]
    return splits


def k_fold(dataset: Dataset, folds: int = 5, *, seed: int = 0) -> NDArray[np.int64]:
    """Draw each row's fold, from 0, stratified and by whole groups."""
    if folds < 2:
        raise RetinakitError(f"Cross-validation needs at least 2 folds, not {folds}.")
    return stratified_parts(_strata(dataset), dataset.groups, [1 / folds] * folds, seed=seed)


def by_date(
    dataset: Dataset, column: str = "date", *, val: float = 0.15, test: float = 0.15
) -> NDArray[np.str_]:
    """Split so that the earliest rows train and the latest test, whatever split was given.

    A group goes by its last date, so that nothing trained on is later than the test's start.
    """
    _check_shares(val, test)
    name = next((name for name in dataset.table if str(name).casefold() == column.casefold()), None)
    if name is None:
        raise RetinakitError(f"{dataset.source} has no column named {column!r}.")
    faults = Faults(dataset.source)
    dates = read_dates(dataset.table[name], faults)
    faults.raise_any()
    faults.add_all(dates.isna(), f"{name} is missing")
    faults.raise_any()
    last = dates.groupby(dataset.groups).transform("max")
    position = (last.rank().to_numpy() - 0.5) / len(last)
    splits = np.array(SPLITS)[np.searchsorted([1 - val - test, 1 - test], position)]
    for split, share in zip(SPLITS, (1, val, test), strict=True):
        if share and split not in splits:
            raise RetinakitError(f"{dataset.source} has too few different dates for a {split} set.")
    return np.asarray(splits)


def stratified_parts(
    strata: NDArray[Any] | csr_array, groups: ArrayLike, shares: Sequence[float], *, seed: int
) -> NDArray[np.int64]:
    """Give each row a place in `shares`, whole groups at a time.

    `strata` is (N, K), true where a row belongs to a stratum; it may belong to several.
    scikit-learn's `StratifiedGroupKFold` takes neither several strata a row nor unequal shares.
    """
    names, group_of_row = np.unique(np.asarray(groups), return_inverse=True)
    if len(names) < len(shares):
        raise RetinakitError(
            f"{len(names)} separate patients or groups cannot be split {len(shares)} ways."
        )
    count = len(group_of_row)
    members = csr_array((np.ones(count), (group_of_row, np.arange(count))))
    portions = members @ hstack([csr_array(strata), csr_array(np.ones((count, 1)))], format="csr")
    portions.data /= portions.sum(axis=0)[portions.indices]  # (groups, strata and all rows)
    portions.sort_indices()
    # Groups that hold most of a stratum go first, while there is still room to balance them.
    shuffled = np.random.default_rng(seed).permutation(len(names))
    largest = np.maximum.reduceat(portions.data, portions.indptr[:-1])
    order = shuffled[np.argsort(-largest[shuffled], kind="stable")]
    parts = np.empty(len(names), np.int64)
    parts[order] = list(_dealt(portions[order], shares))
    return parts[group_of_row]


def _dealt(portions: csr_array, shares: Sequence[float]) -> Iterator[int]:
    """Each group's part, in turn. A group has few strata, so plain lists outrun NumPy here."""
    groups, width = portions.shape
    filled = [[0.0] * width for _ in shares]
    empty = list(parts := range(len(shares)))
    for placed, (start, end) in enumerate(pairwise(portions.indptr.tolist())):
        strata, amounts = portions.indices[start:end].tolist(), portions.data[start:end].tolist()
        held = list(zip(strata, amounts, strict=True))
        lowest, chosen = np.inf, 0
        for part in empty if len(empty) == groups - placed else parts:
            # Sainte-Laguë's rule for seats, summed over the group's strata.
            cost, levels = 0.0, filled[part]
            for stratum, amount in held:
                cost += (levels[stratum] + amount / 2) * amount
            if cost / shares[part] < lowest:
                lowest, chosen = cost / shares[part], part
        for stratum, amount in held:
            filled[chosen][stratum] += amount
        if chosen in empty:
            empty.remove(chosen)
        yield chosen


@dataclass(frozen=True)
class Leak:
    """One patient, group or set of copies that lies in more than one split."""

    rows: tuple[int, ...]
    """Positions in the dataset."""
    images: tuple[str, ...]
    splits: tuple[str, ...]
    """Of each image."""

    def __str__(self) -> str:
        examples = dict(zip(self.splits, self.images, strict=True))
        return " and ".join(f"{examples[name]} ({name})" for name in SPLITS if name in examples)


def find_leaks(dataset: Listing, splits: ArrayLike | None = None) -> list[Leak]:
    """The groups that `splits`, or else the given `split` column, divides."""
    sides = np.asarray(dataset.table.get("split", "") if splits is None else splits)
    rows = pd.DataFrame({"image": dataset.table["image"].to_numpy(), "group": dataset.groups})
    rows["split"] = sides if sides.ndim else ""
    divided = rows[rows.groupby("group")["split"].transform("nunique") > 1]
    divided = divided.sort_values("group", kind="stable")
    columns = [cells.tolist() for cells in (divided.index, divided["image"], divided["split"])]
    starts = np.unique(divided["group"], return_index=True)[1].tolist()
    return [
        Leak(*(tuple(cells[start:end]) for cells in columns))
        for start, end in pairwise([*starts, len(divided)])
    ]


def describe_leaks(leaks: Sequence[Leak]) -> str:
    """One sentence for the terminal and for reports; empty when nothing leaks."""
    if not leaks:
        return ""
    return (
        f"The given splits leak: {len(leaks)} patient(s) or group(s) of copies, with "
        f"{sum(len(leak.rows) for leak in leaks)} images, lie in more than one split, such as "
        f"{leaks[0]}. Figures measured on them will be too good."
    )


def _check_shares(val: float, test: float) -> None:
    if not (val >= 0 and test >= 0 and val + test < 1):
        raise RetinakitError(f"Shares of {val} for val and {test} for test leave no valid split.")


def _strata(dataset: Dataset) -> csr_array:
    truth = dataset.truth
    if dataset.target.task is Task.MULTILABEL:
        return csr_array(np.column_stack([truth == 1, truth == 0]))
    if dataset.target.task is Task.REGRESSION:
        truth = np.searchsorted(np.sort(truth), truth) * _REGRESSION_BANDS // max(len(truth), 1)
    rows, classes = np.arange(len(truth)), truth.astype(np.int64)
    return csr_array((np.ones(len(rows)), (rows, classes)), (len(rows), classes.max(initial=0) + 1))
