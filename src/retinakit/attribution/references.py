"""The pictures that DeepSHAP and expected gradients compare a photograph with."""

from collections.abc import Sequence

import numpy as np

from retinakit.imaging.contrast import background
from retinakit.imaging.crop import lit_mask
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.pixels import RGB
from retinakit.imaging.preprocessing import Preprocessing

_BLURS = (0.02, 0.04, 0.08)  # of the side; the least already hides a haemorrhage
_BLACK_EVERY = 8


def blurred_references(square: RGB, preprocessing: Preprocessing) -> list[RGB]:
    """Three copies of a square, each more blurred than the last."""
    return [blurred(square, preprocessing, sigma) for sigma in _BLURS]


def blurred(square: RGB, preprocessing: Preprocessing, sigma: float) -> RGB:
    """Blur a square, but keep its outline, so that the rim gets no credit."""
    lit = np.ones(square.shape[:2], np.uint8)
    if preprocessing.crops_field:
        # The mask alone bridges the thin black gap between the rim and the square's edge.
        lit &= lit_mask(square) & square.any(axis=-1)
    smooth = background((square * lit[..., None]).astype(np.float32), lit, sigma)
    return np.where(lit[..., None], smooth.round().clip(0, 255), square).astype(np.uint8)


def background_references(
    pictures: Sequence[ImageSource], preprocessing: Preprocessing
) -> list[RGB]:
    """Cen et al. 2021's background: other photographs, with every eighth made black."""
    squares = [preprocessing.square(picture) for picture in pictures]
    return [x if n % _BLACK_EVERY else np.zeros_like(x) for n, x in enumerate(squares, 1)]
