"""The photographs as they were uploaded, one file each, named by random id."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from sqlalchemy import select

from retinakit.service.errors import DiskFullError, UnavailableError
from retinakit.service.storage.database import Database
from retinakit.service.storage.schema import Photograph

_ABANDONED_SECONDS = 3600


class Vault:
    """A file exists exactly when its row does, even across a crash.

    A marker is left while either is changing, and whoever finds it lets the database decide.
    """

    def __init__(self, data: Path, database: Database, reserve: int) -> None:
        self._files, self._markers = data / "photographs", data / "unsettled"
        self._database, self._reserve = database, reserve
        self._files.mkdir(exist_ok=True)
        self._markers.mkdir(exist_ok=True)

    def path(self, photograph_id: str) -> Path:
        """Return where a photograph's file is kept."""
        return self._files / photograph_id[:2] / photograph_id

    @contextmanager
    def storing(self, contents: Mapping[str, IO[bytes]]) -> Iterator[None]:
        """Put files safely on disk; those that the block commits no row for are removed again."""
        size = sum(stream.seek(0, os.SEEK_END) for stream in contents.values())
        if shutil.disk_usage(self._files).free < self._reserve + size:
            raise DiskFullError
        try:
            with disk_faults_named():
                self.unsettle(contents)
                for photograph_id, content in contents.items():
                    _write_durably(self.path(photograph_id), content)
            yield
        finally:
            with suppress(UnavailableError):  # the markers stay, for `settle_abandoned`
                self.settle(contents)

    def unsettle(self, ids: Collection[str]) -> None:
        """Mark files whose rows are about to be added or deleted."""
        for photograph_id in ids:
            (self._markers / photograph_id).touch()

    def settle(self, ids: Collection[str]) -> None:
        """Delete those of the marked files that have no row, and then the markers."""
        with self._database.read() as session:
            kept = set(session.scalars(select(Photograph.id).where(Photograph.id.in_(list(ids)))))
        for photograph_id in ids:
            if photograph_id not in kept:
                self.path(photograph_id).unlink(missing_ok=True)
            (self._markers / photograph_id).unlink(missing_ok=True)

    def settle_abandoned(self) -> None:
        """Settle the files that a crashed process left marked."""
        for marker in self._markers.iterdir():
            with suppress(FileNotFoundError):  # settled by its owner meanwhile
                if marker.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    self.settle([marker.name])


@contextmanager
def disk_faults_named() -> Iterator[None]:
    """Turn an error of the disk into a refusal."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskFullError from None
        raise UnavailableError(
            "The server cannot use its disk: {cause}.", cause=error.strerror
        ) from None


def sync(descriptor: int) -> None:
    """Return once an open file or folder has reached the drive."""
    if sys.platform == "darwin":  # where fsync leaves it in the drive's cache
        import fcntl

        with suppress(OSError):  # some file systems do not offer it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _write_durably(path: Path, content: IO[bytes]) -> None:
    if not path.parent.is_dir():
        path.parent.mkdir(exist_ok=True)
        _sync_folder(path.parent.parent)
    with path.open("wb") as stream:
        content.seek(0)
        shutil.copyfileobj(content, stream)
        stream.flush()
        sync(stream.fileno())
    _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder, and journals its entries anyway
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)
