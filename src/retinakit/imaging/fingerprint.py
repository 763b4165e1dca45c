"""Describe a picture so that its flipped, turned, zoomed and re-lit copies can be recognised.

Corners of the vessel pattern get descriptors that ignore rotation and mirroring. They propose
pairs and an alignment; the correlation of the aligned patterns decides.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.imaging.field import Field, brightest_channel, crop_to_field, find_field
from retinakit.imaging.pixels import RGB

Floats: TypeAlias = NDArray[np.float32]

SIDE = 160
# Cropping to the field undoes most zooming. These sizes cover copies that have lost their rim.
_LEVELS = (136, 116, 99)
_CORNERS_A_LEVEL = 20
_PATTERN_SIDE = 80
_PATTERN_STEPS = 32  # int8 steps to the typical contrast
_OUTSIDE = -128

_RINGS = np.array([2.5, 5, 8, 11.5], np.float32)[:, None]
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False, dtype=np.float32)
_RING_X, _RING_Y = (_RINGS * np.cos(_ANGLES)).ravel(), (_RINGS * np.sin(_ANGLES)).ravel()
_HARMONICS = 6
_DESCRIPTOR_LENGTH = (2 * len(_RINGS) - 1) * _HARMONICS

_MATCHES = 24
_MIN_OVERLAP = 0.4
_MAX_ZOOM = 2.0
_DIRECTIONS = ((0, 3), (3, 0), (2, 2), (2, -2))
_BEYOND_DOUBT = 0.8


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """About 10 kB, so that 100,000 fit in a laptop's memory."""

    corners: Floats
    """(N, 2) x and y in `pattern`."""
    descriptors: NDArray[np.int8]
    """One row a corner, each of length 127."""
    pattern: NDArray[np.int8]
    digest: bytes
    """Of the pixels: identical pictures are copies even if they have no corners."""


def framed(rgb: RGB) -> RGB:
    """The field on a square of `SIDE`, at about one scale for a picture and its copies."""
    field = find_field(rgb)
    grey = np.ptp(rgb[::8, ::8], axis=2).mean() < 1
    if field is None or (grey and not field.has_rim):
        # What counts as lit in a B-scan changes with its brightness, so go by the frame.
        height, width = rgb.shape[:2]
        radius, box = np.sqrt(width * height) / 2, (0, 0, width, height)
    else:
        box = field.box
        size = np.subtract(box[2:], box[:2])
        # The stubs of rim that zooming and turning leave can suggest a wrong ellipse.
        filled = size / (2 * field.radius_x, 2 * field.radius_y)
        if filled.max() > (0.96 if field.squashed else 0.8) and filled.min() > 0.6:
            return crop_to_field(rgb, field, SIDE)
        radius = min(np.hypot(*size), 1.25 * size.max()) / 2
    x, y = np.add(box[2:], box[:2]) / 2
    return crop_to_field(rgb, Field(x, y, radius, radius, box, has_rim=False), SIDE)


def fingerprint(square: RGB) -> Fingerprint:
    """`square` comes from `framed`."""
    detail, lit = _detail(square)
    corners, descriptors = [np.zeros((0, 2))], [np.zeros((0, _DESCRIPTOR_LENGTH), np.float32)]
    for side in _LEVELS:
        level = cv2.GaussianBlur(_resized(detail, side), (0, 0), 0.8)
        inside = cv2.erode(_resized(lit, side), np.ones((9, 9), np.uint8), borderValue=(0,))
        found = cv2.goodFeaturesToTrack(level, _CORNERS_A_LEVEL, 0.01, 6, mask=inside, blockSize=5)
        if found is not None:
            points = found.reshape(-1, 2)
            corners.append((points + 0.5) * _PATTERN_SIDE / side - 0.5)
            descriptors.append(_described(level, points))
    pattern = np.rint(_resized(detail, _PATTERN_SIDE) * _PATTERN_STEPS).clip(-127, 127)
    return Fingerprint(
        np.concatenate(corners).astype(np.float32),
        np.concatenate(descriptors).astype(np.int8),
        np.where(_resized(lit, _PATTERN_SIDE), pattern, _OUTSIDE).astype(np.int8),
        hashlib.sha256(square.tobytes()).digest(),
    )


def similarity(first: Fingerprint, second: Fingerprint) -> float:
    """How well the two patterns agree once aligned: 1 is fully, and 0 no better than by chance."""
    if min(len(first.corners), len(second.corners)) < 3:
        return 0.0
    scores = first.descriptors.astype(np.float32) @ second.descriptors.astype(np.float32).T
    best = np.argsort(-scores.max(axis=1))[:_MATCHES]
    found = 0.0
    for matrix in _alignments(first.corners[best], second.corners[scores[best].argmax(axis=1)]):
        found = max(found, _agreement(first.pattern, second.pattern, matrix))
        if found > _BEYOND_DOUBT:
            break
    return found


def _detail(square: RGB) -> tuple[Floats, NDArray[np.uint8]]:
    """Vessels and lesions at even contrast, whatever the lighting; and the mask of what is lit."""
    brightness = brightest_channel(square)
    bright = (brightness > 0.3 * np.percentile(brightness[::4, ::4], 85)).astype(np.uint8)
    # The hull keeps shadows and dark layers, whose extent would change with the lighting.
    if outlines := cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(bright, cv2.convexHull(np.concatenate(outlines)), (1,))
    lit = cv2.erode(bright, np.ones((7, 7), np.uint8), borderValue=(0,))
    weight = lit.astype(np.float32)

    def local_mean(values: Floats, sigma: float) -> Floats:
        total, count = (cv2.GaussianBlur(each, (0, 0), sigma) for each in (values * weight, weight))
        return np.asarray(total / (count + 1e-6), dtype=np.float32)

    green = np.log(square[..., 1].astype(np.float32) + 8)
    detail = local_mean(green, 1.1) - local_mean(green, 3.3)
    # Evening out the contrast stops the disc, which every eye has, from deciding the correlation.
    contrast = local_mean(np.abs(detail), 6)
    scale = contrast + 0.6 * cv2.mean(contrast, lit)[0] + 1e-4
    return np.asarray(weight * detail / scale, np.float32), np.asarray(lit, np.uint8)


def _resized(plane: NDArray[Any], side: int) -> NDArray[Any]:
    return cv2.resize(plane, (side, side), interpolation=cv2.INTER_LINEAR)


def _described(level: NDArray[Any], points: NDArray[Any]) -> Floats:
    rings = cv2.remap(level, points[:, :1] + _RING_X, points[:, 1:] + _RING_Y, cv2.INTER_LINEAR)
    spectra = np.fft.rfft(rings.reshape(len(points), len(_RINGS), -1))[..., :_HARMONICS]
    # Turning shifts a harmonic's phase equally on all rings, and mirroring negates it. Neither
    # changes its magnitude, or the cosine of its phase from one ring to the next.
    magnitudes = np.abs(spectra)
    between = spectra[:, 1:] * spectra[:, :-1].conj()
    cosines = between.real / (np.sqrt(np.abs(between)) + 1e-6)
    magnitudes -= magnitudes.mean(axis=(1, 2), keepdims=True)
    magnitudes[..., 0] = 0.5 * spectra[..., 0].real
    vectors = np.concatenate([magnitudes, 0.5 * cosines], axis=1).reshape(len(points), -1)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(np.rint(127 * vectors / (lengths + 1e-6)), np.float32)


def _alignments(source: Floats, target: Floats) -> Iterator[NDArray[Any]]:
    """Rigid ones, plain and mirrored, need the fewest matches; the last allows for squashing."""
    rigid, affine = cv2.estimateAffinePartial2D, cv2.estimateAffine2D
    for estimate, mirror, needed in ((rigid, 1, 3), (rigid, -1, 3), (affine, 1, 5)):
        flip = np.array([mirror, 1, 1], np.float32)
        matrix, agreeing = estimate(
            source * flip[:2], target, ransacReprojThreshold=1.5, maxIters=100
        )
        if matrix is not None and agreeing.sum() >= needed and np.isfinite(matrix).all():
            zooms = np.linalg.svd(matrix[:, :2], compute_uv=False)
            if zooms.min() > 1 / _MAX_ZOOM and zooms.max() < _MAX_ZOOM:
                yield matrix * flip


def _agreement(first: NDArray[np.int8], second: NDArray[np.int8], matrix: NDArray[Any]) -> float:
    source, target = (np.where(p == _OUTSIDE, np.float32("nan"), p) for p in (first, second))
    moved = cv2.warpAffine(source, matrix, target.shape, borderValue=(np.nan,))
    shared = ~np.isnan(moved + target)
    if shared.sum() < _MIN_OVERLAP * min((first != _OUTSIDE).sum(), (second != _OUTSIDE).sum()):
        return 0.0
    pair = np.where(shared, [moved, target], np.nan)
    # Layers and rims resemble those of any eye across their length, so every direction must agree.
    correlations, energies = [], []
    for step in _DIRECTIONS:
        changes = (pair - np.roll(pair, step, axis=(1, 2))).reshape(2, -1)
        a, b = np.where(np.isnan(changes), 0, changes)
        correlations.append(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-6))
        energies.append(a @ a + b @ b)
    # Vessels run every way. B-scans run one way, and those of two people can correlate at 0.75.
    chance = np.interp(min(energies) / (max(energies) + 1e-6), (0.45, 0.7), (0.75, 0))
    return float((min(correlations) - chance) / (1 - chance))
