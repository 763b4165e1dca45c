"""An example's masks and landmarks, moved into its cropped field."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retinakit.datasets.sources import Example
from retinakit.errors import RetinakitError
from retinakit.imaging.decode import decode
from retinakit.imaging.field import crop_to_field, find_field


@dataclass(frozen=True)
class CroppedMarks:
    """What an example's publishers marked, as it lies in the cropped field."""

    masks: dict[str, NDArray[np.uint8]]
    """By kind, (size, size): how much of each pixel is marked, in 0..255."""
    fovea: NDArray[np.float64] | None
    """x and y, as shares of the side."""


def cropped_marks(example: Example, size: int) -> CroppedMarks:
    """Crop an example's masks and its fovea as its photograph is cropped."""
    rgb = decode(example.path, min_side=size).rgb
    field, shape = find_field(rgb), rgb.shape[1::-1]
    if field is None:
        raise RetinakitError(f"{example.path} is blank.")
    masks = {}
    for kind, files in example.masks.items():
        marked = np.zeros_like(rgb)
        for file in files:
            marked |= np.asarray(Image.fromarray(decode(file).rgb).resize(shape))
        masks[kind] = crop_to_field(marked, field, size).max(axis=-1)
    if example.fovea is None:
        return CroppedMarks(masks, None)
    offset = np.multiply(example.fovea, shape) - (field.x, field.y)
    return CroppedMarks(masks, 0.5 + offset / (field.radius_x, field.radius_y) / 2)
