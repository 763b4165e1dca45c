"""Open, identify and fingerprint files."""

import errno
import hashlib
import os
import stat
from contextlib import nullcontext
from io import BufferedReader
from typing import IO, TypeAlias, cast

StrPath: TypeAlias = str | os.PathLike[str]


def open_file(path: StrPath) -> IO[bytes]:
    """Open for reading, but not a pipe or a device, which could block for ever."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError(errno.EINVAL, "not an ordinary file", os.fspath(path))
    return open(path, "rb")


def checksum(file: StrPath | IO[bytes]) -> str:
    """The SHA-256 of a file's content, in hexadecimal. This is how a file is fingerprinted.

    Sizes and dates cannot stand in for it: on Windows, a replaced file can keep them all.
    """
    with open_file(file) if isinstance(file, str | os.PathLike) else nullcontext(file) as stream:
        stream.seek(0)
        return hashlib.file_digest(cast("BufferedReader", stream), "sha256").hexdigest()


def checksum_or_none(path: StrPath) -> str | None:
    """As `checksum`, but None for a file that cannot be read."""
    try:
        return checksum(path)
    except (OSError, ValueError):
        return None


def file_id(path: StrPath) -> tuple[int, int] | str | None:
    """Equal for all names of one file or folder, through links or letter case. None if absent."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
