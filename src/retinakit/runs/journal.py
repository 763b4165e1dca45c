"""The results of an unfinished batch, and the files that were in hand when it crashed."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from retinakit.errors import RetinakitError
from retinakit.progress import say
from retinakit.runs.job import ItemResult
from retinakit.runs.output import write_errors
from retinakit.runs.store import Store

_BEGUN, _ANY_RESULT = b"begun ", b"any result"


class Journal:
    """Each entry holds the checksum of its file, so that a replaced file is done again."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def empty(self) -> bool:
        """Whether it holds nothing but errors."""
        return self._store.get(_ANY_RESULT) is None

    def get(self, key: bytes) -> tuple[str | None, ItemResult] | None:
        """The checksum and the result that were last put under `key`."""
        if (value := self._store.get(key)) is None:
            return None
        head, _, content = value.partition(b"\n")
        checksum, error = json.loads(head)
        return checksum, ItemResult(content, error)

    def put(self, key: bytes, checksum: str | None, result: ItemResult) -> None:
        """Record the result for a file with this checksum."""
        value = json.dumps([checksum, result.error]).encode() + b"\n" + result.content
        self._store.put([(key, value), *[(_ANY_RESULT, b"")] * (not result.error)])

    def begin(self, key: bytes, checksum: str | None) -> None:
        """Note that a file is in hand. Unless `end` follows, this counts as a crash."""
        crashed, times = self.crashes(key)
        begun = json.dumps([checksum, times * (crashed == checksum) + 1])
        self._store.put([(_BEGUN + key, begun.encode())])

    def end(self, keys: Iterable[bytes]) -> None:
        """Note that these files are no longer in hand."""
        self._store.delete(_BEGUN + key for key in keys)

    def crashes(self, key: bytes) -> tuple[str | None, int]:
        """The checksum of the file that was in hand at a crash, and how many times it was."""
        checksum, times = json.loads(self._store.get(_BEGUN + key) or "[null, 0]")
        return checksum, times


@contextmanager
def journal_in(folder: Path, *, resumable: bool) -> Iterator[Journal]:
    """Open the journal, which keeps a second run out.

    It holds patients' data, so it stays only while it can save work.
    """
    useful = True
    with write_errors(folder.parent):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with Store(folder / "journal.sqlite", exclusive=True) as store:
                journal = Journal(store)
                try:
                    yield journal
                    useful = False
                except (RetinakitError, KeyboardInterrupt):
                    if useful := resumable and not journal.empty:
                        say(f"The work so far is kept in {folder}; the next attempt resumes it.")
                    raise
        finally:
            if not useful:
                shutil.rmtree(folder)
