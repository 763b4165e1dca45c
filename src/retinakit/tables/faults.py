"""Collect a table's faults, so that one run names them all."""

from collections.abc import Hashable, Iterable

import pandas as pd

from retinakit.errors import RetinakitError
from retinakit.tables.source import SourceLike, as_source

_SHOWN = 50


class Faults:
    """The faults found so far in the table `source`, by row."""

    def __init__(self, source: SourceLike) -> None:
        self.source = as_source(source).path
        self._found: list[tuple[int, str]] = []

    def add(self, row: Hashable, fault: str) -> None:
        """Note one row's fault."""
        self._found.append((int(float(str(row))), fault))

    def add_all(self, rows: pd.Series, fault: str) -> None:
        """Note the same fault for every row that is true."""
        self._found += [(int(row), fault) for row in rows.index[rows]]

    def raise_any(self) -> None:
        """Raise one error that names them all, if there are any."""
        self._found = sorted(set(self._found))
        lines = [f"row {row}: {fault}." for row, fault in self._found[:_SHOWN]]
        if len(lines) == 1:
            raise RetinakitError(f"{self.source}, {lines[0]}")
        if rest := [row for row, _ in self._found[_SHOWN:]]:
            lines.append(f"... and {len(rest)} more, in {rows_named(rest)}.")
        if lines:
            heading = f"{self.source} has {len(self._found)} faults:"
            raise RetinakitError("\n  ".join([heading, *lines]))


def rows_named(rows: Iterable[float], limit: int = _SHOWN) -> str:
    """Row numbers in brief, as in "rows 2-5, 9"."""
    numbers = set(map(int, rows))
    firsts = sorted(row for row in numbers if row - 1 not in numbers)
    lasts = sorted(row for row in numbers if row + 1 not in numbers)
    runs = [f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True)]
    more = ", ..." if len(runs) > limit else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(runs[:limit])}{more}"
