"""The random views of one image that a method learns from.

Lightly's own transforms draw from global generators, so they could neither run on threads nor give
an image the same views whichever process makes them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import default_collate

from retinakit.imaging.pixels import RGB
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.parallel import map_in_order
from retinakit.training.loop import Batch
from retinakit.training.pretraining.pictures import unpacked
from retinakit.training.pretraining.recipe import ViewSettings

_WIDEST = 4 / 3
_JITTERED_SHARE = 0.8
_BLUR_SIGMAS = np.array([0.1, 2.0]) / 224  # of the full size
_LUMA = np.array([0.299, 0.587, 0.114])
_SOLARISED = np.minimum(np.arange(256), 255 - np.arange(256)).astype(np.uint8)


@dataclass(frozen=True)
class RandomViews:
    """Makes `large` full-size views of each image, and any small ones."""

    settings: ViewSettings
    preprocessing: Preprocessing
    large: int
    small_size: int = 0
    patches: int = 0
    """How many get a random number, by which a masked autoencoder hides them."""

    def batch(self, jpegs: Sequence[bytes], seeds: Sequence[Sequence[int]]) -> Batch:
        """The (B, views, side, side, 3) `large` and any `small` views, and any `noise`."""

        def of_one(nth: int) -> dict[str, NDArray[Any]]:
            return self._of(unpacked(jpegs[nth]), np.random.default_rng(seeds[nth]))

        batch: Batch = default_collate(list(map_in_order(of_one, range(len(jpegs)))))
        return batch

    def _of(self, square: RGB, rng: Generator) -> dict[str, NDArray[Any]]:
        views = [self._view(square, nth, rng) for nth in range(self.large + self.settings.small)]
        made = {"large": np.stack(views[: self.large])}
        if self.settings.small:
            made["small"] = np.stack(views[self.large :])
        if self.patches:
            made["noise"] = rng.random(self.patches, dtype=np.float32)
        return made

    def _view(self, square: RGB, nth: int, rng: Generator) -> NDArray[Any]:
        settings, size = self.settings, self.preprocessing.size
        is_large = nth < self.large
        box = random_box(len(square), settings.area if is_large else settings.small_area, rng)
        side = size if is_large else self.small_size
        cropped = Image.fromarray(square).resize((side, side), Image.Resampling.BICUBIC, box)
        view: MatLike = np.asarray(cropped)
        if rng.random() < 0.5:
            view = cv2.flip(view, 1)
        if any(settings.jitter) and rng.random() < _JITTERED_SHARE:
            view = _jittered(view, settings.jitter, rng)
        if rng.random() < settings.grey:
            view = cv2.transform(view, _saturation(0))
        if rng.random() < settings.blur[: nth + 1][-1]:
            view = cv2.GaussianBlur(view, (0, 0), size * rng.uniform(*_BLUR_SIGMAS))
        if rng.random() < settings.solarise[: nth + 1][-1]:
            view = cv2.LUT(view, _SOLARISED)
        pixels = np.asarray(view, np.uint8)
        # Bytes reach a GPU four times as fast as floats.
        enhanced = self.preprocessing.method == "field-contrast"
        return self.preprocessing.pixels(pixels) if enhanced else pixels


def random_box(
    side: int, areas: tuple[float, float], rng: Generator
) -> tuple[float, float, float, float]:
    """Left, top, right and bottom of a crop that holds a random share of a square."""
    area = rng.uniform(*areas)
    widest = math.log(min(_WIDEST, 1 / area))
    stretch = math.exp(rng.uniform(-widest, widest) / 2)
    extent = np.minimum(side * math.sqrt(area) * np.array([stretch, 1 / stretch]), side)
    corner = rng.random(2) * (side - extent)
    (left, top), (right, bottom) = corner, np.minimum(corner + extent, side)
    return left, top, right, bottom


def _jittered(view: MatLike, strengths: tuple[float, ...], rng: Generator) -> MatLike:
    brightness, contrast, saturation, hue = rng.uniform(-1, 1, 4) * strengths
    view = cv2.convertScaleAbs(view, alpha=1 + brightness)
    grey = float(_LUMA @ cv2.mean(view)[:3])
    view = cv2.addWeighted(view, 1 + contrast, view, 0, -contrast * grey)
    about_grey = np.full(3, 2 * math.pi * hue / math.sqrt(3))
    return cv2.transform(view, cv2.Rodrigues(about_grey)[0] @ _saturation(1 + saturation))


def _saturation(factor: float) -> NDArray[np.float64]:
    return np.asarray(factor * np.eye(3) + (1 - factor) * _LUMA)
