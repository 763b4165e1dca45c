"""The resumable runner behind `screen`, `predict` and `embed`.

Each result goes to a journal, under a key made of all that decided it. The outputs are written
from the journal alone, so they are the same however often, and wherever, the work was taken up.
"""

import hashlib
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from retinakit.errors import MissingExtraError, RetinakitError
from retinakit.files import checksum_or_none
from retinakit.parallel import map_in_order
from retinakit.progress import say, track
from retinakit.runs.job import CRASHED, BatchItem, BatchJob, ItemResult, Work
from retinakit.runs.journal import Journal, journal_in
from retinakit.runs.output import Output
from retinakit.runs.scans import Scan, Written

if TYPE_CHECKING:
    from retinakit.runs.cluster import Cluster

# One among others and two alone, so that a run killed by hand cannot condemn a good file.
_MOST_CRASHES = 3


@contextmanager
def run_batch(
    job: BatchJob,
    scans: Sequence[Scan],
    output: Output | None,
    description: str,
    *,
    scheduler: str | None,
) -> Iterator["Batch"]:
    """Work through `scans`, then let the caller write its files in the batch's `folder`.

    They move to `output` once the block ends without an error. With no `output` they are deleted,
    and the batch cannot be resumed.
    """
    with ExitStack() as stack:
        cluster = stack.enter_context(_cluster_at(scheduler))
        work = job.load(concurrent=len(scans) > 1)
        writing: AbstractContextManager[Path]
        if output:
            journal_folder, writing = output.unfinished, output.writing()
        else:
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            journal_folder, writing = scratch / "journal", nullcontext(scratch)
        journal = stack.enter_context(journal_in(journal_folder, resumable=output is not None))
        batch = Batch(scans, work, journal, output)
        batch.complete(job, cluster, description)
        batch.folder = stack.enter_context(writing)
        yield batch


class Batch:
    """The scans of one run, each with its result."""

    folder: Path

    def __init__(
        self, scans: Sequence[Scan], work: Work, journal: Journal, output: Output | None
    ) -> None:
        self.work = work
        self._scans, self._journal, self._output = scans, journal, output
        self._checksums: dict[Path, str | None] = {}
        fingerprint = work.fingerprint
        deciding = (
            (fingerprint, x.input.path.absolute(), x.slice, x.input.identity) for x in scans
        )
        self._keys = [hashlib.sha256(ascii(parts).encode()).digest()[:16] for parts in deciding]

    def outcome(self, position: int) -> ItemResult:
        """The result for the scan at `position`."""
        if fault := self._scans[position].fault:
            return ItemResult(error=fault)
        if found := self._journal.get(self._keys[position]):
            return found[1]
        raise RetinakitError("The drive of --out did not keep what was written to it.")

    def __iter__(self) -> Iterator[tuple[Scan, ItemResult]]:
        return ((scan, self.outcome(position)) for position, scan in enumerate(self._scans))

    def written(self, name: str, problems: list[tuple[str, str]]) -> Written:
        """What a command returns, once it has closed its table `name` in `folder`."""
        if self._output:
            return Written(self._output.folder / name, len(self._scans), problems)
        return Written.in_memory(self.folder / name, problems)

    def complete(self, job: BatchJob, cluster: "Cluster | None", description: str) -> None:
        """Do what the journal lacks, here or on the cluster."""
        present = [os.path.exists(scan.input.path) for scan in self._scans]
        if not (any(present) or self._journal.empty):
            raise RetinakitError("None of the images can be found. Is their drive connected?")
        wanted = [position for position, scan in enumerate(self._scans) if not scan.fault]
        done = self._done(wanted)
        left = [position for position in wanted if position not in done]
        if done:
            say(f"Resuming: {len(done):,} of {len(self._scans):,} are done.")
        if cluster:
            results = cluster.results(job, self.work, left, self._item)
        else:
            results = self._results_here(left)
        with closing(results):
            for position, result in track(results, description, len(left)):
                self._journal.put(self._keys[position], self._checksum(position), result)
                if result.error and present[position]:
                    _require_folder(self._scans[position].input.path.parent)

    def _done(self, positions: Sequence[int]) -> set[int]:
        """Those whose file is as it was. An error is never final, as its cause may have passed."""
        entries = ((position, self._journal.get(self._keys[position])) for position in positions)
        earlier = {x: entry[0] for x, entry in entries if entry and not entry[1].error}
        with closing(map_in_order(self._checksum, earlier)) as checksums:
            now = track(checksums, "Checking", len(earlier)) if earlier else ()
            return {x for x, checksum in zip(earlier, now, strict=True) if checksum == earlier[x]}

    def _results_here(
        self, positions: Sequence[int]
    ) -> Generator[tuple[int, ItemResult], None, None]:
        """Files that were in hand when the process last died go first, and one at a time."""
        others = []
        for position in positions:
            checksum, times = self._journal.crashes(self._keys[position])
            if not times or checksum != self._checksum(position):
                others.append(position)
            elif times >= _MOST_CRASHES:
                yield position, ItemResult(error=CRASHED)
            else:
                if times > 1:
                    name = self._scans[position].input.name
                    say(f"{name} may have crashed the run. One more try.")
                yield from self._watched([position])
        yield from self._watched(others)

    def _watched(self, positions: Iterable[int]) -> Iterator[tuple[int, ItemResult]]:
        """Work on every core, with the journal told of each file in hand."""
        in_hand = set()

        def begun(position: int) -> int:
            in_hand.add(self._keys[position])
            self._journal.begin(self._keys[position], self._checksum(position))
            return position

        def attempt(position: int) -> tuple[int, ItemResult]:
            return position, self.work.attempt(self._item(position))

        try:
            with closing(map_in_order(attempt, map(begun, positions))) as results:
                for position, result in results:
                    yield position, result
                    self._journal.end([self._keys[position]])
                    in_hand.discard(self._keys[position])
        finally:
            self._journal.end(in_hand)

    def _item(self, position: int) -> BatchItem:
        scan = self._scans[position]
        path, checksum = scan.input.path.absolute(), self._checksum(position)
        return BatchItem(path, scan.slice, scan.input.identity, checksum)

    def _checksum(self, position: int) -> str | None:
        # Taken just before a file is first used, so that the drive is read once.
        if (path := self._scans[position].input.path) not in self._checksums:
            self._checksums[path] = checksum_or_none(path)
        return self._checksums[path]


def _cluster_at(address: str | None) -> AbstractContextManager["Cluster | None"]:
    if not address:
        return nullcontext()
    if not find_spec("distributed"):
        raise MissingExtraError.needed_by("--scheduler", "cluster")
    from retinakit.runs.cluster import connected

    return connected(address)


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
