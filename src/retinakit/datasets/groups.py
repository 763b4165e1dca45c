"""Rows that must stay on one side of a split."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from retinakit.clinical.identity import EYE_SPELLINGS, Eye

# OI is the Spanish for OS.
_EYES = EYE_SPELLINGS | {"oi": Eye.LEFT}
_EYE_WORD = re.compile(rf"(?<![a-z])({'|'.join(_EYES)})(?:[ _-]?eye)?(?![a-z])")
_MOST_OF_ONE_NAME = 8
_LARGEST_PATIENT_SHARE = 0.2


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


def fellow_eye_keys(paths: Sequence[PurePath]) -> list[str]:
    """A key for `linked_groups`, equal for the files that are named for one person's eyes.

    `10_left` goes with `10_right` and `10_left_2`, `L_10` with `R_10`, `left/10` with `right/10`
    and `10/OS` with `10/OD`. All keys are empty unless some names pair a left and a right eye.
    """
    # Text that many files share, as in `fundus_left_1`, is not one person's id.
    most = max(_MOST_OF_ONE_NAME, _LARGEST_PATIENT_SHARE * len(paths))
    names = [_read_name(path, most) for path in paths]
    counts = Counter(key for _, ids in names for key in ids)
    keys = [next((key for key in ids if counts[key] <= ids[key]), "") for _, ids in names]
    left, right = (
        {key for key, (eye, _) in zip(keys, names, strict=True) if key and eye is side}
        for side in Eye
    )
    return keys if left & right else [""] * len(paths)


def _read_name(path: PurePath, most: float) -> tuple[Eye | None, dict[str, float]]:
    """The eye, and the likely ids, best first, each with the most files that may share it."""
    folder, name = path.parent, path.stem.casefold()
    if _EYE_WORD.fullmatch(folder.name.casefold()):
        folder, name = folder.parent, f"{folder.name.casefold()}/{name}"
    # The longest, since an initial can read as an eye too.
    word = max(_EYE_WORD.finditer(name), key=lambda found: len(found[0]), default=None)
    if word is None:
        return None, {}
    before, after = name[: word.start()], name[word.end() :]
    ids = {before: most} if before else {}
    if before or after:
        ids[f"{before}*{after}"] = _MOST_OF_ONE_NAME
    return _EYES[word[1]], ids | {f"{folder}/{before}": most, f"{folder}/{before}*{after}": most}
