"""The pictures that a command works through: files, and slices of volumes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from retinakit.datasets.inputs import Input, Paths, collect_inputs
from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.oct import Slices, picture_of, slice_numbers
from retinakit.parallel import map_in_order
from retinakit.progress import track

Returned = TypeVar("Returned")


@dataclass(frozen=True, slots=True)
class Scan:
    input: Input
    slice: str = ""
    fault: str = ""
    """Why it cannot be read, if listing it already showed that."""


@dataclass(frozen=True)
class Written:
    path: Path
    rows: int
    problems: list[tuple[str, str]]
    """The images that have no result, and why. Their rows say so too."""

    def __str__(self) -> str:
        return f"{self.rows - len(self.problems)} of {self.rows} images written to {self.path}."


def slices_of(path: Path, cell: str, which: Slices) -> list[str]:
    """The slice that a table's cell names, or else those wanted; "" for a plain picture."""
    if cell and not cell.isdecimal():
        raise UnreadableImageError(f"slice {cell!r} is not a whole number")
    return [cell] if cell else ["" if x is None else str(x) for x in slice_numbers(path, which)]


def collect_scans(paths: Paths, which: Slices) -> list[Scan]:
    scans = []
    for item in collect_inputs(paths, by_slice=True):
        cell = item.cells.get("slice", "")
        try:
            scans += [Scan(item, number) for number in slices_of(item.path, cell, which)]
        except UnreadableImageError as error:
            scans.append(Scan(item, cell, str(error)))
    return scans


def each_scan(
    work: Callable[[ImageSource], Returned], scans: Sequence[Scan], description: str
) -> Iterator[tuple[Scan, Returned | UnreadableImageError]]:
    """In order and on every core. One bad file does not end the batch."""

    def attempt(scan: Scan) -> tuple[Scan, Returned | UnreadableImageError]:
        if scan.fault:
            return scan, UnreadableImageError(scan.fault)
        try:
            return scan, work(picture_of(scan.input.path, int(scan.slice) if scan.slice else None))
        except UnreadableImageError as error:
            return scan, error

    with closing(map_in_order(attempt, scans)) as outcomes:
        yield from track(outcomes, description, len(scans))
