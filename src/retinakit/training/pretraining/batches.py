"""The batch for any pass of pretraining, from its number alone."""

import numpy as np
import torch
from numpy.random import default_rng
from numpy.typing import NDArray

from retinakit.training.loop import Batch
from retinakit.training.pretraining.pictures import PictureCache
from retinakit.training.pretraining.plan import StepPlan
from retinakit.training.pretraining.views import RandomViews
from retinakit.training.processes import start_accelerator


class UnlabelledBatches:
    """Makes each pass's batch. An image's views are the same in any process or pass."""

    def __init__(
        self,
        pictures: PictureCache,
        numbers: NDArray[np.int64],
        views: RandomViews,
        plan: StepPlan,
        seed: int,
    ) -> None:
        self._pictures, self._numbers, self._views = pictures, numbers, views
        self._plan, self._seed = plan, seed
        self._epoch, self._order = -1, numbers
        self._rank = start_accelerator().process_index

    def __call__(self, number: int) -> Batch:
        plan = self._plan
        epoch, nth = divmod(number, plan.steps_per_epoch * plan.passes)
        if epoch != self._epoch:
            self._order = default_rng([self._seed, 0, epoch]).permutation(self._numbers)
            self._epoch = epoch
        start = nth * plan.per_pass + self._rank * plan.at_once
        draws = range(start, start + plan.at_once)
        jpegs = self._pictures.jpegs(self._order[draws].tolist())
        seeds = [(self._seed, 1, epoch, draw) for draw in draws]
        return self._views.batch(jpegs, seeds) | {"step": torch.tensor(number // plan.passes)}
