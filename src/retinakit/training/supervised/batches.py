"""The training batch for any step, from the step's number alone."""

from collections.abc import Sequence

import numpy as np
import torch
from accelerate.utils import set_seed
from numpy.random import Generator
from numpy.typing import NDArray
from timm.data.mixup import cutmix_bbox_and_lam
from torch import Tensor

from retinakit.imaging.pixels import RGB
from retinakit.parallel import map_in_order
from retinakit.training.loop import Batch
from retinakit.training.processes import start_accelerator
from retinakit.training.recipe import Augmentation, Recipe
from retinakit.training.supervised.augmenter import Augmenter


class Batches:
    """Makes each step's augmented batch. `size` is of the whole; each process makes its part."""

    def __init__(
        self,
        squares: NDArray[np.uint8],
        rows: Sequence[int],
        targets: Tensor,
        augmenter: Augmenter,
        recipe: Recipe,
        *,
        size: int,
        seed: int,
    ) -> None:
        self._squares, self._rows, self._targets = squares, rows, targets
        self._augmenter, self._recipe, self._size, self._seed = augmenter, recipe, size, seed
        self._class_sizes = class_sizes(targets.numpy() == 1)
        self._epoch, self._order = -1, np.arange(0)
        accelerator = start_accelerator()
        self._rank, self._processes = accelerator.process_index, accelerator.num_processes

    def __call__(self, step: int) -> Batch:
        epoch, nth = divmod(step, len(self._rows) // self._size)
        if epoch != self._epoch:
            powers = self._recipe.resampling_power
            power = powers[min(epoch, len(powers) - 1)]
            rng = np.random.default_rng([self._seed, 0, epoch])
            self._epoch, self._order = epoch, epoch_order(self._class_sizes, power, rng)
        draws = range(nth * self._size, (nth + 1) * self._size)[self._rank :: self._processes]

        def moved(draw: int) -> RGB:
            square = self._squares[self._rows[self._order[draw]]]
            return self._augmenter.moved(
                square, np.random.default_rng([self._seed, 1, epoch, draw])
            )

        rng = np.random.default_rng([self._seed, 2, step, self._rank])
        set_seed(int(rng.integers(2**32)))
        pixels = torch.stack([self._augmenter.finished(x) for x in map_in_order(moved, draws)])
        pixels, share = mixed(pixels, self._recipe.augmentation, rng)
        targets = self._targets[self._order[list(draws)]]
        return {"pixels": pixels, "targets": targets, "share": torch.tensor(share)}


def class_sizes(positive: NDArray[np.bool_]) -> NDArray[np.int64]:
    """For each row, the number of cases of its rarest class. Rows with none form a class too."""
    classes = np.column_stack([positive, ~positive.any(axis=1)])
    return np.asarray(np.where(classes, classes.sum(axis=0), len(classes)).min(axis=1))


def epoch_order(sizes: NDArray[np.int64], power: float, rng: Generator) -> NDArray[np.int64]:
    """An epoch's rows, resampled as by Cen et al. A power of 1 balances the classes."""
    if not power:
        return rng.permutation(len(sizes))
    weights = 1 / sizes**power
    return rng.choice(len(sizes), len(sizes), p=weights / weights.sum())


def mixed(pixels: Tensor, settings: Augmentation, rng: Generator) -> tuple[Tensor, float]:
    """The batch after MixUp or CutMix with its reverse, and the share that each image keeps."""
    if rng.random() >= settings.mixing:
        return pixels, 1.0
    if rng.random() < 0.5:
        share = rng.beta(settings.mixup_alpha, settings.mixup_alpha)
        return share * pixels + (1 - share) * pixels.flip(0), share
    wanted = rng.beta(settings.cutmix_alpha, settings.cutmix_alpha)
    (top, bottom, left, right), share = cutmix_bbox_and_lam(pixels.shape[1:3], wanted)
    patched = pixels.clone()
    patched[:, top:bottom, left:right] = pixels.flip(0)[:, top:bottom, left:right]
    return patched, float(share)
