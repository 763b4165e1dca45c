"""Aim the camera differently: turn, zoom and shift a cropped field, with its annotation."""

from dataclasses import dataclass
from enum import Enum, auto

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from retinakit.imaging.field import brightest_channel, through_aperture
from retinakit.imaging.pixels import RGB
from retinakit.training.screener.artefacts import blended, distance_from

_CENTRE = np.full(2, 0.5)


class Aim(Enum):
    """The kinds of picture that can be made from an ordinary one."""

    STANDARD = auto()
    DISC_CENTRED = auto()
    ASTRAY = auto()
    DISC_ONLY = auto()
    WIDE_FIELD = auto()


_OFF_CENTRE = (Aim.DISC_CENTRED, Aim.ASTRAY)
_SHARES = (0.89, 0.04, 0.025, 0.012, 0.033)


@dataclass(frozen=True)
class Framing:
    """A similarity transform of the cropped field."""

    aim: Aim
    matrix: NDArray[np.float64]
    """(2, 3), from shares of the field's side to shares of the new picture's."""
    mirrored: bool
    upright: bool

    def point(self, point: NDArray[np.floating]) -> NDArray[np.float64]:
        """Where a point goes."""
        return np.asarray(self.matrix @ [*point, 1])

    def plane(self, plane: NDArray[np.uint8], flags: int = cv2.INTER_LINEAR) -> NDArray[np.uint8]:
        """A square mask or picture, moved."""
        linear, side = self.matrix[:, :2], len(plane)
        shift = side * self.matrix[:, 2] + linear.sum(axis=1) / 2 - 0.5  # pixels' centres
        moved = cv2.warpAffine(plane, np.column_stack([linear, shift]), (side, side), flags=flags)
        return np.asarray(moved, np.uint8)

    def picture(self, square: RGB, rng: Generator) -> RGB:
        """The new picture. What lies past the field is made up from the field's own retina."""
        moved, zoom = self.plane(square, cv2.INTER_CUBIC), np.hypot(*self.matrix[0, :2])
        radius = zoom * _lit_radius(square)
        if self.aim is Aim.WIDE_FIELD:
            outside = (distance_from(self.point(_CENTRE)) - 0.7 * radius) / (0.25 * radius)
            moved = blended(
                moved, _tiled(square, zoom * rng.uniform(1, 1.6), rng), outside.clip(0, 1)
            )
        elif self.aim in _OFF_CENTRE and rng.random() < 0.85:
            moved = _stretched(moved, self.point(_CENTRE), radius, rng)
        return through_aperture(moved)


def draw_framing(disc: NDArray[np.floating] | None, rng: Generator) -> Framing:
    """`disc` is the centre of the optic disc, where it is known."""
    aim = Aim.STANDARD if disc is None else list(Aim)[rng.choice(len(Aim), p=_SHARES)]
    centre, zoom = _CENTRE + rng.normal(0, 0.012, 2), rng.uniform(0.97, 1.1)
    if aim is Aim.STANDARD and rng.random() < 0.08:
        zoom = rng.uniform(1.1, 1.35)  # a camera with a narrower field
    elif aim is Aim.DISC_CENTRED and disc is not None:
        centre, zoom = disc + rng.normal(0, 0.03, 2), rng.uniform(0.95, 1.5)
    elif aim is Aim.ASTRAY:
        centre = _CENTRE + rng.uniform(-0.42, 0.42, 2)
    elif aim is Aim.DISC_ONLY and disc is not None:
        centre, zoom = disc + rng.normal(0, 0.015, 2), rng.uniform(2.2, 6)
    elif aim is Aim.WIDE_FIELD:
        centre, zoom = _CENTRE + rng.normal(0, rng.choice([0.25, 1.1]), 2), rng.uniform(0.25, 0.5)
    upright, mirrored = rng.random() < 0.85, rng.random() < 0.5
    angle = rng.normal(0, 0.17) if upright else rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = zoom * turn * [-1 if mirrored else 1, -1 if rng.random() < 0.15 else 1]
    return Framing(aim, np.column_stack([linear, _CENTRE - linear @ centre]), mirrored, upright)


def _lit_radius(square: RGB) -> float:
    """Of the largest circle that the field holds, as a share of the side."""
    column = brightest_channel(square[:, len(square) // 2 :][:, :1])
    return max(0.3, np.count_nonzero(column) / len(square) / 2 - 0.015)


def _tiled(square: RGB, zoom: float, rng: Generator) -> RGB:
    """A strip from above or below the landmarks, shrunk by `zoom`, bent, and repeated."""
    side = len(square)
    strip = square[:: rng.choice([1, -1])][side // 7 : 2 * side // 5, side // 5 : -side // 5]
    bends = cv2.resize(rng.normal(0, 0.03, (7, 7, 2)), (side, side), interpolation=cv2.INTER_CUBIC)
    places = (
        np.mgrid[:side, :side].transpose(1, 2, 0)[..., :: rng.choice([1, -1])] + side * bends
    ) / zoom
    x, y = places.astype(np.float32).transpose(2, 0, 1)
    tiles = cv2.remap(strip, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(tiles, np.uint8)


def _stretched(square: RGB, centre: NDArray[np.floating], radius: float, rng: Generator) -> RGB:
    side, kept = len(square), 0.85 * radius
    places = (np.mgrid[:side, :side][::-1].astype(np.float32) + 0.5) / side
    x, y = places - centre.astype(np.float32)[:, None, None]
    reach, angle = cv2.cartToPolar(x, y)
    beyond = (reach - kept).clip(min=0)
    reach += (radius - kept) * beyond / (beyond + radius - kept) - beyond
    # Straight streaks would give a stretched picture away.
    bends = rng.normal(0, rng.uniform(0.2, 1), (int(rng.integers(6, 60)),) * 2).astype(np.float32)
    angle += beyond.clip(max=0.15) * cv2.resize(bends, (side, side), interpolation=cv2.INTER_CUBIC)
    x, y = cv2.polarToCart(reach.astype(np.float32), angle)
    x, y = side * (x + float(centre[0])) - 0.5, side * (y + float(centre[1])) - 0.5
    return np.asarray(cv2.remap(square, x, y, cv2.INTER_LINEAR), np.uint8)
