"""Values by key in one SQLite file, for work that can be done again: a cache or a journal."""

import sqlite3
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from retinakit.errors import RetinakitError

ABSENT = 0

_SECONDS_TO_WAIT = 600
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, key BLOB UNIQUE, crc INT, value BLOB);
"""
# With the lock held throughout, the log needs no shared memory and so works on a network drive.
# A power cut may lose the last commits, but not the order of them.
_EXCLUSIVE = f"""
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE; {_SCHEMA} COMMIT;
"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Store:
    """Open it in a `with` block, in the thread and process that use it. Opening is cheap.

    Processes may share a store, unless one opens it as `exclusive`. That refuses a second opener
    and starts afresh if the file is damaged.
    """

    def __init__(self, path: Path, *, exclusive: bool = False) -> None:
        self._path, self._exclusive = path, exclusive

    def __enter__(self) -> Self:
        try:
            if not self._opened_whole():
                # A drive that reorders writes can leave it so.
                for suffix in ("", "-wal"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                self._opened_whole()
        except sqlite3.Error as error:
            raise self._explained(error) from error
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._database.close()
        if isinstance(error, sqlite3.Error):
            raise self._explained(error) from error

    def get(self, key: bytes) -> bytes | None:
        """The value under `key`; None if there is none, or it is damaged."""
        return self._value("key", key)

    def put(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """Store all of these keys and values, or none."""
        with self._database:
            self._database.executemany(
                "INSERT INTO entries (key, crc, value) VALUES (?, ?, ?) "
                "ON CONFLICT (key) DO UPDATE SET crc = excluded.crc, value = excluded.value",
                ((key, zlib.crc32(value), value) for key, value in entries),
            )

    def delete(self, keys: Iterable[bytes]) -> None:
        """Remove those of `keys` that are there."""
        with self._database:
            self._database.executemany("DELETE FROM entries WHERE key = ?", zip(keys))

    def number(self, key: bytes) -> int:
        """A lasting number for the entry, or `ABSENT`. A million of them fit in a small array."""
        found = self._database.execute("SELECT id FROM entries WHERE key = ?", [key]).fetchone()
        return int(found[0]) if found else ABSENT

    def at(self, number: int) -> bytes:
        """The value of the entry with this `number`."""
        if (value := self._value("id", int(number))) is None:
            raise RetinakitError(f"{self._path} is damaged. Delete it, and run again.")
        return value

    def _value(self, column: str, wanted: bytes | int) -> bytes | None:
        query = f"SELECT crc, value FROM entries WHERE {column} = ?"
        match self._database.execute(query, [wanted]).fetchone():
            case crc, bytes(value) if crc == zlib.crc32(value):
                return value
        return None

    def _opened_whole(self) -> bool:
        timeout, whole = 0 if self._exclusive else _SECONDS_TO_WAIT, False
        self._database = database = sqlite3.connect(self._path, timeout=timeout)
        try:
            database.executescript(_EXCLUSIVE if self._exclusive else _SCHEMA)
            check = "PRAGMA quick_check(1)"
            whole = not self._exclusive or database.execute(check).fetchone() == ("ok",)
        except sqlite3.DatabaseError as error:
            if not (self._exclusive and error.sqlite_errorcode in _DAMAGED):
                raise
        finally:
            if not whole:
                database.close()
        return whole

    def _explained(self, error: sqlite3.Error) -> RetinakitError:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_BUSY:
            return RetinakitError(f"Another run is writing to {self._path.parent}. Let it finish.")
        advice = " Delete it, and run again." if code in _DAMAGED else ""
        return RetinakitError(f"Cannot write to {self._path}: {error}.{advice}")
