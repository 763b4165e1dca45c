"""A results page, with each figure and table also as a file for a manuscript."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retinakit.reports.pages import render, write_page
from retinakit.reports.plots import FORMATS, Plot
from retinakit.reports.result_tables import Table, shown

DOCUMENT_FILES = ("report.html", "figures", "tables")


@dataclass(frozen=True)
class Figure:
    """A plot with its caption, and the name of its files."""

    name: str
    caption: str
    plot: Plot
    wide: bool = False

    @property
    def source(self) -> str:
        """The plot as the `src` of an image."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.plot.encoded("svg")).decode()


@dataclass(frozen=True)
class Thumbnail:
    """A picture as a data URI, or None if it cannot be read, with the lines under it."""

    source: str | None
    lines: Sequence[str]


@dataclass(frozen=True)
class Section:
    """A titled part of a page."""

    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()
    photographs: Sequence[Thumbnail] = ()


def write_document(
    out: Path, title: str, lead: str, notes: Sequence[str], sections: Sequence[Section]
) -> None:
    """Write report.html, with its figures in figures/ and its tables in tables/."""
    for name in ("figures", "tables"):
        (out / name).mkdir(parents=True, exist_ok=True)
    for section in sections:
        for table in section.tables:
            table.write(out / "tables")
        for figure in section.figures:
            for suffix in FORMATS:
                path = out / "figures" / f"{figure.name}.{suffix}"
                path.write_bytes(figure.plot.encoded(suffix))
    context = {"title": title, "lead": lead, "notes": notes, "sections": sections, "shown": shown}
    write_page(out / "report.html", "document.html", context)


def fragment(notes: Sequence[str], section: Section) -> str:
    """The notes and one section as HTML for a notebook's cell."""
    return render("fragment.html", {"notes": notes, "section": section, "shown": shown})
