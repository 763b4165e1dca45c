"""Build a method, and take it through the training loop."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from lightly.utils.lars import LARS
from lightly.utils.scheduler import cosine_schedule
from numpy.typing import NDArray
from timm.optim import param_groups_weight_decay
from torch import Tensor, nn

from retinakit.errors import RetinakitError
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.progress import track
from retinakit.training.backbones.catalogue import Backbone, find_backbone
from retinakit.training.depthwise import keep_depthwise_in_float32
from retinakit.training.devices import device, mixed_precision
from retinakit.training.features import features_of
from retinakit.training.loop import Batch, fit
from retinakit.training.optimizer import warm_up_then_cosine
from retinakit.training.pretraining.batches import UnlabelledBatches
from retinakit.training.pretraining.joint import JOINT_METHODS
from retinakit.training.pretraining.mae import MaskedAutoencoder
from retinakit.training.pretraining.method import PretrainingMethod
from retinakit.training.pretraining.monitor import MonitorSample
from retinakit.training.pretraining.pictures import PictureCache, unpacked
from retinakit.training.pretraining.plan import StepPlan
from retinakit.training.pretraining.recipe import JointRecipe, MaeRecipe, PretrainingRecipe
from retinakit.training.pretraining.shared_norm import share_batch_norm
from retinakit.training.processes import loader_count, once

History: TypeAlias = tuple[list[float], dict[int, dict[str, float]]]
"""Each step's loss, and the monitor's figures by step."""

_MOST_CHECKS = 20
_TRAINED_PER_MONITORED = 5  # images, so that checking stays a small part of the work


def starting_backbone(recipe: PretrainingRecipe) -> Backbone:
    """The recipe's backbone, without its weights if it starts from scratch."""
    backbone = find_backbone(recipe.backbone, pretrained=recipe.pretrained)
    if recipe.pretrained:
        return backbone
    return replace(backbone, pretrained=False, weights=None, decoder=None, training_data={})


def build_method(
    backbone: Backbone, recipe: PretrainingRecipe, preprocessing: Preprocessing
) -> PretrainingMethod:
    """The recipe's method round a backbone, with seeded new weights."""
    torch.manual_seed(recipe.seed)
    method: PretrainingMethod
    match recipe:
        case MaeRecipe():
            method = MaskedAutoencoder(backbone, recipe, preprocessing)
        case JointRecipe():
            method = JOINT_METHODS[recipe.method](backbone, recipe, preprocessing)
    keep_depthwise_in_float32(method)
    share_batch_norm(method, device())
    return method


@dataclass(frozen=True)
class Session:
    """One pretraining run: a method, its plan, its pictures and its checkpoint."""

    method: PretrainingMethod
    recipe: PretrainingRecipe
    plan: StepPlan
    pictures: PictureCache
    numbers: NDArray[np.int64]
    checkpoint: Path
    steps_per_checkpoint: int

    def run(self, sample: MonitorSample, say: Callable[[str], object]) -> History:
        """Train or resume, and monitor the `sample`'s features."""
        plan = self.plan
        affordable = plan.steps * plan.batch // (_TRAINED_PER_MONITORED * len(sample.numbers) or 1)
        count = min(max(affordable, 1), _MOST_CHECKS)
        checked = {math.ceil(plan.steps * nth / count) for nth in range(1, count + 1)}
        notes: dict[str, Any] = {"losses": [], "checks": {}}
        if once(self.checkpoint.exists):
            say("Going on from the last checkpoint.")
        else:
            notes["checks"][0] = self._check(sample)
        batches = UnlabelledBatches(
            self.pictures, self.numbers, self.method.views, plan, self.recipe.seed
        )
        for done, loss in track(self.steps(batches, notes), "Pretraining", plan.steps):
            if not math.isfinite(loss):
                raise RetinakitError(
                    f"Pretraining diverged at step {done}. Lower learning_rate in a --recipe."
                )
            notes["losses"].append(loss)
            if done in checked:
                recent = float(np.mean(notes["losses"][max(notes["checks"]) :]))
                notes["checks"][done] = self._check(sample)
                figures = {"loss": recent, **notes["checks"][done]}
                shown = (f"{name.replace('_', ' ')} {x:.4g}" for name, x in figures.items())
                say(f"Epoch {done / plan.steps_per_epoch:.4g}: {', '.join(shown)}")
        return notes["losses"], notes["checks"]

    def steps(
        self, batch_at: Callable[[int], Batch], notes: dict[str, Any] | None = None
    ) -> Iterator[tuple[int, float]]:
        """Train, yielding the number of steps done and each one's loss."""
        method, plan = self.method, self.plan
        method.steps, method.steps_per_epoch = plan.steps, plan.steps_per_epoch

        def loss_of(model: nn.Module, batch: Batch) -> Tensor:
            method.step = int(batch["step"])
            with mixed_precision():
                loss: Tensor = model(batch)
            return loss.float()

        return fit(
            method,
            self._optimizer(),
            batch_at=batch_at,
            loss_of=loss_of,
            rate_at=partial(warm_up_then_cosine, warm_up=plan.warm_up, steps=plan.steps),
            steps=plan.steps,
            checkpoint=self.checkpoint,
            seed=self.recipe.seed,
            steps_per_checkpoint=self.steps_per_checkpoint,
            clip=self.recipe.clip,
            notes=notes,
            passes=plan.passes,
            loaders=loader_count(),
        )

    def _optimizer(self) -> torch.optim.Optimizer:
        method, recipe, rate = self.method, self.recipe, self.plan.learning_rate
        groups = param_groups_weight_decay(method, recipe.weight_decay)  # none, then all of it
        optimizer: torch.optim.Optimizer
        if self.plan.optimizer == "lars":
            optimizer = LARS(groups, rate, momentum=0.9)
        else:
            optimizer = torch.optim.AdamW(groups, rate, recipe.betas, fused=True)

        def prepare(*_: object) -> None:
            if recipe.final_weight_decay is not None:
                ends = (recipe.weight_decay, recipe.final_weight_decay)
                decay = cosine_schedule(method.step, method.steps, *ends)
                optimizer.param_groups[1]["weight_decay"] = decay
            method.before_update()

        optimizer.register_step_pre_hook(prepare)
        optimizer.register_step_post_hook(lambda *_: method.after_update())
        return optimizer

    def _check(self, sample: MonitorSample) -> dict[str, float]:
        if not sample.numbers:
            return {}
        squares = np.stack([unpacked(jpeg) for jpeg in self.pictures.jpegs(sample.numbers)])
        network, preprocessing = self.method.network, self.method.views.preprocessing
        features = features_of(network, preprocessing, squares, range(len(squares)))[:, 0]
        self.method.train()
        return sample.figures(np.nan_to_num(features))
