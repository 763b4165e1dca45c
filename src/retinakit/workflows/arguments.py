"""A Python twin takes text or paths, and one of a thing or several."""

import os
from collections.abc import Iterable
from pathlib import Path

from retinakit.datasets.inputs import Paths, StrPath


def as_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def as_names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))
