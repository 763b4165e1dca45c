"""Describe a picture so that its flipped, turned, zoomed and re-lit copies can be recognised.

Corners of the vessel pattern get descriptors that ignore rotation and mirroring. They propose
pairs and an alignment; the correlation of the aligned patterns decides. In a B-scan, the spots
within the layers stand in for the vessels.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.imaging.copies.layers import Layers
from retinakit.imaging.field import Field, brightest_channel, crop_to_field, find_field
from retinakit.imaging.pixels import RGB

Floats: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.uint8]

SIDE = 160
# Cropping to the field undoes most zooming. These sizes cover copies that have lost their rim.
_LEVELS = (136, 116, 99)
_LAYERED_LEVELS = (160, 136, 116)
_NEARLY_GREY = 6  # levels between channels; it allows for a scanner's coloured marks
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
_CHANCE_OF_SPOTS = 0.15


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """A picture's corners and vessel pattern, in about 10 kB."""

    corners: Floats
    """(N, 2) x and y in `pattern`."""
    descriptors: NDArray[np.int8]
    """One row a corner, each of length 127."""
    pattern: NDArray[np.int8]
    digest: bytes
    """Of the pixels: identical pictures are copies even if they have no corners."""
    layered: bool = False
    """Whether `pattern` holds a B-scan's spots."""


def framed(rgb: RGB) -> RGB:
    """The field on a square of `SIDE`, at about one scale for a picture and its copies."""
    height, width = rgb.shape[:2]
    field, colourfulness = find_field(rgb), _colourfulness(rgb)
    if field is None or colourfulness < _NEARLY_GREY:
        # What counts as lit in a B-scan changes with its brightness, so go by the frame.
        square = _centred(rgb, (0, 0, width, height), np.sqrt(width * height) / 2)
        if field is None or (colourfulness < 1 and not field.has_rim):
            return square
        if Layers.of(_log_green(square), _lit(square)):  # its dark corners can pass for a rim
            return square
    size = np.subtract(field.box[2:], field.box[:2])
    # The stubs of rim that zooming and turning leave can suggest a wrong ellipse.
    filled = size / (2 * field.radius_x, 2 * field.radius_y)
    if filled.max() > (0.96 if field.squashed else 0.8) and filled.min() > 0.6:
        return crop_to_field(rgb, field, SIDE)
    return _centred(rgb, field.box, min(np.hypot(*size), 1.25 * size.max()) / 2)


def fingerprint(square: RGB) -> Fingerprint:
    """Describe a square that `framed` gave."""
    lit, green = _lit(square), _log_green(square)
    layers = Layers.of(green, lit) if _colourfulness(square) < _NEARLY_GREY else None
    if layers is None:
        vessels = _local_mean(green, lit, 1.1) - _local_mean(green, lit, 3.3)
        detail = lit * vessels / _contrast(vessels, lit)
        levels = [cv2.GaussianBlur(_resized(detail, side), (0, 0), 0.8) for side in _LEVELS]
    else:
        spots = layers.spots(1.5)
        weight = lit / _contrast(spots, lit)
        detail = weight * spots
        levels = [_resized(weight * layers.spots(1.3 * SIDE / n), n) for n in _LAYERED_LEVELS]
    corners, descriptors = [np.zeros((0, 2))], [np.zeros((0, _DESCRIPTOR_LENGTH), np.float32)]
    for level in levels:
        points = (_corners if layers is None else _peaks)(level, _resized(lit, len(level)))
        if len(points):
            corners.append((points + 0.5) * _PATTERN_SIDE / len(level) - 0.5)
            descriptors.append(_described(level, points))
    pattern = np.rint(_resized(detail, _PATTERN_SIDE) * _PATTERN_STEPS).clip(-127, 127)
    return Fingerprint(
        np.concatenate(corners).astype(np.float32),
        np.concatenate(descriptors).astype(np.int8),
        np.where(_resized(lit, _PATTERN_SIDE), pattern, _OUTSIDE).astype(np.int8),
        hashlib.sha256(square.tobytes()).digest(),
        layered=layers is not None,
    )


def similarity(first: Fingerprint, second: Fingerprint) -> float:
    """How well the two patterns agree once aligned: 1 is fully, and 0 no better than by chance."""
    if min(len(first.corners), len(second.corners)) < 3:
        return 0.0
    scores = first.descriptors.astype(np.float32) @ second.descriptors.astype(np.float32).T
    best = np.argsort(-scores.max(axis=1))[:_MATCHES]
    found = 0.0
    for matrix in _alignments(first.corners[best], second.corners[scores[best].argmax(axis=1)]):
        found = max(found, _agreement(first, second, matrix))
        if found > _BEYOND_DOUBT:
            break
    return found


def _centred(rgb: RGB, box: tuple[int, int, int, int], radius: float) -> RGB:
    x, y = np.add(box[2:], box[:2]) / 2
    return crop_to_field(rgb, Field(x, y, radius, radius, box, has_rim=False), SIDE)


def _log_green(square: RGB) -> Floats:
    return np.log(square[..., 1].astype(np.float32) + 8)


def _colourfulness(rgb: RGB) -> float:
    return float(np.ptp(rgb[::8, ::8], axis=2).mean())


def _lit(square: RGB) -> Mask:
    brightness = brightest_channel(square)
    bright = (brightness > 0.3 * np.percentile(brightness[::4, ::4], 85)).astype(np.uint8)
    # The hull keeps shadows and dark layers, whose extent would change with the lighting.
    if outlines := cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(bright, cv2.convexHull(np.concatenate(outlines)), (1,))
    return _eroded(bright, 7)


def _eroded(mask: Mask, width: int) -> Mask:
    eroded = cv2.erode(mask, np.ones((width, width), np.uint8), borderValue=(0,))
    return np.asarray(eroded, np.uint8)


def _local_mean(values: Floats, lit: Mask, sigma: float) -> Floats:
    weight = lit.astype(np.float32)
    total, count = (cv2.GaussianBlur(each, (0, 0), sigma) for each in (values * weight, weight))
    return np.asarray(total / (count + 1e-6), dtype=np.float32)


def _contrast(detail: Floats, lit: Mask) -> Floats:
    """Dividing by it stops the disc, which every eye has, from deciding the correlation."""
    local = _local_mean(np.abs(detail), lit, 6)
    return np.asarray(local + 0.6 * cv2.mean(local, lit)[0] + 1e-4, np.float32)


def _corners(level: NDArray[Any], lit: Mask) -> Floats:
    inside = _eroded(lit, 9)
    found = cv2.goodFeaturesToTrack(level, _CORNERS_A_LEVEL, 0.01, 6, mask=inside, blockSize=5)
    return np.asarray([] if found is None else found, np.float32).reshape(-1, 2)


def _peaks(level: NDArray[Any], lit: Mask) -> Floats:
    """The strongest spots, placed between pixels by a parabola."""
    size = np.abs(level)
    y, x = np.nonzero((size == cv2.dilate(size, np.ones((5, 5), np.uint8))) & _eroded(lit, 5))
    y, x = np.array([y, x])[:, np.argsort(-size[y, x])[:_CORNERS_A_LEVEL]]
    before, after = np.array([[size[y, x + n], size[y + n, x]] for n in (-1, 1)])
    shift = (after - before) / (2 * (2 * size[y, x] - before - after) + 1e-9)
    return np.asarray(shift + np.array([x, y]), np.float32).T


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


def _agreement(first: Fingerprint, second: Fingerprint, matrix: NDArray[Any]) -> float:
    patterns = first.pattern, second.pattern
    source, target = (np.where(p == _OUTSIDE, np.float32("nan"), p) for p in patterns)
    moved = cv2.warpAffine(source, matrix, target.shape, borderValue=(np.nan,))
    shared = ~np.isnan(moved + target)
    if shared.sum() < _MIN_OVERLAP * min((p != _OUTSIDE).sum() for p in patterns):
        return 0.0
    pair = np.where(shared, [moved, target], np.nan)
    # Layers and rims resemble those of any eye across their length, so every direction must agree.
    correlations, energies = [], []
    for step in _DIRECTIONS:
        changes = (pair - np.roll(pair, step, axis=(1, 2))).reshape(2, -1)
        a, b = np.where(np.isnan(changes), 0, changes)
        correlations.append(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-6))
        energies.append(a @ a + b @ b)
    if first.layered and second.layered:
        chance = _CHANCE_OF_SPOTS
    else:
        # Vessels run every way. Two people's layers, as in false colour, can correlate at 0.75.
        chance = np.interp(min(energies) / (max(energies) + 1e-6), (0.45, 0.7), (0.75, 0))
    return float((min(correlations) - chance) / (1 - chance))
