"""How a recipe's epochs become steps, and its steps passes that fit in memory."""

import math
from dataclasses import dataclass

from retinakit.errors import RetinakitError
from retinakit.training.pretraining.cost import Memory
from retinakit.training.pretraining.recipe import PretrainingRecipe

# A small collection gets a smaller batch than the paper's, so that an epoch is more than a step.
_FEWEST_STEPS_AN_EPOCH, _SMALLEST_BATCH = 16, 16
_MOST_WARM_UP = 0.15
_ADAMW_RATE = 1e-3
# A CPU gains no speed from larger passes, but methods that compare images need some to compare.
_CPU_PASS, _CPU_PASS_TO_COMPARE, _FEWEST_TO_COMPARE = 16, 64, 8


@dataclass(frozen=True)
class StepPlan:
    """The batch, steps and learning rate of a run."""

    batch: int
    passes: int
    processes: int
    steps_per_epoch: int
    steps: int
    warm_up: int
    learning_rate: float
    optimizer: str = "adamw"

    @property
    def per_pass(self) -> int:
        """The images of one pass, over all processes."""
        return self.batch // self.passes

    @property
    def at_once(self) -> int:
        """Images in one process's memory."""
        return self.per_pass // self.processes


@dataclass(frozen=True)
class Planner:
    """Fits a recipe to a machine's memory and processes."""

    recipe: PretrainingRecipe
    memory: Memory
    compares_images: bool
    processes: int = 1
    on_cpu: bool = True
    accumulate: int | None = None

    def plan(self, images: int) -> StepPlan:
        """The plan for a corpus of so many `images`."""
        recipe, batch = self.recipe, self._batch(images)
        per_epoch = images // batch
        warm_up = min(recipe.warm_up_epochs, _MOST_WARM_UP * recipe.epochs)
        optimizer, rate, rated_at = recipe.optimizer, recipe.learning_rate, recipe.full_batch
        if batch < recipe.adamw_below:
            # LARS is made for large batches. With 32 images, it raised SimCLR's loss.
            optimizer, rate, rated_at = "adamw", _ADAMW_RATE, recipe.adamw_below
        return StepPlan(
            batch,
            self._passes(batch),
            self.processes,
            per_epoch,
            steps=per_epoch * recipe.epochs,
            warm_up=round(per_epoch * warm_up),
            learning_rate=rate * math.sqrt(batch / rated_at),
            optimizer=optimizer,
        )

    def _batch(self, images: int) -> int:
        if images < (least := self.recipe.batch or 2):
            raise RetinakitError(f"A batch needs {least} images, and there are only {images}.")
        allowed = max(images // _FEWEST_STEPS_AN_EPOCH, min(images, _SMALLEST_BATCH))
        batch = self.recipe.batch or min(self.recipe.full_batch, 1 << (allowed.bit_length() - 1))
        if batch % (parts := self.processes * (self.accumulate or 1)):
            raise RetinakitError(
                f"A batch of {batch} cannot be shared evenly among {self.processes} process(es) "
                f"and {self.accumulate or 1} pass(es). Give --batch a multiple of {parts}."
            )
        return batch

    def _passes(self, batch: int) -> int:
        own = batch // self.processes
        if self.accumulate:
            if self.compares_images and batch < 2 * self.accumulate:
                raise RetinakitError("A pass needs two images to compare. Lower --accumulate.")
            self.memory.require(own // self.accumulate, "Raise --accumulate, or leave it out.")
            return self.accumulate
        least = min(batch, _FEWEST_TO_COMPARE) if self.compares_images else 1
        usable = [n for n in range(1, own + 1) if own % n == 0 and batch // n >= least]
        self.memory.require(own // usable[-1])
        most = batch
        if self.on_cpu:
            most = _CPU_PASS_TO_COMPARE if self.compares_images else _CPU_PASS
        fitting = (n for n in usable if batch // n <= most and self.memory.holds(own // n))
        return next(fitting, usable[-1])
