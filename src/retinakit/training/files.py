"""Name and write the files from which a run resumes."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def stamp(*deciding: object) -> str:
    """A hash that changes with any of the values that decide a result."""
    return hashlib.sha256(ascii(deciding).encode()).hexdigest()


def file_stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Values that change when a file does."""
    return [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A file to write, which then replaces `path`, so that a kill never leaves half of it."""
    partial = path.with_suffix(".partial")
    yield partial
    partial.replace(path)
