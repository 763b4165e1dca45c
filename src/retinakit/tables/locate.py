"""Find the file that a table's cell means, when the table was written on another computer."""

import ntpath
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm"),
    *(".heic", ".heif", ".avif", ".dcm", ".vol", ".e2e"),
)

_Names = dict[str, list[str]]


def locate(folder: Path, cell: str) -> Path:
    """The path as written, unless that is absent and exactly one file fits it loosely."""
    if os.path.exists(written := folder / cell.replace("\\", "/")):
        return written
    return Path(_loose_match(str(folder), cell, _names_in) or written)


def find_files(folder: Path, cells: Iterable[str]) -> Iterator[Path | None]:
    """As `locate`, but None where there is no file, and quick however many are absent."""
    start, names_in = str(folder), cache(_names_in)
    for cell in cells:
        written = os.path.join(start, cell.replace("\\", "/"))
        found = written if os.path.isfile(written) else _loose_match(start, cell, names_in)
        yield Path(found) if found else None


# Paths are text from here on: building a `Path` costs more than the search.
def _loose_match(folder: str, cell: str, names_in: Callable[[str], _Names]) -> str | None:
    drive, rest = ntpath.splitdrive(cell.replace("\\", "/"))
    parts = [part for part in rest.split("/") if part not in ("", ".")]
    if os.path.isabs(cell):
        return _loosely(f"{drive}/", parts, names_in)
    if not drive and not rest.startswith("/"):
        return _loosely(folder, parts, names_in) or _loosely(folder, ["images", *parts], names_in)
    # A file name alone could be another patient's, so its folder must agree too.
    tails = [parts[start:] for start in range(len(parts) - 1)]
    if len(parts) > 1 and _key(parts[-2]) == _key(os.path.basename(os.path.abspath(folder))):
        tails.append(parts[-1:])
    return next(filter(None, (_loosely(folder, tail, names_in) for tail in tails)), None)


def _loosely(place: str, parts: Sequence[str], names_in: Callable[[str], _Names]) -> str | None:
    for part in parts:
        names = names_in(place).get(_key(part), [])
        exact = part == ".." or part in names
        if not exact and len(names) != 1:
            return None
        place = os.path.join(place, part if exact else names[0])
    return place if os.path.isfile(place) else None


def _names_in(folder: str) -> _Names:
    try:
        return _entries(folder, os.stat(folder).st_mtime_ns)
    except (OSError, ValueError):
        return {}


# Shuffled rows visit every class folder in turn, and must not list each one again.
@lru_cache(maxsize=4096)
def _entries(folder: str, _modified: int) -> _Names:
    """A folder's names, under every spelling that may stand for them."""
    names = defaultdict(list)
    for name in os.listdir(folder):
        names[_key(name)].append(name)
        stem, suffix = os.path.splitext(name)
        if suffix.lower() in IMAGE_SUFFIXES:
            names[_key(stem)].append(name)
    return names


def _key(name: str) -> str:
    # Windows ignores case, and macOS stores accents apart from their letters.
    return unicodedata.normalize("NFC", name).casefold()
