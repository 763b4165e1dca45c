"""Teach the disc decoder to outline the optic disc, on the frozen encoder's cells."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from retinakit.datasets.masks import Masked
from retinakit.imaging.pixels import RGB
from retinakit.progress import track
from retinakit.training.augment import augment, moved, shaded, zoomed
from retinakit.training.loop import Batch, fit
from retinakit.training.optimizer import warm_up_then_decay
from retinakit.training.recipe import Disc
from retinakit.training.screener.readouts import DiscDecoder
from retinakit.training.screener.survey import Surveyor

_BATCH = 12
_LEARNING_RATE = 4e-3
_CHANNELS_DROPPED = 0.15


def train_disc(
    decoder: DiscDecoder, surveyor: Surveyor, settings: Disc, outlined: Sequence[Masked], seed: int
) -> None:
    pairs = [each.cropped(2 * surveyor.size) for each in outlined]
    draws = range(settings.views * len(pairs))

    def varied(draw: int, *, mask: bool) -> RGB:
        # Equal seeds move a photograph and its mask alike.
        square, marked = pairs[draw % len(pairs)]
        rng = np.random.default_rng([seed, draw])
        zoom, shift = rng.uniform(0.65, 1.1), rng.uniform(-0.1, 0.1, 2)
        if mask:
            return moved(zoomed((255 * marked[..., [0] * 3]).astype(np.uint8), zoom, shift), rng)
        return augment(zoomed(shaded(square, np.random.default_rng(draw)), zoom, shift), rng)

    cells = surveyor.gather(
        "discs",
        [partial(varied, draw, mask=False) for draw in draws],
        lambda levels: {"middle": levels.middle.half(), "late": levels.late.half()},
    )
    side = (surveyor.size // 2,) * 2
    masks = [cv2.resize(varied(n, mask=True), side, interpolation=cv2.INTER_AREA) for n in draws]
    cells["mask"] = torch.from_numpy(np.stack(masks)[..., 0]) / 255

    def batch_at(step: int) -> Batch:
        rows = np.random.default_rng([seed, step]).choice(len(draws), _BATCH).tolist()
        return {name: values[rows].float() for name, values in cells.items()}

    losses = fit(
        decoder,
        torch.optim.AdamW(decoder.parameters(), _LEARNING_RATE, weight_decay=0.1),
        batch_at=batch_at,
        loss_of=_loss,
        rate_at=partial(warm_up_then_decay, warm_up=settings.steps // 20, steps=settings.steps),
        steps=settings.steps,
        checkpoint=surveyor.work / "disc.pt",
        seed=seed,
        steps_per_checkpoint=200,
    )
    for _ in track(losses, "Outlining discs", settings.steps):
        pass
    decoder.cpu()


def _loss(decoder: nn.Module, batch: Batch) -> Tensor:
    # Few discs are outlined, so it must not lean on a few channels.
    cells = (nn.functional.dropout2d(batch[x], _CHANNELS_DROPPED) for x in ("middle", "late"))
    logits, mask = decoder(*cells), batch["mask"]
    found = logits.sigmoid()
    dice = (2 * (found * mask).sum(dim=(1, 2)) + 1) / ((found + mask).sum(dim=(1, 2)) + 1)
    loss: Tensor = 10 * binary_cross_entropy_with_logits(logits, mask) + 1 - dice.mean()
    return loss
