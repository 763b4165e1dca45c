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
    stream = io.BytesIO()
    # Colour at full resolution: a microaneurysm is a red pixel or two.
    Image.fromarray(square).save(stream, "JPEG", quality=95, subsampling=0)
    return stream.getvalue()


def unpacked(jpeg: bytes) -> RGB:
    return np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"]))


@dataclass(frozen=True)
class Pictures:
    """It holds no connection, so threads and forked processes may share it."""

    path: Path

    def numbers(self, keys: Iterable[bytes]) -> list[int]:
        """That of each key's picture, or `ABSENT`."""
        with Store(self.path) as store:
            return list(map(store.number, keys))

    def add(self, jpegs: Iterable[tuple[bytes, bytes]]) -> None:
        """All of these, each after its key, or none."""
        with Store(self.path) as store:
            store.put(jpegs)

    def jpegs(self, numbers: Sequence[int]) -> list[bytes]:
        with Store(self.path) as store:
            return list(map(store.at, numbers))
