"""Undo preprocessing for a map: from a network's views back to the picture they were cut from.

A map holds each pixel's share of some total, and every step here keeps that total.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retinakit.imaging.crop import load_field
from retinakit.imaging.decode import ImageSource, decode
from retinakit.imaging.field import aperture
from retinakit.imaging.pixels import RGB
from retinakit.imaging.preprocessing import Preprocessing


@dataclass(frozen=True)
class Frame:
    """A whole picture, upright, at the size at which it is shown."""

    picture: RGB
    scale: tuple[float, float]
    """Its pixels to one of the file's, down and across."""


@dataclass(frozen=True)
class Placement:
    """Where a model's square lies in a frame."""

    rows: NDArray[np.float32]
    """(height, side): how much of each of the square's rows falls in each of the frame's."""
    columns: NDArray[np.float32]
    seen: NDArray[np.bool_]
    """(side, side): false where the square is padding and shows nothing of the picture."""

    def on_picture(self, shares: NDArray[np.float32]) -> NDArray[np.float32]:
        """Spread a (side, side) map over the (height, width) frame."""
        return np.asarray(self.rows @ (shares * self.seen) @ self.columns.T, dtype=np.float32)


def frame_of(source: ImageSource, max_side: int) -> Frame:
    """Decode a picture, and reduce it to at most `max_side` pixels."""
    image = Image.fromarray(decode(source).rgb)
    width, height = image.size
    image.thumbnail((max_side, max_side))
    return Frame(np.asarray(image), (image.height / height, image.width / width))


def placement_of(source: ImageSource, preprocessing: Preprocessing, frame: Frame) -> Placement:
    """Where the square that `preprocessing` cuts from `source` lies in `frame`."""
    side, (height, width) = preprocessing.side, frame.picture.shape[:2]
    cropped = load_field(source, side) if preprocessing.crops_field else None
    if cropped is None or (field := cropped.field) is None:
        rows, columns = (_overlaps(np.linspace(0, n, side + 1), n) for n in (height, width))
        return Placement(rows, columns, np.full((side, side), cropped is None))
    diagonal = np.linspace((0, 0), (1, 1), side + 1, dtype=np.float32)
    xs, ys = cropped.in_photograph(diagonal).T
    left, top, right, bottom = (cropped.reduction * edge for edge in field.box)
    lit = np.outer((ys[1:] > top) & (ys[:-1] < bottom), (xs[1:] > left) & (xs[:-1] < right))
    rows, columns = _overlaps(ys * frame.scale[0], height), _overlaps(xs * frame.scale[1], width)
    return Placement(rows, columns, lit & (aperture(side) > 0))


def merge_views(maps: NDArray[np.float32], preprocessing: Preprocessing) -> NDArray[np.float32]:
    """The (side, side) mean of (views, size, size) maps, each flipped and moved back."""
    side = preprocessing.side
    # Cut into views like a picture, the pixels' numbers show where each came from.
    numbers = cast(RGB, np.arange(side * side).reshape(side, side, 1))
    origins = preprocessing.model_copy(update={"method": "whole"}).inputs(numbers)
    total = np.bincount(origins.astype(int).ravel(), maps.ravel(), side * side)
    return (total.reshape(side, side) / len(maps)).astype(np.float32)


def _overlaps(edges: NDArray[np.floating], pixels: int) -> NDArray[np.float32]:
    """(pixels, cells): the part of each cell, between two `edges`, that lies in each pixel."""
    part_before = (np.arange(pixels + 1)[:, None] - edges[:-1]) / np.diff(edges)
    return np.diff(part_before.clip(0, 1), axis=0).astype(np.float32)
