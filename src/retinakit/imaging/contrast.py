"""Even out a cropped field's exposure and raise its contrast, as the networks expect."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.imaging.crop import lit_mask
from retinakit.imaging.pixels import RGB

_EXPOSURE = 100.0
_MAX_GAIN = 5.0
_DETAIL_GAIN = 1.8
_BACKGROUND_KEPT = 0.7
_BACKGROUND_SIDE = 32


def background(
    values: NDArray[np.float32], lit: NDArray[np.uint8], sigma: float
) -> NDArray[np.float32]:
    """The local mean of lit pixels, over `sigma` times the side; unlit `values` must be 0."""

    def smoothed(plane: NDArray[np.float32]) -> NDArray[np.float32]:
        small = cv2.resize(plane, (_BACKGROUND_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        return np.atleast_3d(cv2.GaussianBlur(small, (0, 0), sigma * _BACKGROUND_SIDE))

    mean = smoothed(values) / (smoothed(lit.astype(np.float32)) + np.float32(1e-4))
    return np.asarray(cv2.resize(mean, lit.shape, interpolation=cv2.INTER_CUBIC), dtype=np.float32)


def enhance(square: RGB) -> NDArray[np.float32]:
    """A cropped field as the network sees it."""
    return _without_copy_artefacts(raise_contrast(square))


def _without_copy_artefacts(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Hide what differs between copies of a photograph: fine colour, and how smooth it is."""
    luma = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    smooth = cv2.GaussianBlur(luma, (0, 0), 0.5) + cv2.GaussianBlur(pixels - luma, (0, 0), 1.3)
    return np.asarray(smooth + _grain(len(pixels)), dtype=np.float32)


@cache
def _grain(size: int) -> NDArray[np.float32]:
    # Always the same, and coarser than a sensor's. RandomState's stream never changes.
    return np.random.RandomState(0).normal(0, 2, (size, size, 3)).astype(np.float32)


def raise_contrast(square: RGB) -> NDArray[np.float32]:
    """Even out exposure, damp the camera's colour cast and raise lesions above the background.

    Values lie round 0..255 with mid-grey outside the field. They are not clipped, which would
    flatten the optic cup.
    """
    lit = lit_mask(square)
    pixels = cv2.bitwise_and(square, square, mask=lit).astype(np.float32)
    pixels *= _EXPOSURE / max(np.mean(cv2.mean(square, lit)[:3]), _EXPOSURE / _MAX_GAIN)
    # 128 + detail gain * (pixels - background) + background kept * (background - exposure)
    enhanced = cv2.addWeighted(
        pixels,
        _DETAIL_GAIN,
        background(pixels, lit, sigma=0.05),
        _BACKGROUND_KEPT - _DETAIL_GAIN,
        -_BACKGROUND_KEPT * _EXPOSURE,
    )
    return np.asarray(cv2.copyTo(enhanced, lit, np.zeros_like(enhanced)), dtype=np.float32) + 128


def local_contrast(square: RGB) -> NDArray[np.float32]:
    """Each pixel relative to its surroundings, so a patch looks as in the whole photograph."""
    pixels, side = square.astype(np.float32), len(square)
    small = cv2.resize(pixels, (side // 8,) * 2, interpolation=cv2.INTER_AREA)
    total, count = (
        cv2.blur(each, (5, 5), borderType=cv2.BORDER_CONSTANT) for each in (small, 1 + 0 * small)
    )
    around = np.asarray(total / count, dtype=np.float32)
    gain = np.repeat(10 / (around.mean(axis=-1, keepdims=True) + 10), 3, axis=-1)
    pixels -= cv2.resize(around, (side, side))
    pixels *= cv2.resize(gain, (side, side))
    return pixels.clip(-4, 4, out=pixels)
