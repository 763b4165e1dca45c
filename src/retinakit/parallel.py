"""Keep every core busy on a stream of work, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Returned = TypeVar("Returned")


def core_count() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_order(
    work: Callable[[Item], Returned], items: Iterable[Item], *, threads: int | None = None
) -> Generator[Returned, None, None]:
    """Like `map`, on threads: decoders and the runtime release the interpreter's lock.

    Once it fails or is closed, no thread is at work and no waiting item is begun.
    """
    threads = threads or core_count()
    pending: deque[Future[Returned]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
