"""News of a run, on standard error. The progress bar shows only on a terminal."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def say(news: str) -> None:
    """Print a line of news on standard error."""
    print(news, file=sys.stderr, flush=True)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Iterate with a progress bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich import console, progress

    terminal = console.Console(stderr=True)
    return progress.track(items, description, total, console=terminal, refresh_per_second=4)
