"""The one in-memory form of a picture, and the limits on what is decoded into it."""

from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.errors import UnreadableImageError

RGB: TypeAlias = NDArray[np.uint8]  # (height, width, 3)

# Above any fundus camera's sensor, and small enough that decoding cannot exhaust a laptop.
MAX_PIXELS = 50_000_000


def check_size(width: int, height: int) -> None:
    """Refuse a picture of more than `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(
            f"{width} x {height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def to_rgb(samples: NDArray[Any], bits: int | None = None) -> RGB:
    """Bring grey, RGB or RGBA samples of 8 or 16 bits, or floats in 0..1, to 8-bit RGB.

    `bits` is the depth in use, where the file declares it.
    """
    if samples.ndim == 2:
        samples = samples[..., None]
    if samples.ndim != 3 or samples.shape[2] not in (1, 3, 4) or not samples.size:
        raise UnreadableImageError(f"an array of shape {samples.shape} is not a picture")
    check_size(samples.shape[1], samples.shape[0])
    if samples.shape[2] == 4:
        return _on_black(samples)
    colour = np.ascontiguousarray(_to_8_bit(samples, bits))
    return colour if colour.shape[2] == 3 else np.asarray(cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB))


def _on_black(rgba: NDArray[Any]) -> RGB:
    """Transparent surroundings become the black that a camera would have recorded."""
    colour = to_rgb(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB) if rgba.dtype == "u1" else rgba[..., :3])
    opacity = to_rgb(rgba[..., 3])
    # Some programs leave the fourth channel at zero, and mean nothing by it.
    if opacity.min() == 255 or not opacity.any():
        return colour
    return (np.multiply(colour, opacity, dtype=np.uint16) // 255).astype(np.uint8)


def _to_8_bit(samples: NDArray[Any], bits: int | None) -> NDArray[np.uint8]:
    if samples.dtype == np.uint8:
        return samples
    low, high = samples.min(), samples.max()
    if samples.dtype.kind in "fb" and low >= 0 and high <= 1:
        return np.asarray(np.rint(samples * 255), dtype=np.uint8)
    if samples.dtype.kind not in "iu" or low < 0 or high > 0xFFFF:
        raise UnreadableImageError(
            f"{samples.dtype} samples from {low} to {high} are not 8-bit, 16-bit or floats in 0..1"
        )
    return np.asarray(samples >> max((bits or _depth(samples, int(high))) - 8, 0), dtype=np.uint8)


def _depth(samples: NDArray[Any], highest: int) -> int:
    """Sensors of 10, 12 and 14 bits are saved in 16-bit files without scaling."""
    # But a dark 8-bit picture that was scaled to 16 bits must stay dark.
    if 0xFF < highest < 0x4000 and any(
        highest % k == 0 and not (samples % k).any() for k in (256, 257)
    ):
        return 16
    return next(bits for bits in (8, 10, 12, 14, 16) if highest < 1 << bits)
