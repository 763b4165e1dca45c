"""Heatmaps as pictures. They are made from bare pixels, so no camera metadata is carried on."""

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.imaging.field import aperture
from retinakit.imaging.pixels import RGB

_MAX_OPACITY = 0.55
_FAINTEST_SHOWN = 0.2


def heat_layer(heat: NDArray[np.float32], size: int) -> NDArray[np.uint8]:
    """(size, size, 4) RGBA to lay over the cropped field, from a grid of values in 0..1."""
    smooth = np.clip(cv2.resize(heat, (size, size), interpolation=cv2.INTER_CUBIC), 0, 1)
    # Viridis, short of its yellow end, which would pass for exudates.
    colours = cv2.applyColorMap((190 * smooth).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1]
    opacity = np.interp(smooth, [_FAINTEST_SHOWN, 0.6], [0, _MAX_OPACITY]) * aperture(size)
    return np.dstack([colours, opacity.astype(np.uint8)])


def overlay(picture: RGB, heat: NDArray[np.float32]) -> RGB:
    """The cropped field with its heatmap drawn on it."""
    layer = heat_layer(heat, len(picture))
    opacity = layer[..., 3:] / 255
    return np.asarray(picture * (1 - opacity) + layer[..., :3] * opacity, dtype=np.uint8)
