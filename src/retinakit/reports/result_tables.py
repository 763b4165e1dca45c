"""A table of results, written for a spreadsheet, for Markdown and for LaTeX."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from retinakit.stats.estimate import Estimate
from retinakit.tables.spreadsheet import write_table

Cell = str | int | float | Estimate | None

_MARKDOWN = re.compile(r"[\\`*_{}\[\]<>|&~$#!@]|(?<=\w):(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


@dataclass(frozen=True)
class Table:
    """A captioned table of text, numbers and estimates."""

    name: str
    """Of its files."""
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    folded: bool = False
    """Shown on request."""

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds any number."""
        return [
            any(not isinstance(row[place], str | None) for row in self.rows)
            for place in range(len(self.columns))
        ]

    def write(self, folder: Path) -> None:
        """Write the table as CSV, Markdown and LaTeX."""
        self._write_csv(folder / f"{self.name}.csv")
        (folder / f"{self.name}.md").write_text(self.markdown(), "utf-8")
        (folder / f"{self.name}.tex").write_text(self.latex(), "utf-8")

    def markdown(self) -> str:
        """The table in Markdown, with its text escaped."""
        header, *body = self._texts(lambda text: _MARKDOWN.sub(r"\\\g<0>", text))
        rule = ["---:" if numeric else "---" for numeric in self.numeric]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))

    def latex(self) -> str:
        """The table as a bare LaTeX `tabular`, which needs no package."""
        texts = self._texts(lambda text: text.translate(_LATEX))
        header, *body = (" & ".join(row) + r" \\" for row in texts)
        alignment = "".join("r" if numeric else "l" for numeric in self.numeric)
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *body]
        return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])

    def _texts(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [
            [escape(" ".join(_one_line(cell).split())) for cell in row]
            for row in (self.columns, *self.rows)
        ]

    def _write_csv(self, path: Path) -> None:
        """Numbers in full, and each end of an interval in a column of its own."""
        records = []
        for row in self.rows:
            record: dict[str, object] = {}
            for name, cell in zip(self.columns, row, strict=True):
                if isinstance(cell, Estimate):
                    ends = {f"{name} low": cell.low, f"{name} high": cell.high}
                    record |= {name: cell.value, **ends, f"{name} note": cell.reason}
                else:
                    record[name] = cell
            records.append(record)
        used = {key for record in records for key, value in record.items() if value != ""}
        endings = ("", " low", " high", " note")
        columns = [n + end for n in self.columns for end in endings if not end or n + end in used]
        write_table(path, columns, (dict.fromkeys(columns) | record for record in records))


def shown(cell: Cell) -> tuple[str, str, str]:
    """A cell's value, its interval and its note, as text."""
    if isinstance(cell, float):
        return f"{cell:.3g}" if abs(cell) < 100 else f"{cell:.1f}", "", ""
    if not isinstance(cell, Estimate):
        return "" if cell is None else str(cell), "", ""
    if cell.value is None:
        return "undefined", "", cell.reason
    places = 3 if abs(cell.value) < 10 else 1
    interval = "" if cell.low is None else f"{cell.low:.{places}f} to {cell.high:.{places}f}"
    return f"{cell.value:.{places}f}", interval, cell.reason


def _one_line(cell: Cell) -> str:
    value, *rest = shown(cell)
    return f"{value} ({'; '.join(filter(None, rest))})" if any(rest) else value
