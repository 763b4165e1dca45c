"""The screener's loss, which learns nothing from what a source does not record."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from retinakit.clinical.conditions import CLASS_COUNT, CLASS_OF_CONDITION, HEALTHY_CLASS
from retinakit.datasets.mapping import Evidence

_EVERY_CLASS = 0.02
_EXCLUDED = -1e4  # finite, so that an empty set gives no NaN gradient


def stacked(evidence: Sequence[Evidence]) -> dict[str, Tensor]:
    """The targets that `screener_loss` takes."""
    return dict(torch.utils.data.default_collate([vars(each) for each in evidence]))


def screener_loss(logits: Tensor, classes: Tensor, named: Tensor, unknown: Tensor) -> Tensor:
    """`logits` is (B, 30 + 39)."""
    class_logits, subclass_logits = logits[:, :CLASS_COUNT], logits[:, CLASS_COUNT:]
    return (
        _presence(class_logits, classes) + _ranking(class_logits, subclass_logits, named, unknown)
    ).mean()


def disagreement(logits: Tensor, twin_logits: Tensor) -> Tensor:
    """Squared differences in log-odds, weighted towards the conditions that are in question."""
    pair = torch.stack([logits, twin_logits])
    classes = pair[..., :CLASS_COUNT]
    within = _within_class(pair[..., CLASS_COUNT:])
    chance = classes.detach().sigmoid().mean(dim=0)
    share = chance[:, CLASS_OF_CONDITION] * within.detach().exp().mean(dim=0)
    between = ((chance + _EVERY_CLASS) * (classes[0] - classes[1]) ** 2).sum(dim=1)
    return (between + (share * (within[0] - within[1]) ** 2).sum(dim=1)).mean()


def _within_class(subclass_logits: Tensor) -> Tensor:
    """The log-probability of each of (..., 39) conditions, given its class."""
    class_of = torch.tensor(CLASS_OF_CONDITION, device=subclass_logits.device)
    siblings = subclass_logits[..., None, :].where(class_of[:, None] == class_of, _EXCLUDED)
    return subclass_logits - siblings.logsumexp(dim=-1)


def _presence(class_logits: Tensor, classes: Tensor) -> Tensor:
    """Each class on its own, so that an eye can have several."""
    # Targets short of 1 keep probabilities off the extremes that so few cases cannot support.
    losses = binary_cross_entropy_with_logits(
        class_logits, 0.98 * classes.nan_to_num().to(class_logits), reduction="none"
    )
    weights = torch.where(classes.isnan(), 0.0, 0.5)
    weights[:, HEALTHY_CLASS] *= 2  # this output decides referral
    return (losses * weights).sum(dim=1)


def _ranking(
    class_logits: Tensor, subclass_logits: Tensor, named: Tensor, unknown: Tensor
) -> Tensor:
    """The named conditions should outrank those ruled out; this also teaches the subclasses."""
    scores = class_logits[:, CLASS_OF_CONDITION] + _within_class(subclass_logits)  # (B, 39)
    recorded = scores.where(~unknown, _EXCLUDED).logsumexp(dim=1)
    return (recorded - scores.where(named, _EXCLUDED).logsumexp(dim=1)) * named.any(dim=1)
