"""Several labelled collections as one list of examples for the screener."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from retinakit.datasets.mapping import Evidence, LabelMapping
from retinakit.datasets.tables import image_path, read_table
from retinakit.errors import RetinakitError


@dataclass(frozen=True)
class Example:
    path: Path
    source: str
    evidence: Evidence


def read_examples(data: Path, sources: Iterable[str], mapping: Path, split: str) -> list[Example]:
    """The rows of one split from each `data/<source>/labels.csv`."""
    examples = []
    for source in sources:
        labels, table_path = LabelMapping(mapping, source), data / source / "labels.csv"
        table = read_table(table_path, required=("image", "split", *labels.columns))
        for number, row in table[table["split"] == split].iterrows():
            path = image_path(table_path, row["image"])
            try:
                if not path.is_file():
                    raise RetinakitError(f"{path} does not exist")
                examples.append(Example(path, source, labels.evidence(dict(row))))
            except RetinakitError as error:
                raise RetinakitError(f"{table_path}, row {number}: {error}.") from None
    return examples
