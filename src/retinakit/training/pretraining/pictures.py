"""Preprocessed pictures in one SQLite file, so that a million need no memory and one inode.

They are kept as fine JPEGs: raw, a million would take 200 GB.
"""

import io
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from retinakit.errors import RetinakitError
from retinakit.imaging.pixels import RGB

PICTURES = "pictures.sqlite"
ABSENT = 0

_SCHEMA = "CREATE TABLE IF NOT EXISTS pictures (id INTEGER PRIMARY KEY, key BLOB UNIQUE, jpeg BLOB)"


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
        with self._opened() as database:
            found = (database.execute("SELECT id FROM pictures WHERE key = ?", [x]) for x in keys)
            return [(rows.fetchone() or [ABSENT])[0] for rows in found]

    def add(self, jpegs: Iterable[tuple[bytes, bytes]]) -> None:
        """All of these, each after its key, or none."""
        with self._opened() as database:
            database.executemany("INSERT OR IGNORE INTO pictures (key, jpeg) VALUES (?, ?)", jpegs)

    def jpegs(self, numbers: Sequence[int]) -> list[bytes]:
        with self._opened() as database:
            query = "SELECT jpeg FROM pictures WHERE id = ?"
            return [database.execute(query, [number]).fetchone()[0] for number in numbers]

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as database, database:
                database.execute(_SCHEMA)
                yield database
        except sqlite3.Error as error:
            raise RetinakitError(
                f"The cache {self.path} cannot be used: {error}. Make room, delete it if it is "
                "damaged, or choose another --cache."
            ) from None
