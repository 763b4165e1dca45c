"""The names of what `explain` writes."""

import re
from collections.abc import Iterable
from pathlib import Path

from retinakit.errors import RetinakitError
from retinakit.runs.scans import Scan

TABLE, MAPS_TABLE, OVERLAYS, MAPS = "explanations.csv", "maps.csv", "overlays", "maps"

_MOST_BYTES = 80


def file_stem(number: int, scan: Scan, place: int, name: str) -> str:
    """A map's file name, kept unique by the input's number and the class's place."""
    parts = [f"{number:04}", _plain(scan.input.path.stem)]
    parts += [f"slice{scan.slice}"] * bool(scan.slice)
    return "-".join([*parts, str(place), _plain(name)])


def refuse_own_output(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse inputs among the results, where an earlier run's overlays would pass for them."""
    ours = [(out / name).resolve() for name in (OVERLAYS, MAPS, TABLE, MAPS_TABLE)]
    for path in inputs:
        places = (path.resolve(), path.parent.resolve())
        if any(place.is_relative_to(folder) for place in places for folder in ours):
            raise RetinakitError(f"The input {path} lies where results go. Choose another --out.")


def _plain(text: str) -> str:
    safe = re.sub(r"[^\w.]+", "_", text)
    return safe.encode()[:_MOST_BYTES].decode(errors="ignore")
