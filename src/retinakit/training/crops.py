"""Cropped fields on disk, so that each photograph is decoded once however long training runs."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retinakit.errors import RetinakitError
from retinakit.imaging.preprocess import load_field
from retinakit.parallel import map_in_order
from retinakit.progress import track


def cached_crops(paths: Sequence[Path], size: int, folder: Path) -> NDArray[np.uint8]:
    """A memory-mapped (N, size, size, 3) array, rebuilt when the files or the size change."""
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    cache = folder / f"crops-{hashlib.sha256(repr((size, stamps)).encode()).hexdigest()[:16]}.npy"
    if not cache.exists():
        partial = cache.with_suffix(".partial")
        crops = np.lib.format.open_memmap(partial, "w+", np.uint8, (len(paths), size, size, 3))
        decoded = map_in_order(lambda path: _crop(path, size), paths)
        for row, crop in enumerate(track(decoded, "Cropping", len(paths))):
            crops[row] = crop
        crops.flush()
        del crops
        partial.replace(cache)
    return np.asarray(np.load(cache, mmap_mode="r"))


def _crop(path: Path, size: int) -> NDArray[np.uint8]:
    try:
        return load_field(path, size).square
    except RetinakitError as error:
        raise RetinakitError(f"{path}: {error}") from None
