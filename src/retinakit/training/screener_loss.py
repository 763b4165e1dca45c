"""The screener's loss, which learns nothing from what a source does not record."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from retinakit.clinical.conditions import CLASS_COUNT, CLASS_OF_CONDITION, HEALTHY_CLASS

_EXCLUDED = -1e4  # finite, so that an empty set gives no NaN gradient


def screener_loss(logits: Tensor, classes: Tensor, named: Tensor, unknown: Tensor) -> Tensor:
    """`logits` is (B, 30 + 39); the targets are the fields of `Evidence`, stacked."""
    class_logits, subclass_logits = logits[:, :CLASS_COUNT], logits[:, CLASS_COUNT:]
    return (
        _presence(class_logits, classes) + _ranking(class_logits, subclass_logits, named, unknown)
    ).mean()


def _presence(class_logits: Tensor, classes: Tensor) -> Tensor:
    """Each class on its own, so that an eye can have several."""
    # Targets short of 1 keep probabilities off the extremes that so few cases cannot support.
    losses = binary_cross_entropy_with_logits(
        class_logits, 0.98 * classes.nan_to_num(), reduction="none"
    )
    weights = torch.where(classes.isnan(), 0.0, 0.5)
    weights[:, HEALTHY_CLASS] *= 2  # this output decides referral
    return (losses * weights).sum(dim=1)


def _ranking(
    class_logits: Tensor, subclass_logits: Tensor, named: Tensor, unknown: Tensor
) -> Tensor:
    """The named conditions should outrank those ruled out; this also teaches the subclasses."""
    class_of = torch.tensor(CLASS_OF_CONDITION, device=class_logits.device)
    siblings = class_of[:, None] == class_of  # (39, 39)
    within = subclass_logits - subclass_logits[:, None].where(siblings, _EXCLUDED).logsumexp(dim=2)
    scores = class_logits[:, class_of] + within  # (B, 39)
    recorded = scores.where(~unknown, _EXCLUDED).logsumexp(dim=1)
    return (recorded - scores.where(named, _EXCLUDED).logsumexp(dim=1)) * named.any(dim=1)
