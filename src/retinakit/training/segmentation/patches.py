"""Random, augmented patches of masked pictures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from retinakit.imaging.field import brightest_channel
from retinakit.imaging.pixels import RGB
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.imaging.window import Window
from retinakit.training.augment import degraded, recoloured
from retinakit.training.loop import Batch
from retinakit.training.segmentation.recipe import Part

_ON_A_MARK = 0.5  # the share of patches that are centred on the class that was drawn


@dataclass(frozen=True)
class Sample:
    """A training picture as a square, with what is known of it."""

    square: RGB
    masks: Mapping[str, NDArray[np.uint8]]
    """By class, how much of each pixel is marked, in 0..255. An unknown class is left out."""
    source: str = ""
    share: float = 1.0
    """How often its source is drawn, relative to the others that know the same class."""
    disc: Window | None = None
    cup_ratio: float | None = None

    def knows(self, name: str) -> bool:
        """Whether the sample can teach a class."""
        return name in self.masks or (name == "cup" and self.cup_ratio is not None)


class Patches:
    """A part's batches by number. Each patch draws a class, and then a sample that knows it."""

    def __init__(
        self, samples: Sequence[Sample], part: Part, preprocessing: Preprocessing, seed: int
    ) -> None:
        self.samples = [each for each in samples if each.disc or part.region != "disc"]
        self.part, self.preprocessing, self.seed = part, preprocessing, seed
        sizes = Counter(
            (x.source, name) for x in self.samples for name in part.classes if x.knows(name)
        )
        self.weights = {
            name: np.array(
                [x.knows(name) and x.share / sizes[x.source, name] for x in self.samples]
            )
            for name in part.classes
        }

    def __call__(self, number: int) -> Batch:
        rng = np.random.default_rng([self.seed, number])
        patches = [self._patch(rng) for _ in range(self.part.batch)]
        return {key: torch.from_numpy(np.stack([x[key] for x in patches])) for key in patches[0]}

    def _patch(self, rng: Generator) -> dict[str, NDArray[np.float32]]:
        classes, side = self.part.classes, self.part.patch
        name = classes[rng.integers(len(classes))]
        weights = self.weights[name]
        sample = self.samples[rng.choice(len(weights), p=weights / weights.sum())]
        matrix = self._placement(sample, name, rng)
        picture = cv2.warpAffine(sample.square, matrix, (side, side), flags=cv2.INTER_CUBIC)
        masks = np.zeros((len(classes), side, side), np.float32)
        for place, each in enumerate(classes):
            if each in sample.masks:
                masks[place] = cv2.warpAffine(sample.masks[each], matrix, (side, side))
        return {
            "pixels": self.preprocessing.pixels(_photographed(np.asarray(picture), rng)),
            "masks": masks / np.float32(255),
            "known": np.array([each in sample.masks for each in classes], np.float32),
            "cup_ratio": np.array(sample.cup_ratio or 0, np.float32),
        }

    def _placement(self, sample: Sample, name: str, rng: Generator) -> NDArray[np.float64]:
        """The affine matrix from a sample's square to a patch."""
        side = self.part.patch
        if self.part.region == "disc" and (disc := sample.disc):
            centre = np.add((disc.left, disc.top), disc.width * rng.normal(0.5, 0.035, 2))
            # Nearly upright, because a cup ratio is measured vertically.
            scale, degrees = side / disc.width * np.exp(rng.normal(0, 0.12)), rng.normal(0, 8)
        else:
            centre = rng.uniform(0.12, 0.88, 2) * len(sample.square)
            marks = cv2.findNonZero(sample.masks[name][::2, ::2]) if name in sample.masks else None
            if marks is not None and rng.random() < _ON_A_MARK:
                mark = marks.reshape(-1, 2)[rng.integers(len(marks))]
                centre = 2 * mark + side * rng.uniform(-0.3, 0.3, 2)
            scale = np.exp(rng.normal(0, 0.15))
            degrees = rng.uniform(0, 360) if self.preprocessing.crops_field else rng.normal(0, 5)
        upside_down = self.preprocessing.crops_field and rng.random() < 0.5
        turn = np.asarray(cv2.getRotationMatrix2D((0, 0), degrees, scale))[:, :2]
        turn = turn * [rng.choice([1, -1]), -1 if upside_down else 1]
        return np.column_stack([turn, (side - 1) / 2 - turn @ centre])


def _photographed(patch: RGB, rng: Generator) -> RGB:
    """A patch as another camera might have taken it: colours, haze, focus, noise, compression."""
    lit = (brightest_channel(patch) > 0).astype(np.uint8)
    varied = recoloured(recoloured(patch, rng), rng)
    if rng.random() < 0.5:
        contrast = rng.uniform(0.55, 1.3)
        veil = np.full_like(patch[:1, :1], cv2.mean(varied, lit)[:3])
        varied = cv2.addWeighted(varied, contrast, cv2.resize(veil, lit.shape), 1 - contrast, 0)
    if rng.random() < 0.15:
        varied = cv2.GaussianBlur(varied, (0, 0), rng.uniform(0.6, 1.6))
    varied = degraded(varied, rng)
    return np.asarray(cv2.bitwise_and(varied, varied, mask=lit), dtype=np.uint8)
