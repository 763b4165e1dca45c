"""Small pieces of photographs to learn lesions from.

Few photographs have their lesions outlined, and all come from one camera. So those lesions are
also transplanted into healthy eyes from every camera.
"""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from retinakit.datasets.masks import Masked
from retinakit.imaging.field import brightest_channel
from retinakit.imaging.pixels import RGB
from retinakit.training.augment import degraded, recoloured

SIDE = 96
_WANDER = 16
_MARKED = 0.35


@dataclass(frozen=True)
class Donor:
    """A photograph whose lesions are outlined."""

    square: RGB
    masks: NDArray[np.float32]
    """(size, size, 2)"""
    tint: NDArray[np.float32]
    """(size, size, 3) the logarithm of how the lesions change the retina's colour."""
    lesions: NDArray[np.float64]
    """(N, 2) the row and column of each."""

    @classmethod
    def of(cls, photograph: Masked, size: int) -> Self:
        square, masks = photograph.cropped(size)
        marked = (masks.max(axis=-1) > _MARKED).astype(np.uint8)
        with_halo = cv2.dilate(marked, np.ones((3, 3), np.uint8))
        without = cv2.inpaint(square, with_halo, 4, cv2.INPAINT_TELEA)
        tint = np.log((square.astype(np.float32) + 12) / (without.astype(np.float32) + 12))
        centres = cv2.connectedComponentsWithStats(marked)[3][1:, ::-1]
        return cls(square, masks, tint, np.asarray(centres, np.float64))


def anywhere(size: int, rng: Generator) -> NDArray[np.float64]:
    """A row and column, evenly over the field."""
    angle, radius = rng.uniform(0, 2 * np.pi), np.sqrt(rng.random()) * size / 2
    return np.asarray(size / 2 + radius * np.array([np.sin(angle), np.cos(angle)]))


def plain_patch(square: RGB, place: NDArray[np.float64], rng: Generator) -> RGB:
    (patch,) = _cut([square], place, rng)
    return _worn(patch, rng, chance=0.4)


def outlined_patch(donor: Donor, rng: Generator) -> tuple[RGB, NDArray[np.bool_]]:
    near_lesion = len(donor.lesions) and rng.random() < 0.7
    place = rng.choice(donor.lesions) if near_lesion else anywhere(len(donor.square), rng)
    patch, masks = _cut([donor.square, donor.masks], place, rng)
    return _worn(patch, rng, chance=0.7), masks > _MARKED


def transplanted_patch(
    healthy: RGB, place: NDArray[np.float64], donor: Donor, rng: Generator
) -> tuple[RGB, NDArray[np.bool_]]:
    (patch,) = _cut([healthy], place, rng)
    tint, masks = _cut([donor.tint, donor.masks], rng.choice(donor.lesions), rng)
    # The lesions that matter are the lone ones, and the donors' are crowded.
    count, which = cv2.connectedComponents(np.asarray(tint.any(axis=-1), np.uint8))
    chosen = rng.random(count) < rng.uniform(0.1, 0.8)
    kept = chosen.take(which.astype(int)) & (brightest_channel(patch) > 15)
    # Haze flattens lesions and vessels alike.
    strength = np.float32(rng.uniform(0.7, 1.4) * np.clip(_crispness(patch) / 0.02, 0.5, 1.2))
    tinted = (patch + np.float32(12)) * np.exp(tint * kept[..., None] * strength) - 12
    patch = tinted.clip(0, 255).round().astype(np.uint8)
    return _worn(patch, rng, chance=0.8), (masks > _MARKED) & kept[..., None]


def _crispness(patch: RGB) -> float:
    green = patch[..., 1].astype(np.float32)
    return float(np.abs(green - cv2.blur(green, (9, 9))).mean() / (green.mean() + 10))


def _cut(
    layers: list[NDArray[Any]], place: NDArray[np.float64], rng: Generator
) -> list[NDArray[Any]]:
    # Half are cut on the pixel grid, since resampling softens what screening sees sharp.
    exact = rng.random() < 0.5
    angle = 90.0 * rng.integers(4) if exact else rng.uniform(0, 360)
    zoom = 1 if exact else np.exp(rng.uniform(-0.2, 0.3))
    row, column = (place + rng.uniform(-_WANDER, _WANDER, 2)).round().tolist()
    matrix = np.asarray(cv2.getRotationMatrix2D((column, row), angle, zoom), np.float64)
    matrix[:, 2] -= (column, row)
    matrix[0] *= rng.choice([1, -1])
    matrix[:, 2] += SIDE // 2
    return [
        np.asarray(cv2.warpAffine(each, matrix, (SIDE, SIDE), flags=cv2.INTER_CUBIC), each.dtype)
        for each in layers
    ]


def _worn(patch: RGB, rng: Generator, *, chance: float) -> RGB:
    varied = recoloured(patch, rng)
    return np.asarray(degraded(varied, rng) if rng.random() < chance else varied, np.uint8)
