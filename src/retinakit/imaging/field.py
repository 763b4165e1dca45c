"""Find the lit field of a fundus photograph, and cut it out."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retinakit.imaging.pixels import RGB

_SEARCH_SIDE = 256
_RIM_TOLERANCE = 1.5  # pixels at the search size
_RIM_POINTS = 160
_SMALLEST_LENS = 0.12  # its radius, as a share of the short side; an optic disc is smaller
# Fixed draws, so that a photograph always gets the same field.
_TRIALS = np.random.default_rng(0).random((96, 4))


@dataclass(frozen=True)
class Field:
    """The lit part of a photograph, as an upright ellipse in pixels."""

    x: float
    y: float
    radius_x: float
    radius_y: float
    box: tuple[int, int, int, int]
    """Left, top, right and bottom of the lit part, which may cut the ellipse."""
    has_rim: bool
    """False when the retina fills the frame, and the circle is only drawn round it."""
    alone: bool = True
    """False when the picture holds another field beside it, such as the other eye."""

    @property
    def diameter(self) -> float:
        """The shorter diameter."""
        return 2 * min(self.radius_x, self.radius_y)

    @property
    def squashed(self) -> bool:
        """Whether the picture was resized more in one direction than in the other."""
        return abs(math.log(self.radius_x / self.radius_y)) > 0.08


def find_field(rgb: RGB) -> Field | None:
    """The field, whether clipped, off centre, dark or on white; None if nothing is lit."""
    small = _shrink(rgb)
    brightness = brightest_channel(small)
    brightness[_white_surround(small)] = 0
    peak = float(np.percentile(brightness[::3, ::3], 97))
    if not (outlines := _outlines(brightness, peak)):
        return None
    field = _field_in(outlines, small, rgb)
    if not field.alone and all(_roundness(each) > 0.75 for each in outlines[:2]):
        return field
    # Through a hand lens, the dim face and room count as lit, and the field lies within them.
    lenses = _lens_outlines(brightness, peak, outlines[0])
    return _field_in(lenses, small, rgb) if lenses else field


def _field_in(outlines: list[NDArray[np.int32]], small: RGB, rgb: RGB) -> Field:
    (height, width), outline = rgb.shape[:2], outlines[0]
    scale = np.array([width / small.shape[1], height / small.shape[0]])
    low, high = outline.min(axis=0), outline.max(axis=0) + 1
    fitted = _fit_rim(outline, small)
    # With no rim in view, the smallest circle that loses nothing.
    centre, radii = fitted or ((low + high) / 2, np.full(2, np.hypot(*(high - low)) / 2))
    # The outermost row of the search picture is part surround, which may be white.
    low, high = low + (low > 0), high - (high < small.shape[1::-1])
    left, top, right, bottom = np.rint(np.concatenate([low * scale, high * scale])).astype(int)
    (x, y), (radius_x, radius_y) = (centre * scale).tolist(), (radii * scale).tolist()
    box = (int(left), int(top), int(right), int(bottom))
    # A shadow may cut one field in two, but then both parts lie round one centre.
    others = filter(None, (_fit_rim(other, small) for other in outlines[1:]))
    alone = all(np.hypot(*((middle - centre) / radii)) < 1 for middle, _ in others)
    return Field(x, y, radius_x, radius_y, box, has_rim=fitted is not None, alone=alone)


def crop_to_field(rgb: RGB, field: Field, size: int) -> RGB:
    """The field as a centred circle on a black square of `size`, without the rim and its notch."""
    left, top, right, bottom = field.box
    x, y = field.x - left - field.radius_x, field.y - top - field.radius_y
    width, height = 2 * field.radius_x, 2 * field.radius_y
    lit = Image.fromarray(rgb[top:bottom, left:right])
    padded = lit.crop((math.floor(x), math.floor(y), math.ceil(x + width), math.ceil(y + height)))
    # A fractional box keeps the crop steady between copies of different sizes.
    box = (x % 1, y % 1, min(x % 1 + width, padded.width), min(y % 1 + height, padded.height))
    return through_aperture(np.asarray(padded.resize((size, size), Image.Resampling.BICUBIC, box)))


def through_aperture(square: RGB) -> RGB:
    """Black out what lies outside `aperture`."""
    return np.asarray(cv2.bitwise_and(square, square, mask=aperture(len(square))), dtype=np.uint8)


def aperture(size: int) -> NDArray[np.uint8]:
    """The (size, size) mask of what `crop_to_field` keeps."""
    mask = np.zeros((size, size), np.uint8)
    # With `shift=1`, coordinates are in half pixels.
    cv2.circle(mask, (size - 1, size - 1), round(size * 0.98), 255, cv2.FILLED, shift=1)
    return mask


def brightest_channel(rgb: RGB) -> NDArray[np.uint8]:
    """Each pixel's largest of red, green and blue."""
    # Twenty times quicker than a reduction over the last axis.
    return np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])


def _shrink(rgb: RGB) -> RGB:
    scale = _SEARCH_SIDE / max(rgb.shape[:2])
    size = (max(1, round(rgb.shape[1] * scale)), max(1, round(rgb.shape[0] * scale)))
    # Area averaging is only quick at whole factors, so sample at twice the size and halve.
    sampled = cv2.resize(rgb, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    return np.asarray(cv2.resize(sampled, size, interpolation=cv2.INTER_AREA), dtype=np.uint8)


def _outlines(brightness: NDArray[np.uint8], peak: float) -> list[NDArray[np.int32]]:
    """The (N, 2) x and y of each large lit region's edge, largest first."""
    corners = np.sort(brightness[[0, 0, -1, -1], [0, -1, 0, -1]])
    # Some cameras' black is an even dark grey; lit corners mean that the field fills the frame.
    even = corners[2] - corners[0] <= 4
    black = int(corners[1]) if even and corners[1] < min(60, peak - 10) else 0
    lit = (brightness > black + max(4, 0.06 * (peak - black))).astype(np.uint8)
    # Opening drops captions, and the grey seam between a white border and a black surround.
    opened = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    large = [each for each in contours if cv2.contourArea(each) >= 0.01 * _SEARCH_SIDE**2]
    large.sort(key=cv2.contourArea, reverse=True)
    return [
        np.asarray(each[:, 0], dtype=np.int32)
        for each in large
        if cv2.contourArea(each) >= 0.2 * cv2.contourArea(large[0])
    ]


def _lens_outlines(
    brightness: NDArray[np.uint8], peak: float, lit: NDArray[np.int32]
) -> list[NDArray[np.int32]]:
    """The edges of bright circles in a dark ring, if the rest of the outline `lit` is dim."""
    smallest = math.pi * (_SMALLEST_LENS * min(brightness.shape)) ** 2
    # A camera's own field may darken towards its rim, but its bright part is nearly as wide.
    widest = 0.9 * cv2.minEnclosingCircle(lit)[1]
    for level in (0.45, 0.2):
        bright = (brightness > level * peak).astype(np.uint8)
        contours, _ = cv2.findContours(bright, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        sized = (each for each in contours if cv2.contourArea(each) > smallest)
        if not (lenses := [each for each in sized if _is_ringed(each, brightness, widest)]):
            continue
        inside = cv2.drawContours(np.zeros_like(bright), lenses, -1, (1,), cv2.FILLED) > 0
        if (brightness[~inside] > 0.7 * np.median(brightness[inside])).sum() < 0.2 * inside.sum():
            lenses.sort(key=cv2.contourArea, reverse=True)
            return [np.asarray(each[:, 0], dtype=np.int32) for each in lenses]
    return []


def _is_ringed(contour: cv2.typing.MatLike, brightness: NDArray[np.uint8], widest: float) -> bool:
    """Whether a contour is a circle whose brightness drops sharply nearly all round."""
    (x, y), radius = cv2.minEnclosingCircle(contour)
    if radius > widest or _roundness(contour) < 0.85:
        return False
    angles = np.linspace(0, 2 * math.pi, 48, endpoint=False)
    radii = np.array([[radius - 4], [radius + 2.5]])
    rows = np.rint(y + radii * np.sin(angles)).astype(int).clip(0, brightness.shape[0] - 1)
    columns = np.rint(x + radii * np.cos(angles)).astype(int).clip(0, brightness.shape[1] - 1)
    within, beyond = brightness[rows, columns]
    return bool((beyond < 0.5 * within).mean() >= 0.8)


def _roundness(contour: cv2.typing.MatLike) -> float:
    """The share of its enclosing circle that a contour fills."""
    return cv2.contourArea(contour) / (math.pi * cv2.minEnclosingCircle(contour)[1] ** 2)


def _white_surround(small: RGB) -> NDArray[np.bool_]:
    """White that reaches a corner; glare inside the field does not."""
    white = cv2.inRange(small, np.full(3, 235), np.full(3, 255))
    last_y, last_x = white.shape[0] - 1, white.shape[1] - 1
    for x, y in ((0, 0), (last_x, 0), (0, last_y), (last_x, last_y)):
        if white[y, x] == 255:
            cv2.floodFill(white, None, (x, y), (1,))
    return np.asarray(white == 1)


def _fit_rim(
    edge: NDArray[np.int32], small: RGB
) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """Centre and radii by consensus, which ignores straight cuts, notches and shadows."""
    free = ((edge > 0) & (edge < np.array(small.shape[1::-1]) - 1)).all(axis=1)
    outline = edge + 0.5
    if free.sum() < 0.08 * len(outline):
        return None
    origin, unit = outline.mean(axis=0), np.ptp(outline, axis=0).max() / 2
    every = _thinned((outline - origin) / unit)
    rim = _thinned((outline[free] - origin) / unit)
    circle_support, circle = _consensus(rim, every, _RIM_TOLERANCE / unit, circular=True)
    ellipse_support, ellipse = _consensus(rim, every, _RIM_TOLERANCE / unit, circular=False)
    # An ellipse always fits a little better, so it has to earn its extra freedom.
    squashed = ellipse_support > max(1.25 * circle_support, 0.45 * len(rim))
    if not squashed and circle_support < 0.25 * len(rim):
        return None
    centre, radii = _ellipses(ellipse if squashed else circle)
    return (origin + centre * unit, radii * unit) if np.isfinite(radii).all() else None


def _thinned(points: NDArray[np.float64]) -> NDArray[np.float64]:
    return points[:: max(1, len(points) // _RIM_POINTS)]


def _consensus(
    rim: NDArray[np.float64], every: NDArray[np.float64], tolerance: float, *, circular: bool
) -> tuple[int, NDArray[np.float64]]:
    """The conic through most of `rim` that still holds `every` point, and its support."""
    conics = _least_squares(rim[(_TRIALS * len(rim)).astype(int)], circular=circular)
    near = np.abs(_distances(conics, rim)) < tolerance  # (trials, points)
    outside = (_distances(conics, every) > 2 * tolerance).mean(axis=1)
    support = near.sum(axis=1) - 2 * len(rim) * outside
    best = int(support.argmax())
    if support[best] < 8:
        return 0, conics[best]
    refined = _least_squares(rim[near[best]], circular=circular)
    # Once more, so that the answer does not depend on which trial won.
    inliers = np.abs(_distances(refined[None], rim)[0]) < tolerance
    if inliers.sum() < 8:
        return 0, refined
    return int(support[best]), _least_squares(rim[inliers], circular=circular)


def _least_squares(points: NDArray[np.float64], *, circular: bool) -> NDArray[np.float64]:
    """Solve x² + y² = a·x + b·y + c + d·(x² - y²) for (..., N, 2) points; d = 0 is a circle."""
    x, y = points[..., 0], points[..., 1]
    terms = np.stack([x, y, np.ones_like(x), (x * x - y * y) * (not circular)], axis=-1)
    transposed = terms.swapaxes(-1, -2)
    normal = transposed @ terms + 1e-9 * np.eye(4)
    return np.linalg.solve(normal, transposed @ (x * x + y * y)[..., None])[..., 0].astype(float)


def _ellipses(conics: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Centres and radii, (..., 2) each; radii are NaN for shapes that no camera gives."""
    weights = 1 + np.clip(conics[..., 3:], -0.7, 0.7) * np.array([-1, 1])
    centres = conics[..., :2] / (2 * weights)
    level = conics[..., 2:3] + (weights * centres**2).sum(axis=-1, keepdims=True)
    return centres, np.sqrt(np.where((level > 0.3) & (level < 3), level, np.nan) / weights)


def _distances(conics: NDArray[np.float64], points: NDArray[np.float64]) -> NDArray[np.float64]:
    """(conics, points), positive outside."""
    centres, radii = _ellipses(conics)
    x, y = ((points[:, axis] - centres[:, axis, None]) / radii[:, axis, None] for axis in (0, 1))
    return np.asarray((np.sqrt(x * x + y * y) - 1) * radii.mean(axis=1, keepdims=True))
