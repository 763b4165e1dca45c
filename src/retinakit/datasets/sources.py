"""Several labelled collections as one list of examples for the screener."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from retinakit.clinical.identity import EYE_SPELLINGS, Eye
from retinakit.datasets.mapping import Evidence, LabelMapping
from retinakit.errors import RetinakitError
from retinakit.tables.reading import image_path, read_table

ABOUT = ("patient", "group", "age", "sex")


@dataclass(frozen=True)
class Example:
    path: Path
    source: str
    evidence: Evidence
    eye: Eye | None = None
    oedema: bool | None = None
    about: Mapping[str, str] = field(default_factory=dict)
    """Whichever of `ABOUT` the source records."""


def read_examples(
    data: Path, sources: Mapping[str, tuple[str, str] | None], mapping: Path, split: str
) -> list[Example]:
    """One split's rows from each `data/<source>/labels.csv`.

    `sources` gives, where there is one, the column and value that mean macular oedema.
    """
    examples = []
    for source, oedema in sources.items():
        labels, table_path = LabelMapping(mapping, source), data / source / "labels.csv"
        table = read_table(
            table_path, required=("image", "split", *labels.columns, *(oedema or ())[:1])
        )
        for number, row in table[table["split"] == split].iterrows():
            path = image_path(table_path, row["image"])
            try:
                if not path.is_file():
                    raise RetinakitError(f"{path} does not exist")
                cells: dict[str, str] = dict(row)
                eye = EYE_SPELLINGS.get(cells.get("eye", "").casefold())
                swollen = cells[oedema[0]] == oedema[1] if oedema and cells[oedema[0]] else None
                about = {name: cells[name] for name in ABOUT if name in cells}
                examples.append(Example(path, source, labels.evidence(cells), eye, swollen, about))
            except RetinakitError as error:
                raise RetinakitError(f"{table_path}, row {number}: {error}.") from None
    return examples
