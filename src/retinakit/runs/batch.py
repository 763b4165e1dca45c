"""The resumable runner behind `screen`, `predict` and `embed`.

Each outcome goes to a journal, under a key made of all that decided it. The outputs are written
from the journal alone, so they are the same however often, and wherever, the work was taken up.
"""

import hashlib
import os
import shutil
import sqlite3
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from retinakit.errors import MissingExtraError, RetinakitError
from retinakit.parallel import map_in_order
from retinakit.progress import say, track
from retinakit.runs.job import CRASHED, BatchItem, BatchJob, ItemResult, Work
from retinakit.runs.journal import Journal
from retinakit.runs.output import Output, write_errors
from retinakit.runs.scans import Scan

if TYPE_CHECKING:
    from retinakit.runs.cluster import Cluster

# One among others and two alone, so that a run killed by hand cannot condemn a good file.
_MOST_CRASHES = 3


def Destination(out: Path, outputs: Sequence[str], overwrite: bool) -> Output:
    return Output(out, outputs, overwrite=overwrite)


@contextmanager
def run_batch(
    job: BatchJob,
    scans: Sequence[Scan],
    output: Output,
    description: str,
    *,
    scheduler: str | None,
) -> Iterator["Batch"]:
    """Work through `scans`, then let the caller write its files in the batch's `folder`.

    They move to `output` once the block ends without an error.
    """
    with _cluster_at(scheduler) as cluster:
        work = job.load(concurrent=len(scans) > 1)
        with _journal_in(output.unfinished) as journal:
            batch = Batch(scans, work, journal)
            batch.complete(job, cluster, description)
            with output.writing() as batch.folder:
                yield batch


class Batch:
    folder: Path

    def __init__(self, scans: Sequence[Scan], work: Work, journal: Journal) -> None:
        self.work = work
        self._scans, self._journal = scans, journal
        self._keys, self._present = [], bytearray()
        fingerprint = work.fingerprint
        for position, scan in enumerate(scans):
            # A copy that keeps a file's size and date still moves its ctime.
            version = _status(scan.input.path, "st_size", "st_mtime_ns", "st_ctime_ns")
            self._keys.append(_key(fingerprint, self._task(position), version))
            self._present.append(version is not None)

    def outcome(self, position: int) -> ItemResult:
        if fault := self._scans[position].fault:
            return ItemResult(error=fault)
        if outcome := self._journal.get(self._keys[position]):
            return outcome
        raise RetinakitError("The drive of --out did not keep what was written to it.")

    def __iter__(self) -> Iterator[tuple[Scan, ItemResult]]:
        return ((scan, self.outcome(position)) for position, scan in enumerate(self._scans))

    def complete(self, job: BatchJob, cluster: "Cluster | None", description: str) -> None:
        if not (any(self._present) or self._journal.empty):
            raise RetinakitError("None of the images can be found. Is their drive connected?")
        wanted = [position for position, scan in enumerate(self._scans) if not scan.fault]
        left = [position for position in wanted if not self._settled(position)]
        if done := len(wanted) - len(left):
            say(f"Resuming: {done:,} of {len(self._scans):,} are done.")
        if cluster:
            outcomes = cluster.outcomes(job, self.work, left, self._task)
        else:
            outcomes = self._outcomes_here(left)
        with closing(outcomes):
            for position, outcome in track(outcomes, description, len(left)):
                self._journal.put(self._keys[position], outcome)
                if outcome.error and self._present[position]:
                    _require_folder(self._scans[position].input.path.parent)

    def _outcomes_here(
        self, positions: Sequence[int]
    ) -> Generator[tuple[int, ItemResult], None, None]:
        """Files that were in hand when the process last died go first, and one at a time."""
        crashes = self._journal.crashes()
        for position in (x for x in positions if self._keys[x] in crashes):
            times = crashes[self._keys[position]]
            if times >= _MOST_CRASHES:
                yield position, ItemResult(error=CRASHED)
                continue
            if times > 1:
                say(f"{self._scans[position].input.name} may have crashed the run. One more try.")
            yield from self._watched([position])
        yield from self._watched(x for x in positions if self._keys[x] not in crashes)

    def _watched(self, positions: Iterable[int]) -> Iterator[tuple[int, ItemResult]]:
        """On every core, with the journal told of each file in hand."""
        in_hand = set()

        def begun(position: int) -> int:
            in_hand.add(self._keys[position])
            self._journal.begin(self._keys[position])
            return position

        def attempt(position: int) -> tuple[int, ItemResult]:
            return position, self.work.attempt(self._task(position))

        try:
            with closing(map_in_order(attempt, map(begun, positions))) as outcomes:
                for position, outcome in outcomes:
                    yield position, outcome
                    self._journal.end([self._keys[position]])
                    in_hand.discard(self._keys[position])
        finally:
            self._journal.end(in_hand)

    def _settled(self, position: int) -> bool:
        """An error is never final: its cause may have passed."""
        outcome = self._journal.get(self._keys[position])
        return outcome is not None and not outcome.error

    def _task(self, position: int) -> BatchItem:
        scan = self._scans[position]
        return BatchItem(scan.input.path.absolute(), scan.slice, scan.input.identity)


def _cluster_at(address: str | None) -> AbstractContextManager["Cluster | None"]:
    if not address:
        return nullcontext()
    if not find_spec("distributed"):
        raise MissingExtraError.needed_by("--scheduler", "cluster")
    from retinakit.runs.cluster import connected

    return connected(address)


@contextmanager
def _journal_in(folder: Path) -> Iterator[Journal]:
    """It holds patients' data, so it stays only while it can save work."""
    with write_errors(folder.parent):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            journal, useful = Journal(folder), True
        except sqlite3.Error as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise RetinakitError(
                f"Another run is writing to {folder.parent}. Let it finish."
            ) from None
        try:
            yield journal
            useful = False
        except (RetinakitError, KeyboardInterrupt):
            if useful := not journal.empty:
                say(f"The work so far is kept in {folder}; the next attempt resumes from it.")
            raise
        finally:
            journal.close()
            if not useful:
                shutil.rmtree(folder)


def _require_folder(folder: Path) -> None:
    """Stop when a drive goes, or the run would end with an error for every file still to do."""
    try:
        with os.scandir(folder) as entries:
            next(entries)
    except PermissionError:
        return
    except (OSError, StopIteration):
        raise RetinakitError(
            f"The images in {folder} are gone. Is their drive connected?"
        ) from None


def _status(path: Path, *fields: str) -> list[int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return [getattr(status, name) for name in fields]


def _key(*parts: object) -> bytes:
    return hashlib.sha256(ascii(parts).encode()).digest()[:16]
