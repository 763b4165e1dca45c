"""Cross-entropy and Dice loss, over the pixels whose truth is known."""

import torch
from torch import Tensor
from torch.nn import functional

from retinakit.training.loop import Batch
from retinakit.training.segmentation.recipe import Part

_SMOOTHING = 50.0  # pixels, so that a batch without a class has a finite Dice loss


def segmentation_loss(logits: Tensor, batch: Batch, part: Part, *, use_ratios: bool) -> Tensor:
    """The mean loss over classes, for (B, classes, side, side) logits."""
    logits, masks = logits.float().contiguous(), batch["masks"].clone()
    known = batch["known"][..., None, None].expand_as(masks).clone()
    for kinds in part.kinds.values():
        # A kind is learnt only where exactly one is marked: the rest is a crossing, or uncertain.
        places = [part.classes.index(name) for name in kinds]
        marked = masks[:, places] > 0.25
        known[:, places] *= marked.sum(dim=1, keepdim=True) == 1
        masks[:, places] = marked.float()
    if use_ratios and {"disc", "cup"} <= set(part.classes):
        disc, cup = part.classes.index("disc"), part.classes.index("cup")
        rows = (batch["cup_ratio"] > 0) & (batch["known"][:, cup] == 0)
        guess = logits[rows].detach()
        masks[rows, cup] = cup_of_ratio(guess[:, disc], guess[:, cup], batch["cup_ratio"][rows])
        known[rows, cup] = 1

    def total(values: Tensor) -> Tensor:
        return values.sum(dim=(0, 2, 3))

    entropy = functional.binary_cross_entropy_with_logits(logits, masks, known, reduction="none")
    chances, masks = logits.sigmoid() * known, masks * known
    dice = (2 * total(chances * masks) + _SMOOTHING) / (total(chances + masks) + _SMOOTHING)
    return (total(entropy) / total(known).clamp(min=1) + 1 - dice).mean()


def cup_of_ratio(disc: Tensor, cup: Tensor, ratios: Tensor) -> Tensor:
    """Cut (B, side, side) cup logits at the level that gives each vertical cup-to-disc ratio."""
    heights = ((disc.amax(dim=2) > 0).sum(dim=1) * ratios).round().long()
    peaks = cup.amax(dim=2).sort(dim=1, descending=True).values
    levels = peaks.gather(1, heights.clamp(max=peaks.shape[1] - 1)[:, None])
    return (cup > levels[..., None]).to(torch.float32)
