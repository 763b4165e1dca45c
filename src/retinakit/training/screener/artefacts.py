"""Draw the faults of real photographs: shadow, glare, and the sheen of a young retina."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from retinakit.imaging.field import through_aperture
from retinakit.imaging.pixels import RGB

GRID = 64
Y, X = (np.mgrid[:GRID, :GRID].astype(np.float32) + 0.5) / GRID


def distance_from(point: NDArray[np.floating]) -> NDArray[np.float32]:
    """(64, 64), in shares of the side."""
    return np.asarray(np.hypot(X - point[0], Y - point[1]), np.float32)


def obscured(
    square: RGB, point: NDArray[np.floating], rng: Generator
) -> tuple[RGB, NDArray[np.float32]]:
    """Put shadow, glare or a cut at or near `point`. Also gives (64, 64) how much still shows."""
    softness = np.exp(rng.uniform(np.log(0.003), np.log(0.07)))
    cover = 1 / (1 + np.exp((-_depth_in_shape(point, rng) / softness).clip(-30, 30)))
    cover *= min(1, rng.uniform(0.55, 1.35))
    if rng.random() < 0.62:
        colour, visible = np.zeros(3), np.interp(cover, (0.55, 0.85), (1, 0))
    else:
        colour = rng.uniform(200, 255) * rng.uniform([0.85, 0.85, 0.65], 1.1).clip(max=1)
        visible = np.interp(cover, (0.35, 0.75), (1, 0))
    return blended(square, colour, cover), visible.astype(np.float32)


def with_sheen(square: RGB, fovea: NDArray[np.floating], rng: Generator) -> RGB:
    """Add the reflections of a young retina: beside its large vessels, and round its macula."""
    side = 256
    green = cv2.resize(square[..., 1], (side, side), interpolation=cv2.INTER_AREA)
    vessels = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, np.ones((7, 7), np.uint8))
    vessels = cv2.GaussianBlur(vessels.astype(np.float32), (0, 0), 0.8)
    vessels = (vessels / (np.percentile(vessels[::4, ::4], 97) + 1e-3)).clip(max=1) ** 2
    beside = (2.5 * cv2.GaussianBlur(vessels, (0, 0), rng.uniform(2, 5)) - 2 * vessels).clip(0, 1)
    reach = distance_from(fovea)
    arcades = np.exp(-(((reach - 0.2) / rng.uniform(0.08, 0.2)) ** 2))
    ring = np.exp(-(((reach - rng.uniform(0.06, 0.12)) / rng.uniform(0.008, 0.02)) ** 2))
    arcades, ring = (cv2.resize(each, (side, side)) for each in (arcades, ring))
    patches, ripples = (cv2.resize(rng.normal(size=(n, n)), (side, side)) for n in (14, 90))
    sheen = (beside * arcades + rng.uniform(0, 0.7) * ring) * (0.6 + 0.6 * patches + 0.35 * ripples)
    colour = rng.uniform([190, 190, 170], [255, 240, 240])
    return blended(square, colour, rng.uniform(0.15, 0.5) * sheen.clip(0, 1.3))


def with_pale_periphery(square: RGB, centre: NDArray[np.floating], rng: Generator) -> RGB:
    """Fade the retina to grey or green away from `centre`, as wide-field cameras show it."""
    colour = rng.uniform(60, 170) * rng.uniform([0.7, 0.9, 0.3], [1.1, 1.1, 0.95])
    start = rng.uniform(0, 0.6)
    fade = np.interp(
        distance_from(centre), (start, start + 0.25), rng.uniform((0, 0.4), (0.4, 0.95))
    )
    return through_aperture(blended(square, colour, fade))


def recoloured_boldly(square: RGB, rng: Generator) -> RGB:
    """Change each colour's gain and raise the contrast, as a laser scanner's software does."""
    smooth, boost = cv2.blur(square, (15, 15)), rng.uniform(0, 2)
    sharp = cv2.addWeighted(square, 1 + boost, smooth, -boost, 0)
    gains = np.array([0.75, 1.4, 0.5]) ** rng.uniform(-0.3, 1.5, 3)
    return np.asarray(cv2.transform(sharp, np.diag(gains)), np.uint8)


def with_unknown_lesion(square: RGB, rng: Generator) -> tuple[RGB, NDArray[np.float32]]:
    """Paint a patch or a trail that is like no condition and no fault. Also gives its mask."""
    side = 256
    trail = rng.random() < 0.6
    turns = np.cumsum(rng.normal(0, 0.5, rng.integers(30, 120) if trail else 8)) + rng.uniform(
        0, 2 * np.pi
    )
    steps = rng.uniform(3, 6) * np.column_stack([np.cos(turns), np.sin(turns)])
    path = (side * rng.uniform(0.25, 0.75, 2) + np.cumsum(steps, axis=0)).astype(np.int32)
    mark, width = (
        np.zeros((side, side), np.float32),
        rng.integers(2, 5) if trail else rng.integers(12, 55),
    )
    cv2.polylines(mark, [path], False, (1,), int(width))
    texture = 1 + rng.uniform(0, 0.2) * cv2.resize(rng.normal(size=(40, 40)), (side, side))
    weight = cv2.GaussianBlur(mark, (0, 0), rng.uniform(0.3, 1.2)) * texture * rng.uniform(0.65, 1)
    colour = rng.uniform(60, 250 if trail else 190) * rng.uniform([0.6, 0.5, 0.3], 1)
    return blended(square, colour, weight.clip(0, 1)), mark


def _depth_in_shape(point: NDArray[np.floating], rng: Generator) -> NDArray[np.floating]:
    """How far each cell lies inside a blob, or beyond a straight or curved edge."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.integers(4) * np.pi / 2
    direction = np.array([np.cos(angle), np.sin(angle)])
    if (shape := rng.random()) < 0.45:
        along = (X - point[0]) * direction[0] + (Y - point[1]) * direction[1]
        reach = np.hypot(distance_from(point + rng.normal(0, 0.025, 2)), rng.uniform(0, 1) * along)
        return np.asarray(rng.uniform(0.07, 0.27) - reach)
    if (point - 0.5) @ direction < -0.15:  # an eyelid or an iris comes in from the nearer rim
        direction = -direction
    radius = 0.5 if shape < 0.65 else 50
    return distance_from(point - (radius + rng.uniform(-0.08, 0.2)) * direction) - radius


def blended(square: RGB, cover: NDArray[Any], weight: NDArray[np.floating]) -> RGB:
    """Lay a colour or a picture over `square`, by a map of weights of any size."""
    weight = np.asarray(cv2.resize(weight.astype(np.float32), square.shape[:2]))
    whole = np.tile(cover.astype(np.uint8), (*square.shape[:2], 1)) if cover.ndim == 1 else cover
    return np.asarray(cv2.blendLinear(whole, square, weight, 1 - weight), np.uint8)
