"""Preprocessed pictures in one SQLite file, so that a million need no memory and one inode.

They are kept as fine JPEGs: raw, a million would take 200 GB.
"""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from retinakit.imaging.pixels import RGB
from retinakit.runs.store import Store

PICTURES = "pictures.sqlite"


def packed(square: RGB) -> bytes:
    """Encode a square as the cache's JPEG."""
    stream = io.BytesIO()
    # Colour at full resolution: a microaneurysm is a red pixel or two.
    Image.fromarray(square).save(stream, "JPEG", quality=95, subsampling=0)
    return stream.getvalue()


def unpacked(jpeg: bytes) -> RGB:
    """Decode one of the cache's JPEGs."""
    return np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"]))


@dataclass(frozen=True)
class PictureCache:
    """The cache of preprocessed pictures. Threads and forked processes may share it."""

    path: Path

    def numbers(self, keys: Iterable[bytes]) -> list[int]:
        """The number of each key's picture, or `ABSENT`."""
        with Store(self.path) as store:
            return list(map(store.number, keys))

    def add(self, jpegs: Iterable[tuple[bytes, bytes]]) -> None:
        """Store pairs of a key and a JPEG, in one transaction."""
        with Store(self.path) as store:
            store.put(jpegs)

    def jpegs(self, numbers: Sequence[int]) -> list[bytes]:
        """The pictures with these numbers."""
        with Store(self.path) as store:
            return list(map(store.at, numbers))
