"""Altered copies of real photographs, as publishers of augmented data sets make them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from retinakit.tables.locate import locate
from retinakit.tables.reading import read_table

KINDS = ("flipped", "rotated", "zoomed", "re-lit", "combined")


def development_rows(folder: Path):
    """A data set's train and val rows, with each image's `path`. Test rows are never read."""
    labels = folder / "labels.csv"
    table = read_table(labels)
    table = table[table["split"] != "test"]
    return table.assign(path=[locate(labels.parent, cell) for cell in table["image"]])


def flipped(image, rng):
    return (ImageOps.mirror if rng.random() < 0.5 else ImageOps.flip)(image)


def rotated(image, rng):
    limit = 30 if rng.random() < 0.5 else 180
    return image.rotate(rng.uniform(-limit, limit), Image.Resampling.BILINEAR)


def zoomed(image, rng):
    """By 0.8 to 1.4, and shifted by up to 5% of the frame."""
    size = np.array(image.size)
    centre, half = size * rng.uniform(0.45, 0.55, 2), size / 2 / rng.uniform(0.8, 1.4)
    box = (*(centre - half), *(centre + half))
    return image.transform(image.size, Image.Transform.EXTENT, box, Image.Resampling.BILINEAR)


def relit(image, rng):
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(rng.uniform(0.7, 1.3))
    gamma = rng.uniform(0.75, 1.33)
    return image.point(lambda value: round(255 * (value / 255) ** gamma))


def write_copy(original: Path, kind: str, path: Path, rng: np.random.Generator) -> Path:
    """Every copy is also resized to 300-512 px and saved as JPEG of quality 70-95."""
    steps = (flipped, rotated, zoomed, relit)
    image = Image.open(original).convert("RGB")
    image.thumbnail((int(rng.integers(300, 513)),) * 2, Image.Resampling.BILINEAR)
    for step in steps if kind == "combined" else [steps[KINDS.index(kind)]]:
        image = step(image, rng)
    image.save(path, quality=int(rng.integers(70, 96)))
    return path
