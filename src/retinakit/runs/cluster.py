"""Run a batch's tasks on a Dask cluster. Needs the `cluster` extra."""

import socket
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue

from distributed import Client, Future, KilledWorker

from retinakit.errors import RetinakitError
from retinakit.files import checksum_or_none
from retinakit.parallel import map_in_order
from retinakit.progress import say
from retinakit.runs.job import CRASHED, BatchItem, BatchJob, ItemResult, Work

_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_CHECKS = 2
_SECONDS_TO_FETCH = 30
_MINUTES_WITHOUT_WORKERS = 5
_TASKS_PER_THREAD = 3
_LOADING = threading.Lock()


@contextmanager
def connected(address: str) -> Iterator["Cluster"]:
    """The cluster whose scheduler is at `address`."""
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise RetinakitError(f"No Dask scheduler answers at {address}: {error}") from None
    try:
        yield Cluster(client, address)
    finally:
        client.close()


class Cluster:
    """A connection to a Dask scheduler."""

    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address

    def results(
        self,
        job: BatchJob,
        work: Work,
        positions: Iterable[int],
        item_at: Callable[[int], BatchItem],
    ) -> Generator[tuple[int, ItemResult], None, None]:
        """Each position's result, in any order. `work` is the job as loaded here."""
        on_worker = partial(_on_worker, job, work.fingerprint)

        def call_for(position: int) -> tuple[int, Callable[[], ItemResult]]:
            return position, partial(on_worker, item_at(position))

        # Or workers too small for the model would die on every file in turn.
        if self._alone(on_worker) is None:
            raise RetinakitError("Workers die as they load the model. Have they enough memory?")
        lost = []
        with closing(map_in_order(call_for, positions)) as calls:
            for position, result in self._finished(calls):
                if result is None:
                    lost.append(position)
                else:
                    # Tried again here: the fault may be the worker's, such as a missing decoder.
                    yield position, work.attempt(item_at(position)) if result.error else result
        # Dask gives up on every task that dying workers held, so only a run alone shows the cause.
        for position, call in map(call_for, lost):
            yield position, self._alone(call) or ItemResult(error=CRASHED)

    def _alone(self, call: Callable[[], ItemResult]) -> ItemResult | None:
        [(_, result)] = self._finished(iter([(0, call)]))
        return result

    def _finished(
        self, calls: Iterator[tuple[int, Callable[[], ItemResult]]]
    ) -> Iterator[tuple[int, ItemResult | None]]:
        """None where workers died. Few are sent at a time, so the scheduler's memory stays flat."""
        sent: dict[Future, int] = {}
        done: SimpleQueue[Future] = SimpleQueue()
        limit, next_check = 0, 0.0
        with self._failures_explained():
            while True:
                if time.monotonic() >= next_check:
                    limit = _TASKS_PER_THREAD * self._threads()
                    next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
                for position, call in islice(calls, max(0, limit - len(sent))):
                    future = self._client.submit(call, pure=False)
                    sent[future] = position
                    future.add_done_callback(done.put)
                if not sent:
                    return
                try:
                    future = done.get(timeout=_SECONDS_BETWEEN_CHECKS)
                    result = future.result(_SECONDS_TO_FETCH)
                except Empty:
                    continue
                except TimeoutError:  # lost with its worker, and being computed again
                    future.add_done_callback(done.put)
                    continue
                except KilledWorker:
                    result = None
                yield sent.pop(future), result

    def _threads(self) -> int:
        """The number of all workers' threads, once there are any: a queue may start them late."""
        if not (threads := self._client.nthreads()):
            say(f"Waiting up to {_MINUTES_WITHOUT_WORKERS} minutes for a worker.")
            self._client.wait_for_workers(1, timeout=60 * _MINUTES_WITHOUT_WORKERS)
        return sum(threads.values()) or 1

    @contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except RetinakitError:
            raise
        except (CancelledError, OSError) as error:
            raise RetinakitError(f"Lost the cluster at {self._address}: {error}") from error
        except Exception as error:
            raise RetinakitError(
                f"The cluster at {self._address} failed: {error!r}. Its scheduler and workers "
                "need the same versions of Python, Dask and retinakit as this machine."
            ) from error


def _on_worker(job: BatchJob, fingerprint: str, item: BatchItem | None = None) -> ItemResult:
    """Run an item, if the worker sees the same file as the sender. With no item, only load."""
    try:
        with _LOADING:
            work = _loaded(job, fingerprint)
        if item is None:
            return ItemResult()
        if item.checksum is None:
            return ItemResult(error="cannot be read on the machine that sent it")
        found = _volume_checksum(item.path, item.checksum) if item.slice else None
        if found != item.checksum and (found := checksum_or_none(item.path)) != item.checksum:
            fault = "cannot read" if found is None else "has another file at"
            raise RetinakitError(f"it {fault} {item.path}.")
        return work.attempt(item)
    except RetinakitError as error:
        raise RetinakitError(
            f"A worker on {socket.gethostname()} cannot be used: {error} "
            "Workers need this machine's images and model, at the same paths."
        ) from None


@lru_cache(maxsize=2)
def _loaded(job: BatchJob, fingerprint: str) -> Work:
    work = job.load(concurrent=True)
    if work.fingerprint != fingerprint:
        raise RetinakitError(f"it has another model ({work.fingerprint}, not {fingerprint}).")
    return work


# A volume's slices come one after another.
@lru_cache(maxsize=64)
def _volume_checksum(path: Path, _expected: str) -> str | None:
    return checksum_or_none(path)
