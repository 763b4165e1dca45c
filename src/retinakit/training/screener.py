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
from retinakit.imaging.preprocess import enhance, raise_contrast
from retinakit.parallel import map_in_order
from retinakit.progress import track
from retinakit.training.augment import augment
from retinakit.training.crops import cached_crops
from retinakit.training.loop import Batch, fit
from retinakit.training.network import Network
from retinakit.training.optimizer import build_optimizer, warm_up_then_decay
from retinakit.training.recipe import ScreenerRecipe
from retinakit.training.sampling import draw_examples
from retinakit.training.screener_loss import disagreement, screener_loss

# Augmenting above the network's size keeps its input as sharp as it is in screening.
_AUGMENT_SCALE = 1.5
_RARE_CLASS_LOGIT = -4.0


def train_screener(recipe: ScreenerRecipe, examples: Sequence[Example], work: Path) -> Network:
    """Train, or go on from the checkpoint in `work`; the loss is logged there too."""
    settings = recipe.optimisation
    phases = [phase for phase in recipe.phases for _ in range(phase.steps)]
    paths = [example.path for example in examples]
    crops = cached_crops(paths, round(_AUGMENT_SCALE * max(phase.size for phase in phases)), work)
    drawn = draw_examples(examples, recipe.sources, len(phases) * settings.batch, recipe.seed)

    def view(draw: int, twin: bool) -> Tensor:
        phase = phases[draw // settings.batch]
        crop, rng = crops[drawn[draw]], np.random.default_rng([recipe.seed, draw])
        if twin:
            # A pixel off, as the field of a reduced copy is.
            wear = np.random.default_rng([recipe.seed, draw, 1])
            square = augment(np.roll(crop, wear.integers(-1, 2, 2), (0, 1)), rng, wear)
        else:
            square = augment(crop, rng)
        resized = Image.fromarray(square).resize((phase.size,) * 2, Image.Resampling.BICUBIC)
        prepare = enhance if phase.steadied else raise_contrast
        return torch.from_numpy(prepare(np.asarray(resized)))

    def batch_at(step: int) -> Batch:
        twins = min(phases[step].twins, settings.batch // 2)
        draws = range(step * settings.batch, (step + 1) * settings.batch - twins)
        views = [(draw, False) for draw in draws] + [(draw, True) for draw in draws[:twins]]
        pixels = torch.stack(list(map_in_order(lambda pair: view(*pair), views)))
        evidence = [vars(examples[drawn[draw]].evidence) for draw in draws]
        return {"pixels": pixels, **torch.utils.data.default_collate(evidence)}

    network = _untrained(recipe)
    losses = fit(
        network,
        build_optimizer(network, settings),
        batch_at=batch_at,
        loss_of=_loss,
        rate_at=partial(warm_up_then_decay, warm_up=settings.warm_up_steps, steps=len(phases)),
        steps=len(phases),
        checkpoint=work / "checkpoint.pt",
        seed=recipe.seed,
    )
    with (work / "loss.csv").open("a", buffering=1) as log:
        for step, loss in track(losses, "Training", len(phases)):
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
    originals = len(batch["classes"])
    twins = len(batch["pixels"]) - originals
    # Dropping blocks at random would drown the small differences between twins.
    logits = network.train(not twins)(batch["pixels"])
    loss = screener_loss(logits[:originals], batch["classes"], batch["named"], batch["unknown"])
    return loss + disagreement(logits[:twins], logits[originals:]) if twins else loss
