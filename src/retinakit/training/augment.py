"""Random changes that a different camera, operator or archive could have made."""

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.random import Generator
from numpy.typing import NDArray

from retinakit.imaging.field import aperture, brightest_channel
from retinakit.imaging.pixels import RGB

_LIGHT_SIDE = 64


def augment(square: RGB, rng: Generator) -> RGB:
    """Vary a cropped field, so that neither its source nor its compression predicts its label."""
    return photographed(moved(square, rng), rng)


def photographed(square: RGB, rng: Generator) -> RGB:
    """Give a cropped field another camera's aperture, colours, noise and compression."""
    lit = _random_aperture(len(square), rng) * (brightest_channel(square) > 0)
    varied = degraded(recoloured(square, rng), rng)
    return np.asarray(cv2.bitwise_and(varied, varied, mask=lit), dtype=np.uint8)


def shaded(square: RGB, rng: Generator, *, colour: float = 0.05) -> RGB:
    """Light a cropped field as a small pupil, a weak flash or a dusty lens would.

    `colour` is how much the tint varies across the field.
    """
    y, x = np.mgrid[-1 : 1 : _LIGHT_SIDE * 1j, -1 : 1 : _LIGHT_SIDE * 1j]
    across, down = rng.normal(0, 0.15, 2)
    light = np.exp(across * x + down * y - rng.uniform(-0.2, 0.5) * (x * x + y * y))
    if rng.random() < 0.12:
        light *= rng.uniform(0.2, 0.6)
    veil = np.zeros_like(light)
    if rng.random() < 0.15:
        angle = rng.uniform(0, 2 * np.pi)
        towards_rim = x * np.cos(angle) + y * np.sin(angle)
        veil += rng.uniform(20, 90) * np.exp(rng.uniform(5, 12) * (towards_rim - 1).clip(max=0))
    for _ in range(rng.poisson(0.2)):
        (left, top), radius = rng.uniform(-0.6, 0.6, 2), rng.uniform(0.03, 0.1)
        veil += rng.normal(0, 9) * np.exp(-((np.hypot(x - left, y - top) / radius) ** 4))
    tint = np.exp(cv2.resize(rng.normal(0, colour, (3, 3, 3)), light.shape))
    gain, offset = (
        cv2.resize(planes.astype(np.float32), square.shape[:2])
        for planes in (light[..., None] * tint, np.dstack([veil] * 3))
    )
    lit = (brightest_channel(square) > 0).astype(np.uint8)
    relit = cv2.convertScaleAbs(cv2.max(square * gain + offset, (1.0, 1.0, 1.0, 1.0)))
    return np.asarray(cv2.bitwise_and(relit, relit, mask=lit), dtype=np.uint8)


def spoilt(square: RGB, rng: Generator) -> RGB:
    """Ruin a cropped field as an operator might: by focus, by a shake, or by too little light."""
    lit, reach = (brightest_channel(square) > 0).astype(np.uint8), len(square) / 512
    ruined: MatLike = square
    if (fault := rng.random()) < 0.55:
        ruined = cv2.GaussianBlur(square, (0, 0), reach * rng.uniform(3, 14))
    elif fault < 0.75:
        streak = np.roll([round(reach * rng.uniform(15, 50)) + 1, 3], rng.integers(2))
        ruined = cv2.blur(square, streak.tolist())
    if fault >= 0.75 or rng.random() < 0.15:
        ruined = cv2.convertScaleAbs(ruined, alpha=rng.uniform(0.05, 0.25))
    ruined = degraded(ruined, rng)
    return np.asarray(cv2.bitwise_and(ruined, ruined, mask=lit), dtype=np.uint8)


def moved(square: RGB, rng: Generator) -> RGB:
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


def recoloured(square: MatLike, rng: Generator) -> MatLike:
    gain = np.exp(rng.normal(0, 0.07, 3) + rng.uniform(-0.35, 0.1))
    gamma = np.exp(rng.normal(0, 0.04, 3) + rng.normal(0, 0.12))
    curves = 255 * gain * np.linspace(0, 1, 256)[:, None] ** gamma
    square = cv2.LUT(square, curves.clip(0, 255).round().astype(np.uint8)[None])
    saturation = np.exp(rng.normal(0, 0.12))
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    return cv2.transform(square, mixing)


def degraded(square: MatLike, rng: Generator) -> MatLike:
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
        webp = rng.random() < 0.25
        setting = cv2.IMWRITE_WEBP_QUALITY if webp else cv2.IMWRITE_JPEG_QUALITY
        _, encoded = cv2.imencode(
            ".webp" if webp else ".jpg", square[..., ::-1], [setting, quality]
        )
        square = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), dtype=np.uint8)
    return cv2.resize(square, (size, size), interpolation=cv2.INTER_CUBIC)
