"""Train one part of a segmentation model."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch
from timm.optim import Muon
from torch import Tensor, nn

from retinakit.imaging.preprocessing import Preprocessing
from retinakit.training.devices import mixed_precision
from retinakit.training.loop import Batch, fit
from retinakit.training.memory import reusing_memory
from retinakit.training.optimizer import warm_up_then_cosine
from retinakit.training.segmentation.loss import segmentation_loss
from retinakit.training.segmentation.network import UNet
from retinakit.training.segmentation.patches import Patches, Sample
from retinakit.training.segmentation.recipe import Part

_BEFORE_RATIOS = 0.2  # of the steps: a ratio can only correct a cup that is roughly right


def preprocessing_of(part: Part, size: int, *, fundus: bool) -> Preprocessing:
    """How a part's inputs are prepared. Local contrast would hide the cup's pallor."""
    if part.region == "disc":
        return Preprocessing(size=part.patch, method="field")
    return Preprocessing(size=size, method="field-local" if fundus else "whole")


def new_network(part: Part, preprocessing: Preprocessing, seed: int) -> UNet:
    """An untrained network for a part."""
    torch.manual_seed(seed)
    raw = preprocessing.method != "field-local"
    network = UNet(part.widths, len(part.classes), standardise=raw)
    return network.to(memory_format=torch.channels_last)


def fit_part(
    network: UNet,
    samples: Sequence[Sample],
    part: Part,
    preprocessing: Preprocessing,
    *,
    checkpoint: Path,
    seed: int,
) -> Iterator[tuple[int, float]]:
    """Train, or go on from the checkpoint, yielding the steps done and the loss."""
    patches = Patches(samples, part, preprocessing, seed)

    def loss_of(model: nn.Module, batch: Batch) -> Tensor:
        with mixed_precision():
            logits = model(batch["pixels"])
        late = bool(batch["number"] >= _BEFORE_RATIOS * part.steps)
        return segmentation_loss(logits, batch, part, use_ratios=late)

    optimizer = Muon(
        network.parameters(), lr=part.learning_rate, weight_decay=0.03, normalize_spatial=False
    )
    with reusing_memory():
        yield from fit(
            network,
            optimizer,
            batch_at=lambda number: patches(number) | {"number": torch.tensor(number)},
            loss_of=loss_of,
            rate_at=partial(warm_up_then_cosine, warm_up=part.steps // 50, steps=part.steps),
            steps=part.steps,
            checkpoint=checkpoint,
            seed=seed,
            steps_per_checkpoint=50,
        )
