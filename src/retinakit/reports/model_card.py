"""A screener's model card, in Markdown."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import JsonValue

from retinakit.models.card import FEWEST_CASES, Card
from retinakit.reports.pages import write_page
from retinakit.reports.result_tables import Cell, Table
from retinakit.stats.estimate import Estimate


def write_model_card(
    path: Path, card: Card, test: Sequence[Table], validation: Sequence[Table]
) -> None:
    """Write the page, with tables of test rows and, for sources with none, of validation rows."""
    sources: list[list[Cell]] = [
        [name, source.images, source.credit, source.terms]
        for name, source in card.training_data.items()
    ]
    columns = ["Source", "Photographs", "Credit", "Terms, as far as known"]
    context = {
        "card": card,
        "sources": Table("sources", "", columns, sources),
        "test": list(map(_without_reasons, test)),
        "validation": list(map(_without_reasons, validation)),
        "fewest": FEWEST_CASES,
    }
    write_page(path, "model-card.md", context)


def as_figures(tables: Sequence[Table]) -> dict[str, JsonValue]:
    """The figures for card.json: by table, row and column, without the intervals."""
    return {
        table.name: {
            str(name): dict(zip(table.columns[1:], map(_value, cells), strict=True))
            for name, *cells in table.rows
        }
        for table in tables
    }


def _without_reasons(table: Table) -> Table:
    return replace(table, rows=[list(map(_brief, row)) for row in table.rows])


def _brief(cell: Cell) -> Cell:
    if not isinstance(cell, Estimate):
        return cell
    return None if cell.value is None else replace(cell, reason="")


def _value(cell: Cell) -> JsonValue:
    value = cell.value if isinstance(cell, Estimate) else cell
    return round(value, 4) if isinstance(value, float) else value
