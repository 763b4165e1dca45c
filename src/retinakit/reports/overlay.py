"""A map drawn on its photograph, above a legend. Made from bare pixels, so it has no metadata."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from retinakit.imaging.pixels import RGB
from retinakit.reports.overlay_text import write_line

_MAX_OPACITY = 0.75
_FULLY_SHOWN_FROM = 0.4
_NARROWEST = 480
_SHORT_OF_YELLOW = 200  # viridis's end would pass for exudates
# CIELAB. The two ends are equally light and equally far from the middle.
_AGAINST, _NEUTRAL, _TOWARDS = (75, 40, -35), (30, 0, 0), (75, -50, 18)
# Single pixels' shares alternate in sign, and a few are huge.
_SMOOTHING, _SIGNED_PEAK_PERCENTILE = 0.004, 99.9


@cache
def palette(*, signed: bool) -> RGB:
    """256 colours in even perceptual steps: viridis, or violet through grey to green."""
    if not signed:
        levels = np.linspace(0, _SHORT_OF_YELLOW, 256).round().astype(np.uint8)[:, None]
        return np.asarray(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[:, 0, ::-1], np.uint8)
    lab = np.concatenate(
        [np.linspace(_AGAINST, _NEUTRAL, 128), np.linspace(_NEUTRAL, _TOWARDS, 128)]
    )
    rgb = cv2.cvtColor(lab[None].astype(np.float32), cv2.COLOR_LAB2RGB)[0]
    return np.asarray(np.rint(255 * rgb), np.uint8)


def draw_overlay(
    picture: RGB, shares: NDArray[np.float32], captions: Sequence[str], *, signed: bool
) -> Image.Image:
    """Draw the (height, width) `shares` on `picture`, with a legend below it."""
    height, width = shares.shape
    legend_width = max(width, _NARROWEST)
    line = legend_width // 26
    canvas = Image.new("RGB", (legend_width, height + line * (len(captions) + 3)))
    canvas.paste(Image.fromarray(_painted(picture, _levels(shares, signed), signed)))

    draw, left, right = ImageDraw.Draw(canvas), line // 2, legend_width - line // 2
    top, size = height + line // 2, round(0.7 * line)
    for caption in captions:
        write_line(draw, caption, (left, top), size=size, width=right - left)
        top += line
    # Painted as the map is, on the picture's usual colour, so that the two match by eye.
    ramp = np.tile(np.linspace(-1 if signed else 0, 1, right - left), (size, 1))
    usual = np.median(picture[height // 4 : height - height // 4 : 4, ::4], axis=(0, 1))
    canvas.paste(Image.fromarray(_painted(usual, ramp, signed)), (left, top + line // 6))
    ticks = [("lowers the score" if signed else "none", left, "la")]
    ticks += [("none", legend_width // 2, "ma")] * signed
    ticks += [("raises the score" if signed else "most in this picture", right, "ra")]
    for text, x, anchor in ticks:
        write_line(draw, text, (x, top + line), size=size, width=legend_width, anchor=anchor)
    return canvas


def _levels(shares: NDArray[np.float32], signed: bool) -> NDArray[np.float32]:
    """In -1..1, with 0 kept at 0."""
    peak = np.abs(shares).max()
    if signed:
        smooth = cv2.GaussianBlur(shares, (0, 0), _SMOOTHING * max(shares.shape))
        shares = np.asarray(smooth, np.float32)
        peak = np.percentile(np.abs(shares), _SIGNED_PEAK_PERCENTILE) or peak
    return np.asarray(np.clip(shares / (peak or 1), -1, 1), np.float32)


def _painted(beneath: NDArray[np.generic], levels: NDArray[np.floating], signed: bool) -> RGB:
    position = (levels + 1) / 2 if signed else levels
    colours = palette(signed=signed)[np.rint(255 * position).astype(np.uint8)]
    opacity = _MAX_OPACITY * np.minimum(np.abs(levels) / _FULLY_SHOWN_FROM, 1)[..., None]
    return np.asarray(np.rint((1 - opacity) * beneath + opacity * colours), np.uint8)
