"""Photographs with outlines drawn on them by their publishers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retinakit.errors import RetinakitError
from retinakit.imaging.decode import decode
from retinakit.imaging.field import crop_to_field, find_field
from retinakit.imaging.pixels import RGB
from retinakit.tables.reading import image_path, read_table


@dataclass(frozen=True)
class Masked:
    path: Path
    source: str
    layers: tuple[tuple[Path, ...], ...]
    """For each thing marked, the mask files that together cover it."""

    def cropped(self, size: int) -> tuple[RGB, NDArray[np.float32]]:
        """The field, and (size, size, layers) shares of each pixel that are marked."""
        rgb = decode(self.path).rgb
        field = find_field(rgb)
        if field is None:
            raise RetinakitError(f"{self.path} is blank.")
        planes = []
        for files in self.layers:
            marked = np.zeros_like(rgb)
            for file in files:
                marked |= np.asarray(Image.fromarray(decode(file).rgb).resize(rgb.shape[1::-1]))
            planes.append(crop_to_field(marked, field, size).max(axis=-1))
        return crop_to_field(rgb, field, size), np.stack(planes, axis=-1) / np.float32(255)


def read_masked(
    data: Path, layers: Mapping[str, Sequence[Sequence[str]]], split: str
) -> list[Masked]:
    """`layers` gives each source's mask columns. An empty cell means that nothing is marked."""
    found = []
    for source, groups in layers.items():
        path = data / source / "labels.csv"
        table = read_table(path, required=("image", "split", *(c for g in groups for c in g)))
        for _, row in table[table["split"] == split].iterrows():
            files = tuple(tuple(image_path(path, row[c]) for c in g if row[c]) for g in groups)
            found.append(Masked(image_path(path, row["image"]), source, files))
    return found
