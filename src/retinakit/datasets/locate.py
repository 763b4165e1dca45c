"""Find the file that a table's cell means, when the table was written on another computer."""

import os
import unicodedata
from collections import defaultdict
from functools import lru_cache
from pathlib import Path, PureWindowsPath

_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".dcm", ".vol", ".e2e"}


def locate(folder: Path, cell: str) -> Path:
    """The path as written, unless that is absent and exactly one file fits it loosely."""
    written = folder / cell.replace("\\", "/")
    if os.path.exists(written):
        return written
    typed = PureWindowsPath(cell)
    parts = typed.parts
    if Path(cell).is_absolute():
        folder, tails = Path(written.anchor), [written.parts[1:]]
    elif typed.anchor:
        # A file name alone could be another patient's, so its folder must agree too.
        tails = [parts[start:] for start in range(1, len(parts) - 1)]
        if _key(typed.parent.name) == _key(folder.absolute().name):
            tails.append(parts[-1:])
    else:
        tails = [parts, ("images", *parts)] if parts else []
    return next(filter(None, (_loosely(folder, tail) for tail in tails)), written)


def _loosely(place: Path, parts: tuple[str, ...]) -> Path | None:
    for part in parts:
        try:
            names = _entries(place, place.stat().st_mtime_ns).get(_key(part), [])
        except (OSError, ValueError):
            return None
        if part not in (*names, "..") and len(names) != 1:
            return None
        place /= part if part in (*names, "..") else names[0]
    return place if os.path.isfile(place) else None


# Shuffled rows visit every class folder in turn, and must not list each one again.
@lru_cache(maxsize=4096)
def _entries(folder: Path, _modified: int) -> dict[str, list[str]]:
    """A folder's names, under every spelling that may stand for them."""
    names = defaultdict(list)
    for name in os.listdir(folder):
        names[_key(name)].append(name)
        stem, suffix = os.path.splitext(name)
        if suffix.lower() in _SUFFIXES:
            names[_key(stem)].append(name)
    return names


def _key(name: str) -> str:
    # Windows ignores case, and macOS stores accents apart from their letters.
    return unicodedata.normalize("NFC", name).casefold()
