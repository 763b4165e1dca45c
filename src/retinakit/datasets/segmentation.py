"""Tables whose `<class>_mask` columns name mask files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pydantic import Field, PositiveFloat, PositiveInt

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.listing import read_listing
from retinakit.datasets.targets import Target, Task
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.decode import unreadable_on_failure
from retinakit.imaging.field import brightest_channel
from retinakit.imaging.pixels import check_size, to_rgb
from retinakit.settings import Settings
from retinakit.tables.cells import number
from retinakit.tables.faults import Faults, rows_named
from retinakit.tables.locate import locate
from retinakit.tables.source import SourceLike

SUFFIX = "_mask"
_FORMATS = ("PNG", "TIFF", "GIF", "BMP", "JPEG", "WEBP", "PPM")


class MaskSource(Settings):
    """How to read one of several tables that a recipe trains on."""

    credit: str = ""
    terms: str = ""
    share: PositiveFloat = 1.0
    """How often it is drawn, relative to the other sources that know the same class."""
    masks: dict[str, list[str]] = Field(default_factory=dict)
    """Classes that are not in a column of their own name, with the columns that cover them."""
    absent: list[str] = Field(default_factory=list)
    """Classes that none of its pictures shows."""
    cup_ratio: str = ""
    """A column of vertical cup-to-disc ratios, which teach the cup where it has no mask."""
    only: dict[str, list[str]] = Field(default_factory=dict)
    """Train only on rows that have one of these values in each of these columns."""
    most: PositiveInt | None = None
    """Train on no more rows than this, evenly spaced."""


@dataclass(frozen=True)
class MaskedImage:
    """A row of a table of masks."""

    path: Path
    masks: Mapping[str, tuple[Path, ...]]
    """By class, the files that together cover it: none if it is absent, no entry if unknown."""
    cup_ratio: float | None = None

    @property
    def files(self) -> list[Path]:
        """Its mask files."""
        return [file for files in self.masks.values() for file in files]


def mask_columns(columns: Iterable[str], suffix: str = SUFFIX) -> dict[str, str]:
    """By class, the columns that name masks. "Vessel Mask" is the class `vessel`."""
    plain = {"_".join(name.casefold().replace("-", " ").split()): name for name in columns}
    return {key.removesuffix(suffix): name for key, name in plain.items() if key.endswith(suffix)}


def read_masked(
    data: SourceLike, source: MaskSource, labels: Sequence[str] = ()
) -> tuple[Dataset, dict[object, MaskedImage]]:
    """Read a table as a multi-label dataset of which classes each row knows, and its rows.

    The rows are keyed as the dataset's table is. `labels` are the columns to use, if not all.
    """
    merged = [column for columns in source.masks.values() for column in columns]
    required = [*labels, *merged, *source.only, *filter(None, [source.cup_ratio])]
    listing, faults = read_listing(data, required)
    table = listing.table
    named = mask_columns(labels or [name for name in table.columns if name not in merged])
    if odd := [name for name in labels if name not in named.values()]:
        raise RetinakitError(f"{odd[0]!r} is no mask column: its name must end in {SUFFIX}.")
    columns = {name: [column] for name, column in named.items()} | source.masks
    faults.add_all(pd.Series(listing.paths, table.index).duplicated(), "the image is listed twice")
    rows: dict[object, MaskedImage] = {}
    for (row, cells), path in zip(table.iterrows(), listing.paths, strict=True):
        # A table's masks may lie beside it though its images are elsewhere.
        files = mask_files(cells, columns, (listing.source.parent, listing.folder), faults)
        ratio = number(text) if (text := cells.get(source.cup_ratio, "")) else None
        if text and not (ratio and 0 < ratio < 1):
            faults.add(row, f"{source.cup_ratio} {text!r} is not a ratio between 0 and 1")
        rows[row] = MaskedImage(path, files | dict.fromkeys(source.absent, ()), ratio)
    faults.raise_any()

    used = np.array([bool(each.masks or each.cup_ratio) for each in rows.values()])
    if not used.any():
        raise RetinakitError(f"{listing.source} names no mask in a column that ends in {SUFFIX}.")
    notes = []
    if not used.all():
        notes.append(
            f"Left out {sum(~used)} without a mask ({rows_named(table.index[~used], 10)})."
        )
    classes = tuple(dict.fromkeys(name for each in rows.values() for name in each.masks))
    known = np.array([[name in each.masks for name in classes] for each in rows.values()], "f4")
    target = Target(Task.MULTILABEL, classes, classes)
    return Dataset(**vars(listing), target=target, truth=known, notes=tuple(notes)).take(used), rows


def mask_files(
    cells: pd.Series, columns: Mapping[str, Sequence[str]], folders: Sequence[Path], faults: Faults
) -> dict[str, tuple[Path, ...]]:
    """By class, the files that a row names, each from the first of `folders` that has it."""

    def found(column: str) -> Path:
        paths = [locate(folder, cells[column]) for folder in folders]
        if not (present := list(filter(os.path.isfile, paths))):
            faults.add(cells.name, f"the {column} {cells[column]!r} does not exist")
        return (present or paths)[0]

    files = {name: tuple(found(x) for x in each if cells[x]) for name, each in columns.items()}
    return {name: each for name, each in files.items() if each}


def read_mask(files: Sequence[Path], shape: tuple[int, ...] | None = None) -> NDArray[np.bool_]:
    """What any of the files marks. They must be of the upright picture's (height, width).

    A mask is black with marks of one other value or colour, such as 1, 255 or red.
    """
    marked = np.zeros(shape or (), bool)
    for file in files:
        levels = read_levels(file, marked.shape or None)
        counts = np.bincount(levels.ravel())
        top = len(counts) - 1
        # Smoothed edges and JPEG's noise spread over many values; a second class does not.
        if (
            top > 1
            and counts[top // 5 + 1 : top * 4 // 5 + 1].max(initial=0) > counts[1:].sum() / 10
        ):
            raise UnreadableImageError(
                f"the mask {file.name} holds several classes: save each in a file of its own"
            )
        marked = marked | (levels > top // 2)
    return marked


def read_levels(file: Path, shape: tuple[int, ...] | None = None) -> NDArray[np.uint8]:
    """A mask or probability map as 0..255, which must be of (height, width) if that is given."""
    try:
        with unreadable_on_failure(), Image.open(file, formats=_FORMATS) as image:
            check_size(*image.size)
            upright = ImageOps.exif_transpose(image)
            if upright.mode[0] not in "IFL" or upright.has_transparency_data:
                upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
            levels = brightest_channel(to_rgb(np.asarray(upright)))
    except UnreadableImageError as error:
        raise UnreadableImageError(f"the mask {file.name}: {error}") from None
    if shape not in (None, levels.shape):
        sizes = [f"{width} x {height}" for height, width in (levels.shape, shape or ())]
        raise UnreadableImageError(f"the mask {file.name} is {sizes[0]} pixels, not {sizes[1]}")
    return levels
