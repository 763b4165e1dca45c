"""Random changes that a different camera, operator or archive could have made."""

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.random import Generator
from numpy.typing import NDArray

from retinakit.imaging.field import aperture, brightest_channel
from retinakit.imaging.pixels import RGB


def augment(square: RGB, rng: Generator, wear: Generator | None = None) -> RGB:
    """Vary a cropped field, so that neither its source nor its compression predicts its label.

    `wear` decides noise and compression alone: with it, equal `rng`s give copies of one view.
    """
    square = _moved(square, rng)
    lit = _random_aperture(len(square), rng) * (brightest_channel(square) > 0)
    varied = _degraded(_recoloured(square, rng), wear or rng)
    return np.asarray(cv2.bitwise_and(varied, varied, mask=lit), dtype=np.uint8)


def _moved(square: RGB, rng: Generator) -> RGB:
    size = len(square)
    square = square[:: rng.choice([1, -1], p=[0.9, 0.1]), :: rng.choice([1, -1])]
    matrix = cv2.getRotationMatrix2D(
        (size / 2, size / 2), rng.normal(0, 10), rng.uniform(0.94, 1.1)
    )
    matrix[:, 2] = matrix[:, 2] + rng.uniform(-0.02, 0.02, 2) * size
    moved = cv2.warpAffine(
        np.ascontiguousarray(square), matrix, (size, size), flags=cv2.INTER_CUBIC
    )
    return np.asarray(moved, dtype=np.uint8)


def _random_aperture(size: int, rng: Generator) -> NDArray[np.uint8]:
    mask = aperture(size)
    if rng.random() < 0.25:
        cut = round(size * rng.uniform(0.02, 0.12))
        mask[:cut] = mask[size - cut :] = 0
    return mask


def _recoloured(square: MatLike, rng: Generator) -> MatLike:
    gain = np.exp(rng.normal(0, 0.07, 3) + rng.uniform(-0.35, 0.1))
    gamma = np.exp(rng.normal(0, 0.04, 3) + rng.normal(0, 0.12))
    curves = 255 * gain * np.linspace(0, 1, 256)[:, None] ** gamma
    square = cv2.LUT(square, curves.clip(0, 255).round().astype(np.uint8)[None])
    saturation = np.exp(rng.normal(0, 0.12))
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    return cv2.transform(square, mixing)


def _degraded(square: MatLike, rng: Generator) -> MatLike:
    size = len(square)
    if rng.random() < 0.4:
        amount = rng.uniform(-0.6, 1.0)  # below zero softens
        square = cv2.addWeighted(
            square, 1 + amount, cv2.GaussianBlur(square, (0, 0), 1), -amount, 0
        )
    if rng.random() < 0.5:
        noise = rng.standard_normal((size, size, rng.choice([1, 3])), dtype=np.float32)
        square = (
            (square + noise * np.float32(rng.uniform(0.3, 2.5)))
            .clip(0, 255)
            .round()
            .astype(np.uint8)
        )
    if rng.random() < 0.15:
        side = round(size * rng.uniform(0.45, 0.9))
        square = cv2.resize(square, (side, side), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.45:
        quality = int(rng.integers(65, 96))
        webp = rng.random() < 0.5
        setting = cv2.IMWRITE_WEBP_QUALITY if webp else cv2.IMWRITE_JPEG_QUALITY
        _, encoded = cv2.imencode(
            ".webp" if webp else ".jpg", square[..., ::-1], [setting, quality]
        )
        square = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), dtype=np.uint8)
    return cv2.resize(square, (size, size), interpolation=cv2.INTER_CUBIC)
