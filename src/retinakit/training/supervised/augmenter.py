"""A recipe's random changes to one training image."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from timm.data import RandomResizedCropAndInterpolation, rand_augment_transform
from timm.data.random_erasing import RandomErasing
from torch import Tensor, from_numpy

from retinakit.imaging.pixels import RGB
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.training.augment import augment
from retinakit.training.recipe import Augmentation

_GREY, _CONTRAST = 128, 58  # about ImageNet's mean and deviation


class Augmenter:
    """Applies a recipe's augmentation to one image, in two steps."""

    def __init__(self, settings: Augmentation, preprocessing: Preprocessing) -> None:
        self._settings, self._preprocessing = settings, preprocessing
        size = preprocessing.size
        self._transforms = []
        if settings.smallest_crop < 1:
            areas = (settings.smallest_crop, 1)
            self._transforms.append(
                RandomResizedCropAndInterpolation(size, areas, interpolation="bicubic")
            )
        if settings.rand_augment:
            shared = {
                "translate_const": int(0.45 * size),
                "interpolation": Image.Resampling.BICUBIC,
            }
            self._transforms.append(rand_augment_transform(settings.rand_augment, shared))
        self._erase = RandomErasing(settings.erasing, mode="pixel", device="cpu")

    def moved(self, square: RGB, rng: Generator) -> RGB:
        """Flip, warp, relight and crop the image. It is safe on threads."""
        if self._settings.camera and self._preprocessing.crops_field:
            square = augment(square, rng)
        else:
            square = _jittered(square, self._settings, rng)
        if self._settings.smallest_crop < 1:
            return square
        size = self._preprocessing.size
        top, left = rng.integers(len(square) - size + 1, size=2)
        return square[top : top + size, left : left + size]

    def finished(self, moved: RGB) -> Tensor:
        """Apply timm's transforms. They use the global generators, so call it in order."""
        picture = Image.fromarray(moved)
        for transform in self._transforms:
            picture = transform(picture)
        pixels = from_numpy(self._preprocessing.pixels(np.asarray(picture)))
        if self._settings.erasing:
            erased = self._erase((pixels.permute(2, 0, 1) - _GREY) / _CONTRAST)
            pixels = erased.permute(1, 2, 0) * _CONTRAST + _GREY
        return pixels


def _jittered(square: RGB, settings: Augmentation, rng: Generator) -> RGB:
    down, across = np.where(rng.random(2) < (settings.upside_down, settings.mirror), -1, 1)
    side = len(square)
    angle, zoom, gain, *shift = rng.uniform(-1, 1, 5)
    matrix: NDArray[np.floating] = np.asarray(
        cv2.getRotationMatrix2D(
            ((side - 1) / 2,) * 2, angle * settings.rotation, 1 + zoom * settings.scale
        )
    )
    matrix[:, 2] += np.array(shift) * settings.shift * side
    flipped = np.ascontiguousarray(square[::down, ::across])
    moved = cv2.warpAffine(flipped, matrix, (side, side), flags=cv2.INTER_CUBIC)
    lit = cv2.convertScaleAbs(moved, alpha=1 + gain * settings.brightness)
    return np.asarray(lit, dtype=np.uint8)
