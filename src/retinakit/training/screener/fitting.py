"""Train a screener's network on samples drawn from several sources."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from timm.optim import param_groups_weight_decay
from torch import Tensor, nn
from torch.utils.data import default_collate

from retinakit.datasets.sources import Example
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.training.depthwise import keep_depthwise_in_float32
from retinakit.training.devices import mixed_precision
from retinakit.training.loop import Batch, fit
from retinakit.training.recipe import Optimisation, ScreenerRecipe
from retinakit.training.screener.annotations import Annotation
from retinakit.training.screener.loss import screener_loss, stacked
from retinakit.training.screener.network import ScreenerNetwork
from retinakit.training.screener.samples import ScreenerSample, draw_sample
from retinakit.training.screener.sampling import draw_examples

# Examples are drawn this many steps at a time, so that a run's length does not change its start.
_STEPS_PER_DRAW = 1000
_DECAYING_SHARE = 0.65
_AVERAGED_STEPS = 300


def fit_screener(
    network: ScreenerNetwork,
    recipe: ScreenerRecipe,
    examples: Sequence[Example],
    crops: NDArray[np.uint8],
    annotations: Sequence[Annotation],
    work: Path,
) -> None:
    """Train, or go on from the checkpoint in `work`. The network ends with its averaged weights."""
    settings = recipe.optimisation

    @lru_cache(1)
    def rows_of(draw: int) -> NDArray[np.intp]:
        count = _STEPS_PER_DRAW * settings.batch
        drawn = draw_examples(examples, recipe.sources, count, recipe.seed + draw)
        return drawn.reshape(_STEPS_PER_DRAW, -1)

    def batch_at(step: int) -> Batch:
        rows = rows_of(step // _STEPS_PER_DRAW)[step % _STEPS_PER_DRAW]

        def sample_at(place: int) -> ScreenerSample:
            row, rng = rows[place], np.random.default_rng([recipe.seed, step, place])
            return draw_sample(examples[row], crops[row], annotations[row], rng)

        return _collated(list(map_in_order(sample_at, range(len(rows)))))

    network.freeze(settings.frozen)
    keep_depthwise_in_float32(network)
    notes = {"average": {name: x.clone() for name, x in network.state_dict().items()}}
    losses = fit(
        network,
        _optimizer(network, settings),
        batch_at=batch_at,
        loss_of=_loss,
        rate_at=partial(_rate, warm_up=settings.warm_up_steps, steps=recipe.steps),
        steps=recipe.steps,
        checkpoint=work / "checkpoint.pt",
        seed=recipe.seed,
        notes=notes,
    )
    with (work / "loss.csv").open("a", buffering=1) as log:
        for step, loss in track(losses, "Training", recipe.steps):
            log.write(f"{step},{loss:.4f}\n")
            weight = max(1 / _AVERAGED_STEPS, min(1, 5 / step))
            for name, own in network.state_dict().items():
                if own.is_floating_point():
                    notes["average"][name].lerp_(own.cpu(), weight)
    network.load_state_dict(notes["average"])


def _collated(samples: Sequence[ScreenerSample]) -> Batch:
    arrays = [{k: v for k, v in vars(each).items() if k != "evidence"} for each in samples]
    return {**default_collate(arrays), **stacked([each.evidence for each in samples])}


def _optimizer(network: ScreenerNetwork, settings: Optimisation) -> torch.optim.Optimizer:
    groups = []
    for name, part in network.named_children():
        rate = settings.learning_rate if name == "encoder" else settings.head_learning_rate
        groups += [x | {"lr": rate} for x in param_groups_weight_decay(part, settings.weight_decay)]
    return torch.optim.AdamW(groups, betas=settings.betas, fused=True)


def _rate(step: int, *, warm_up: int, steps: int) -> float:
    """Rises, holds, and then falls in a straight line."""
    return min(1, (step + 1) / (warm_up + 1), (steps - step) / (_DECAYING_SHARE * steps))


def _loss(network: nn.Module, batch: Batch) -> Tensor:
    assert isinstance(network, ScreenerNetwork)
    with mixed_precision():
        prediction = network.predict(batch["pixels"])
    return screener_loss(prediction, batch)
