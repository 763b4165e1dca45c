"""The one in-memory form of a picture, and the limits on what is decoded into it."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from retinakit.errors import UnreadableImageError

RGB: TypeAlias = NDArray[np.uint8]  # (height, width, 3)

# Above any fundus camera's sensor, and small enough that decoding cannot exhaust a laptop.
MAX_PIXELS = 50_000_000


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(
            f"{width} x {height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def to_rgb(samples: NDArray[Any]) -> RGB:
    """Bring grey, RGB or RGBA samples of 8 or 16 bits, or floats in 0..1, to 8-bit RGB."""
    if samples.ndim == 2:
        samples = samples[..., None]
    if samples.ndim != 3 or samples.shape[2] not in (1, 3, 4) or not samples.size:
        raise UnreadableImageError(f"an array of shape {samples.shape} is not a picture")
    check_size(samples.shape[1], samples.shape[0])
    colour = _to_8_bit(samples[..., :3])
    if samples.shape[2] == 4:
        # Transparent surroundings become the black that a camera would have recorded.
        opacity = _to_8_bit(samples[..., 3:])
        colour = (colour.astype(np.uint16) * opacity // 255).astype(np.uint8)
    return np.repeat(colour, 3, axis=2) if colour.shape[2] == 1 else np.ascontiguousarray(colour)


def _to_8_bit(samples: NDArray[Any]) -> NDArray[np.uint8]:
    if samples.dtype == np.uint8:
        return samples
    low, high = samples.min(), samples.max()
    if samples.dtype.kind in "fb" and low >= 0 and high <= 1:
        return np.asarray(np.rint(samples * 255), dtype=np.uint8)
    if samples.dtype.kind not in "iu" or low < 0 or high > 0xFFFF:
        raise UnreadableImageError(
            f"{samples.dtype} samples from {low} to {high} are not 8-bit, 16-bit or floats in 0..1"
        )
    # Sensors of 10, 12 and 14 bits are saved in 16-bit files without scaling.
    depth = next(bits for bits in (8, 10, 12, 14, 16) if int(high) < 1 << bits)
    return np.asarray(samples >> (depth - 8), dtype=np.uint8)
