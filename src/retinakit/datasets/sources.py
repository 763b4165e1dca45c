"""Several labelled collections as one list of examples for the screener."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from retinakit.clinical.identity import EYE_SPELLINGS, Eye
from retinakit.datasets.mapping import Evidence, LabelMapping
from retinakit.errors import RetinakitError
from retinakit.settings import Settings
from retinakit.tables.locate import locate
from retinakit.tables.reading import read_table

ABOUT = ("patient", "group", "age", "sex")


class SourceColumns(Settings):
    """Where a source's table records more than a diagnosis. An empty cell means unknown."""

    oedema: tuple[str, str] | None = None
    """A column, and its value for macular oedema."""
    ungradable: tuple[str, str] | None = None
    """A column, and its value for a photograph that readers rejected."""
    cup_ratio: str = ""
    masks: dict[str, list[str]] = {}  # noqa: RUF012
    """For `disc`, `red` and `bright`, the columns of mask files that together cover it."""
    landmarks: str = ""
    """A table beside labels.csv: `name` (the image's stem), and `fovea_x` and `fovea_y` in 0..1."""

    @property
    def names(self) -> list[str]:
        """The columns that the table must have."""
        flags = [flag[0] for flag in (self.oedema, self.ungradable) if flag]
        masks = [name for names in self.masks.values() for name in names]
        return [*flags, *masks, *filter(None, [self.cup_ratio])]


@dataclass(frozen=True)
class Example:
    """One photograph, with all that its publishers recorded of it."""

    path: Path
    source: str
    evidence: Evidence
    eye: Eye | None = None
    oedema: bool | None = None
    ungradable: bool | None = None
    cup_ratio: float | None = None
    fovea: tuple[float, float] | None = None
    """As shares of the photograph's width and height."""
    masks: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    about: Mapping[str, str] = field(default_factory=dict)
    """Whichever of `ABOUT` the source records."""


def read_examples(
    data: Path, sources: Mapping[str, SourceColumns], mapping: Path, split: str
) -> list[Example]:
    """One split's rows from each `data/<source>/labels.csv`."""
    examples = []
    for source, columns in sources.items():
        labels, path = LabelMapping(mapping, source), data / source / "labels.csv"
        table = read_table(path, required=("image", "split", *labels.columns, *columns.names))
        foveae = _read_foveae(path.with_name(columns.landmarks)) if columns.landmarks else {}
        for number, row in table[table["split"] == split].iterrows():
            try:
                examples.append(_example(dict(row), path, labels, columns, foveae))
            except (RetinakitError, ValueError) as error:
                raise RetinakitError(f"{path}, row {number}: {error}.") from None
    return examples


def _example(
    cells: dict[str, str],
    table: Path,
    labels: LabelMapping,
    columns: SourceColumns,
    foveae: Mapping[str, tuple[float, float]],
) -> Example:
    def flag(meaning: tuple[str, str] | None) -> bool | None:
        return cells[meaning[0]] == meaning[1] if meaning and cells[meaning[0]] else None

    def existing(column: str) -> Path:
        if not (file := locate(table.parent, cells[column])).is_file():
            raise RetinakitError(f"{file} does not exist")
        return file

    path, cup_ratio = existing("image"), cells.get(columns.cup_ratio)
    return Example(
        path,
        table.parent.name,
        labels.evidence(cells),
        eye=EYE_SPELLINGS.get(cells.get("eye", "").casefold()),
        oedema=flag(columns.oedema),
        ungradable=flag(columns.ungradable),
        cup_ratio=float(cup_ratio) if cup_ratio else None,
        fovea=foveae.get(path.stem),
        masks={
            kind: tuple(existing(name) for name in names if cells[name])
            for kind, names in columns.masks.items()
        },
        about={name: cells[name] for name in ABOUT if name in cells},
    )


def _read_foveae(path: Path) -> dict[str, tuple[float, float]]:
    table = read_table(path, required=("name", "fovea_x", "fovea_y"))
    try:
        return {x["name"]: (float(x["fovea_x"]), float(x["fovea_y"])) for _, x in table.iterrows()}
    except ValueError as error:
        raise RetinakitError(f"{path}: {error}.") from None
