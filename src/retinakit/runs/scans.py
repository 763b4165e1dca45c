"""The pictures that a command works through: files, and slices of volumes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from retinakit.datasets.inputs import Input, collect_inputs
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.oct import Slices, picture_of, slice_numbers
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.tables.source import Sources

if TYPE_CHECKING:
    import pandas as pd

Returned = TypeVar("Returned")


@dataclass(frozen=True, slots=True)
class Scan:
    """One picture to work on: an input, or one slice of it."""

    input: Input
    slice: str = ""
    fault: str = ""
    """Why it cannot be read, if listing it already showed that."""


@dataclass(frozen=True)
class Written:
    """A command's table, which has a row for each picture."""

    path: Path | None
    """None if the command was given no `out`."""
    rows: int
    problems: list[tuple[str, str]]
    """The images that have no result, and why. Their rows say so too."""

    @classmethod
    def in_memory(cls, temporary: Path, problems: list[tuple[str, str]]) -> Self:
        """Read a table now, because its file is about to be deleted."""
        table = cls(temporary, 0, problems).table
        written = cls(None, len(table), problems)
        vars(written)["table"] = table
        return written

    @cached_property
    def table(self) -> "pd.DataFrame":
        """The rows, with ids as text and probabilities as numbers."""
        from retinakit.tables.results import read_results  # pandas is slow to import

        assert self.path is not None
        return read_results(self.path)

    def __str__(self) -> str:
        done = f"written to {self.path}" if self.path else "have a result"
        return f"{self.rows - len(self.problems)} of {self.rows} images {done}."

    def _repr_html_(self) -> str:
        return self.table.to_html(max_rows=20, max_cols=20)


def slices_of(path: Path, cell: str, which: Slices) -> list[str]:
    """The slice that a table's cell names, or else those wanted; "" for a plain picture."""
    if cell and not cell.isdecimal():
        raise UnreadableImageError(f"slice {cell!r} is not a whole number")
    return [cell] if cell else ["" if x is None else str(x) for x in slice_numbers(path, which)]


def collect_scans(paths: Sources, which: Slices) -> list[Scan]:
    """The pictures in files, folders and tables, with `which` slices of each volume."""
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
    """Each scan with what `work` gives for it, in order and on every core.

    `run_batch` does the same with a journal, for results that can be stored as bytes.
    """

    def attempt(scan: Scan) -> tuple[Scan, Returned | UnreadableImageError]:
        if scan.fault:
            return scan, UnreadableImageError(scan.fault)
        number = int(scan.slice) if scan.slice else None
        return scan, attempted(lambda: work(picture_of(scan.input.path, number)))

    with closing(map_in_order(attempt, scans)) as results:
        yield from track(results, description, len(scans))


def attempted(work: Callable[[], Returned]) -> Returned | UnreadableImageError:
    """The result of the work on one picture, or its fault, which must not end a batch."""
    try:
        return work()
    except UnreadableImageError as error:
        return error
    except RetinakitError:
        raise
    # Or one odd file would stop an archive at the same place on every attempt.
    except Exception as error:
        return UnreadableImageError(f"could not be processed: {error!r}")
