"""Find the pictures that are copies of one another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.copies.fingerprint import SIDE, Fingerprint, fingerprint, framed, similarity
from retinakit.imaging.copies.neighbours import NeighbourIndex
from retinakit.imaging.copies.phash import BITS, near_hashes, phash
from retinakit.imaging.decode import ImageSource, decode
from retinakit.imaging.oct import picture_of
from retinakit.parallel import map_in_order
from retinakit.progress import track

CopyMethod: TypeAlias = Literal["pattern", "phash"]
Description = TypeVar("Description")

# Chosen with benchmarks/audit.py on its tuning part.
MIN_SIMILARITY = 0.4
_CANDIDATES = 3


@dataclass(frozen=True)
class Pair:
    """Two matching pictures, by their places in a list."""

    first: int
    second: int
    similarity: float
    """1 for identical pictures."""


@dataclass(frozen=True)
class Copies:
    """The sets of copies among a list of files."""

    groups: NDArray[np.int64]
    """(N,) equal for copies."""
    pairs: list[Pair]
    """The matches that join each group: one fewer than it has members."""
    unreadable: dict[int, str]
    """The reason, by place. Each such file is a group of its own."""


def copy_groups(paths: Sequence[Path], *, method: CopyMethod = "pattern") -> NDArray[np.int64]:
    """(N,) a number for each file, equal for copies. A volume is judged by its middle slice."""
    return find_copies(paths, method=method).groups


def find_copies(paths: Sequence[Path], *, method: CopyMethod = "pattern") -> Copies:
    """Group the files that are copies, by vessel pattern or by perceptual hash."""
    unreadable: dict[int, str] = {}
    if method == "pattern":
        pairs = matching_pairs(_described(paths, fingerprint_of, unreadable))
    elif method == "phash":
        hashes = _described(paths, lambda x: phash(decode(x, min_side=256).rgb), unreadable)
        pairs = [Pair(a, b, 1 - distance / BITS) for a, b, distance in near_hashes(hashes)]
    else:
        raise RetinakitError(f"The method {method!r} is not 'pattern' or 'phash'.")
    places = [place for place in range(len(paths)) if place not in unreadable]
    pairs = [Pair(places[pair.first], places[pair.second], pair.similarity) for pair in pairs]
    sets = DisjointSet(range(len(paths)))
    for pair in pairs:
        sets.merge(pair.first, pair.second)
    return Copies(np.unique(_roots(sets), return_inverse=True)[1], pairs, unreadable)


def matching_pairs(prints: Sequence[Fingerprint]) -> list[Pair]:
    """Enough matching pairs to link every set of copies."""
    sets, pairs = DisjointSet(range(len(prints))), []
    first_places: dict[bytes, int] = {}
    for place, each in enumerate(prints):
        if sets.merge(first := first_places.setdefault(each.digest, place), place):
            pairs.append(Pair(first, place, 1.0))
    sizes = [len(each.corners) for each in prints]
    if not any(sizes):
        return pairs
    index = NeighbourIndex(np.concatenate([each.descriptors for each in prints]))
    owners = np.repeat(np.arange(len(prints), dtype=np.int32), sizes)
    asking = np.isin(np.arange(len(prints)), list(first_places.values()))
    # Close copies hide more distant ones, so a group that has grown searches again.
    while asking.any():
        grown = []
        for first, second in _candidates(index, owners, asking, _roots(sets)):
            if sets.connected(first, second):
                continue
            if (score := similarity(prints[first], prints[second])) >= MIN_SIMILARITY:
                sets.merge(first, second)
                pairs.append(Pair(min(first, second), max(first, second), score))
                grown.append(sets[first])
        roots = _roots(sets)
        asking = np.isin(roots, roots[grown])
    return pairs


def _candidates(
    index: NeighbourIndex,
    owners: NDArray[np.int32],
    asking: NDArray[np.bool_],
    groups: NDArray[np.int32],
) -> Iterator[tuple[int, int]]:
    """Each corner votes for the picture, outside its group, that has the most similar corner."""
    neighbours, cosines = index.nearest(asking[owners], groups[owners])
    starts = np.searchsorted(owners, np.arange(len(asking) + 1))
    for place in track(np.flatnonzero(asking).tolist(), "Comparing", int(asking.sum())):
        own = slice(starts[place], starts[place + 1])
        found = neighbours[own] >= 0
        others, choice = np.unique(owners[neighbours[own][found]], return_inverse=True)
        votes = np.bincount(choice, cosines[own][found] ** 8)
        for other in others[np.argsort(-votes)[:_CANDIDATES]]:
            yield place, int(other)


def _roots(sets: DisjointSet) -> NDArray[np.int32]:
    return np.array([sets[place] for place in sets], np.int32)


def _described(
    paths: Sequence[Path],
    describe: Callable[[ImageSource], Description],
    unreadable: dict[int, str],
) -> list[Description]:
    def attempt(path: Path) -> Description | UnreadableImageError:
        try:
            return describe(picture_of(Path(path)))
        except UnreadableImageError as error:
            return error

    descriptions = []
    for place, found in enumerate(track(map_in_order(attempt, paths), "Reading", len(paths))):
        if isinstance(found, UnreadableImageError):
            unreadable[place] = str(found)
        else:
            descriptions.append(found)
    return descriptions


def fingerprint_of(source: ImageSource) -> Fingerprint:
    """Decode a picture and describe it."""
    return fingerprint(framed(decode(source, min_side=2 * SIDE).rgb))
