"""Cropped fields on disk, so that each photograph is decoded once however long training runs."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retinakit.datasets.listing import Listing
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.crop import load_field
from retinakit.imaging.oct import picture_of
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.tables.faults import Faults
from retinakit.training.files import file_stamps, written_whole


def cached_crops(paths: Sequence[Path], size: int, folder: Path) -> NDArray[np.uint8]:
    """A memory-mapped (N, size, size, 3) array, rebuilt when the files or the size change."""
    stamps = file_stamps(paths)
    crops = map_in_order(lambda path: _crop(path, size), paths)
    return _cached(crops, len(paths), size, (size, stamps), folder)


def cached_squares(
    listing: Listing, preprocessing: Preprocessing, folder: Path
) -> NDArray[np.uint8]:
    """The memory-mapped squares of a listing. The error names every unreadable row."""
    table, side = listing.table, preprocessing.side
    slices = list(table.get("slice", [""] * len(table)))
    faults = Faults(listing.source)

    def square_at(place: int) -> NDArray[np.uint8] | UnreadableImageError:
        try:
            number = int(slices[place]) if slices[place] else None
            return preprocessing.square(picture_of(listing.paths[place], number))
        except UnreadableImageError as error:
            return error

    def squares() -> Iterator[NDArray[np.uint8]]:
        for place, square in enumerate(map_in_order(square_at, range(len(table)))):
            if isinstance(square, UnreadableImageError):
                faults.add(table.index[place], f"{table['image'].iloc[place]}: {square}")
            else:
                yield square
        faults.raise_any()

    key = (side, preprocessing.method, file_stamps(listing.paths), slices)
    return _cached(squares(), len(table), side, key, folder)


def _cached(
    squares: Iterable[NDArray[np.uint8]], count: int, size: int, key: object, folder: Path
) -> NDArray[np.uint8]:
    cache = folder / f"crops-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.npy"
    if not cache.exists():
        # Not through a memory map, which on a full disk kills the process.
        with written_whole(cache) as partial, partial.open("wb") as stream:
            header = {"descr": "|u1", "fortran_order": False, "shape": (count, size, size, 3)}
            np.lib.format.write_array_header_1_0(stream, header)
            stream.writelines(crop.tobytes() for crop in track(squares, "Cropping", count))
    return np.asarray(np.load(cache, mmap_mode="r"))


def _crop(path: Path, size: int) -> NDArray[np.uint8]:
    try:
        return load_field(path, size).square
    except RetinakitError as error:
        raise RetinakitError(f"{path}: {error}") from None
