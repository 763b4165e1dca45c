"""A progress bar on a terminal, and silence anywhere else."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from rich import console, progress

    terminal = console.Console(stderr=True)
    return progress.track(items, description, total, console=terminal, refresh_per_second=4)
