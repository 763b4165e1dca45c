"""Collect a table's faults, so that one run names them all."""

from collections.abc import Hashable, Iterable
from pathlib import Path

import pandas as pd

from retinakit.errors import RetinakitError

_SHOWN = 50


class Faults:
    def __init__(self, source: Path) -> None:
        self.source = source
        self._found: list[tuple[int, str]] = []

    def add(self, row: Hashable, fault: str) -> None:
        self._found.append((int(str(row)), fault))

    def add_all(self, rows: pd.Series, fault: str) -> None:
        """The same fault for every row that is true."""
        self._found += [(row, fault) for row in rows.index[rows]]

    def raise_any(self) -> None:
        self._found.sort()
        lines = [f"row {row}: {fault}." for row, fault in self._found[:_SHOWN]]
        if len(lines) == 1:
            raise RetinakitError(f"{self.source}, {lines[0]}")
        if rest := [row for row, _ in self._found[_SHOWN:]]:
            lines.append(f"... and {len(rest)} more, in {rows_named(rest)}.")
        if lines:
            heading = f"{self.source} has {len(self._found)} faults:"
            raise RetinakitError("\n  ".join([heading, *lines]))


def rows_named(rows: Iterable[int], limit: int = _SHOWN) -> str:
    """As in "rows 2-5, 9"."""
    numbers = set(rows)
    firsts = sorted(row for row in numbers if row - 1 not in numbers)
    lasts = sorted(row for row in numbers if row + 1 not in numbers)
    runs = [f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True)]
    more = ", ..." if len(runs) > limit else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(runs[:limit])}{more}"
