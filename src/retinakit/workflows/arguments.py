"""A Python function takes text or paths, and one of a thing or several."""

from collections.abc import Iterable
from pathlib import Path

from retinakit.files import StrPath


def as_path(path: StrPath | None) -> Path | None:
    """An optional path as a `Path`."""
    return None if path is None else Path(path)


def as_names(names: Iterable[str]) -> list[str]:
    """One name or several, as a list without repeats."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))
