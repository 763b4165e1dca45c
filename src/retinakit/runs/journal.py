"""The outcomes of an unfinished batch, in SQLite, which also keeps a second run out."""

import sqlite3
import zlib
from collections.abc import Iterable
from pathlib import Path

from retinakit.runs.job import ItemResult

# With the lock held throughout, the log needs no shared memory and so works on a network drive.
# A power cut may lose the last commits, but not the order of them.
_SET_UP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS outcomes (key BLOB PRIMARY KEY, error BLOB, crc INTEGER, content BLOB);
CREATE TABLE IF NOT EXISTS begun (key BLOB PRIMARY KEY, times INTEGER);
COMMIT;
"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Journal:
    """Raises `sqlite3.Error` with the code SQLITE_BUSY if another run has it open."""

    def __init__(self, folder: Path) -> None:
        path = folder / "journal.sqlite"
        if not self._opened_whole(path):
            # A drive that reorders writes can leave it so, and all that it held can be redone.
            for damaged in folder.glob(f"{path.name}*"):
                damaged.unlink()
            self._opened_whole(path)

    def _opened_whole(self, path: Path) -> bool:
        self._database, whole = sqlite3.connect(path, timeout=0), False
        try:
            self._database.executescript(_SET_UP)
            whole = self._database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in _DAMAGED:
                raise
        finally:
            if not whole:
                self.close()
        return whole

    def close(self) -> None:
        self._database.close()

    @property
    def empty(self) -> bool:
        query = "SELECT 1 FROM outcomes WHERE error = x'' LIMIT 1"
        return self._database.execute(query).fetchone() is None

    def get(self, key: bytes) -> ItemResult | None:
        query = "SELECT error, crc, content FROM outcomes WHERE key = ?"
        match self._database.execute(query, [key]).fetchone():
            case bytes(error), crc, bytes(content) if crc == zlib.crc32(error + content):
                return ItemResult(content, error.decode(errors="surrogatepass"))
        return None

    def put(self, key: bytes, outcome: ItemResult) -> None:
        error = outcome.error.encode(errors="surrogatepass")  # it may quote any file name
        row = key, error, zlib.crc32(error + outcome.content), outcome.content
        with self._database:
            self._database.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?)", row)

    def begin(self, key: bytes) -> None:
        """Unless `end` follows, this counts as a crash."""
        with self._database:
            self._database.execute(
                "INSERT INTO begun VALUES (?, 1) ON CONFLICT (key) DO UPDATE SET times = times + 1",
                [key],
            )

    def end(self, keys: Iterable[bytes]) -> None:
        with self._database:
            self._database.executemany("DELETE FROM begun WHERE key = ?", zip(keys))

    def crashes(self) -> dict[bytes, int]:
        """By key, how many attempts died with it in hand."""
        return dict(self._database.execute("SELECT key, times FROM begun"))
