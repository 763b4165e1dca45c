"""A results page, with each figure and table also as a file for a manuscript."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retinakit.reports.pages import write_page
from retinakit.reports.result_tables import Table, shown

DOCUMENT_FILES = ("report.html", "figures", "tables")


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    svg: bytes
    wide: bool = False

    @property
    def source(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


@dataclass(frozen=True)
class Photograph:
    source: str | None
    lines: Sequence[str]


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()
    photographs: Sequence[Photograph] = ()


def write_document(
    out: Path, title: str, lead: str, notes: Sequence[str], sections: Sequence[Section]
) -> None:
    for name in ("figures", "tables"):
        (out / name).mkdir(parents=True, exist_ok=True)
    for section in sections:
        for table in section.tables:
            table.write(out / "tables")
        for figure in section.figures:
            (out / "figures" / f"{figure.name}.svg").write_bytes(figure.svg)
    context = {"title": title, "lead": lead, "notes": notes, "sections": sections, "shown": shown}
    write_page(out / "report.html", "document.html", context)
