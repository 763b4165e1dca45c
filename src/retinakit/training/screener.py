"""Fine-tune the screener on several sources."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from retinakit.clinical.conditions import CLASS_COUNT, CONDITIONS, HEALTHY_CLASS
from retinakit.datasets.sources import Example
from retinakit.imaging.preprocess import enhance
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.training.augment import augment
from retinakit.training.crops import cached_crops
from retinakit.training.loop import Batch, fit
from retinakit.training.network import Network
from retinakit.training.optimizer import build_optimizer, warm_up_then_decay
from retinakit.training.recipe import ScreenerRecipe
from retinakit.training.sampling import draw_examples
from retinakit.training.screener_loss import screener_loss

# Augmenting above the network's size keeps its input as sharp as it is in screening.
_AUGMENT_SCALE = 1.5
_RARE_CLASS_LOGIT = -4.0


def train_screener(recipe: ScreenerRecipe, examples: Sequence[Example], work: Path) -> Network:
    """Train, or go on from the checkpoint in `work`; the loss is logged there too."""
    settings = recipe.optimisation
    sizes = [phase.size for phase in recipe.phases for _ in range(phase.steps)]
    paths = [example.path for example in examples]
    crops = cached_crops(paths, round(_AUGMENT_SCALE * max(sizes)), work)
    drawn = draw_examples(examples, recipe.sources, len(sizes) * settings.batch, recipe.seed)

    def view(draw: int) -> Tensor:
        square = augment(crops[drawn[draw]], np.random.default_rng([recipe.seed, draw]))
        size = sizes[draw // settings.batch]
        resized = Image.fromarray(square).resize((size, size), Image.Resampling.BICUBIC)
        return torch.from_numpy(enhance(np.asarray(resized)))

    def batch_at(step: int) -> Batch:
        draws = range(step * settings.batch, (step + 1) * settings.batch)
        evidence = [vars(examples[drawn[draw]].evidence) for draw in draws]
        targets = torch.utils.data.default_collate(evidence)
        return {"pixels": torch.stack(list(map_in_order(view, draws))), **targets}

    network = _untrained(recipe)
    losses = fit(
        network,
        build_optimizer(network, settings),
        batch_at=batch_at,
        loss_of=_loss,
        rate_at=partial(warm_up_then_decay, warm_up=settings.warm_up_steps, steps=len(sizes)),
        steps=len(sizes),
        checkpoint=work / "checkpoint.pt",
        seed=recipe.seed,
    )
    with (work / "loss.csv").open("a", buffering=1) as log:
        for step, loss in track(losses, "Training", len(sizes)):
            log.write(f"{step},{loss:.4f}\n")
    return network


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
    logits = network(batch["pixels"])
    return screener_loss(logits, batch["classes"], batch["named"], batch["unknown"])
