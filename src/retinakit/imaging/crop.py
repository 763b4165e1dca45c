"""Decode a photograph and crop it to its lit field, for training and screening alike."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retinakit.clinical.identity import Identity
from retinakit.imaging.decode import ImageSource, Picture, decode
from retinakit.imaging.field import Field, brightest_channel, crop_to_field, find_field
from retinakit.imaging.pixels import RGB

# Decoding above the wanted size leaves the last, careful resize to decide the sharpness.
_DECODE_MARGIN = 1.5
_AMPLE_SIDE = 480  # past it, the margin would quadruple the time to decode


@dataclass(frozen=True)
class CroppedField:
    """A photograph's field on a black square, and where it came from."""

    square: RGB
    field: Field | None
    """In the decoded picture. None if nothing is lit, and then `square` is black."""
    picture: Picture

    @property
    def reduction(self) -> int:
        """That of the decoded picture."""
        return self.picture.reduction

    @property
    def identity(self) -> Identity:
        """What the file's tags say."""
        return self.picture.identity

    @property
    def other_view(self) -> bool:
        """Whether the file's tags say that it is not a standard photograph."""
        return self.picture.other_view

    def in_photograph(self, points: NDArray[np.float32]) -> NDArray[np.float32]:
        """Turn (N, 2) x and y, as shares of the square's side, into the photograph's pixels."""
        assert self.field is not None
        centre, radii = (self.field.x, self.field.y), (self.field.radius_x, self.field.radius_y)
        return np.asarray(self.reduction * (centre + (2 * points - 1) * radii), dtype=np.float32)


def load_field(source: ImageSource, size: int) -> CroppedField:
    """Decode a photograph at no more resolution than needed, and crop it to a square of `size`."""
    picture = decode(source, min_side=round(min(_DECODE_MARGIN * size, max(size, _AMPLE_SIDE))))
    field = find_field(picture.rgb)
    if field and picture.reduction > 1 and field.diameter < size:
        # A small field in a large frame.
        picture = decode(source, min_side=round(min(picture.rgb.shape[:2]) * size / field.diameter))
        field = find_field(picture.rgb)
    square = (
        crop_to_field(picture.rgb, field, size) if field else np.zeros((size, size, 3), np.uint8)
    )
    return CroppedField(square, field, picture)


def resized(square: RGB, size: int) -> RGB:
    """Resize to a square of `size`, bicubically."""
    return np.asarray(Image.fromarray(square).resize((size, size), Image.Resampling.BICUBIC))


def lit_mask(square: RGB) -> NDArray[np.uint8]:
    """A mask that is 1 inside the field, short of the edge that resizing mixed with black."""
    lit = (brightest_channel(square) > 0).astype(np.uint8)
    closed = cv2.morphologyEx(lit, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return np.asarray(cv2.erode(closed, np.ones((5, 5), np.uint8)), dtype=np.uint8)
