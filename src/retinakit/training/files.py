"""Name and write the files from which a run resumes."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from retinakit.files import checksum_or_none
from retinakit.parallel import map_in_order


def stamp(*deciding: object) -> str:
    """A hash that changes with any of the values that decide a result."""
    return hashlib.sha256(ascii(deciding).encode()).hexdigest()


def file_stamps(paths: Iterable[Path]) -> list[str | None]:
    """Each file's checksum, or None if it cannot be read."""
    return list(map_in_order(lambda path: _checksum(path, _status(path)), paths))


@lru_cache(maxsize=2**18)
def _checksum(path: Path, status: object) -> str | None:
    """Remembered while the file's `status` stays the same, since a study asks for every run."""
    return checksum_or_none(path)


def _status(path: Path) -> object:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A file to write, which then replaces `path`, so that a kill never leaves half of it."""
    partial = path.with_suffix(".partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
