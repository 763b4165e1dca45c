"""Fine-tune the screener's encoder on several sources."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from retinakit.clinical.conditions import CLASS_COUNT, CONDITIONS, HEALTHY_CLASS
from retinakit.datasets.sources import Example
from retinakit.imaging.contrast import enhance, raise_contrast
from retinakit.imaging.crop import resized
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.training.augment import augment, shaded
from retinakit.training.loop import Batch, fit
from retinakit.training.network import Network
from retinakit.training.optimizer import build_optimizer, warm_up_then_decay
from retinakit.training.recipe import ScreenerRecipe
from retinakit.training.screener.loss import disagreement, screener_loss, stacked
from retinakit.training.screener.sampling import draw_examples

_SHADED_SHARE = 0.6
_RARE_CLASS_LOGIT = -4.0


def train_encoder(
    recipe: ScreenerRecipe, examples: Sequence[Example], crops: NDArray[np.uint8], work: Path
) -> Network:
    """Train, or go on from the checkpoints in `work`; the loss is logged there too."""
    network = _untrained(recipe)
    for index in range(len(recipe.rounds)):
        _train_round(network, recipe, index, examples, crops, work)
    return network


def _train_round(
    network: Network,
    recipe: ScreenerRecipe,
    index: int,
    examples: Sequence[Example],
    crops: NDArray[np.uint8],
    work: Path,
) -> None:
    settings, plan, seed = recipe.optimisation, recipe.rounds[index], recipe.seed + index
    phases = [phase for phase in plan.phases for _ in range(phase.steps)]
    count = len(phases) * settings.batch
    drawn = draw_examples(examples, recipe.sources, count, seed, round_index=index)

    def view(draw: int, twin: bool) -> Tensor:
        step = draw // settings.batch
        phase, crop, rng = phases[step], crops[drawn[draw]], np.random.default_rng([seed, draw])
        if plan.shaded and rng.random() < _SHADED_SHARE:
            crop = shaded(crop, rng)
        if twin:
            # A pixel off, as the field of a reduced copy is.
            wear = np.random.default_rng([seed, draw, 1])
            square = augment(np.roll(crop, wear.integers(-1, 2, 2), (0, 1)), rng, wear)
        else:
            square = augment(crop, rng)
        prepare = enhance if phase.steadied else raise_contrast
        return torch.from_numpy(prepare(resized(square, phase.sizes[step % len(phase.sizes)])))

    def batch_at(step: int) -> Batch:
        twins = min(phases[step].twins, settings.batch // 2)
        draws = range(step * settings.batch, (step + 1) * settings.batch - twins)
        views = [(draw, False) for draw in draws] + [(draw, True) for draw in draws[:twins]]
        pixels = torch.stack(list(map_in_order(lambda pair: view(*pair), views)))
        return {"pixels": pixels, **stacked([examples[drawn[draw]].evidence for draw in draws])}

    losses = fit(
        network,
        build_optimizer(network, settings),
        batch_at=batch_at,
        loss_of=_loss,
        rate_at=partial(warm_up_then_decay, warm_up=settings.warm_up_steps, steps=len(phases)),
        steps=len(phases),
        checkpoint=work / f"round-{index + 1}.pt",
        seed=seed,
    )
    with (work / "loss.csv").open("a", buffering=1) as log:
        for step, loss in track(losses, f"Training, round {index + 1}", len(phases)):
            log.write(f"{index + 1},{step},{loss:.4f}\n")


def _untrained(recipe: ScreenerRecipe) -> Network:
    torch.manual_seed(recipe.seed)
    network = Network(
        recipe.backbone,
        CLASS_COUNT + len(CONDITIONS),
        pretrained=recipe.pretrained,
        drop_path=recipe.optimisation.drop_path,
    )
    network.freeze(recipe.optimisation.frozen)
    network.head.bias.data[HEALTHY_CLASS + 1 : CLASS_COUNT] = _RARE_CLASS_LOGIT
    return network


def _loss(network: nn.Module, batch: Batch) -> Tensor:
    originals = len(batch["classes"])
    twins = len(batch["pixels"]) - originals
    # Dropping blocks at random would drown the small differences between twins.
    logits = network.train(not twins)(batch["pixels"])
    loss = screener_loss(logits[:originals], batch["classes"], batch["named"], batch["unknown"])
    return loss + disagreement(logits[:twins], logits[originals:]) if twins else loss
