"""The screener's loss, which learns nothing from what a source does not record."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, kl_div
from torch.utils.data import default_collate

from retinakit.clinical.conditions import CLASS_COUNT, CLASS_OF_CONDITION, HEALTHY_CLASS
from retinakit.datasets.mapping import Evidence
from retinakit.training.loop import Batch
from retinakit.training.screener.network import Prediction

_EXCLUDED = -1e4  # finite, so that an empty set gives no NaN gradient
_MASK_WEIGHTS = (20.0, 10.0, 20.0, 20.0)  # their losses are means over mostly empty cells
_TEACHER_WEIGHT, _TEMPERATURE = 0.2, 2.0
_USUAL_CUP_RATIO, _CUP_RATIO_SPREAD = 0.55, 0.1


def stacked(evidence: Sequence[Evidence]) -> dict[str, Tensor]:
    """The targets that `diagnosis_loss` takes."""
    return dict(default_collate([vars(each) for each in evidence]))


def screener_loss(prediction: Prediction, batch: Batch) -> Tensor:
    """The mean loss of every task, on a batch of samples."""
    logits, classes = prediction.logits, batch["classes"]
    diagnosis = diagnosis_loss(logits, classes, batch["named"], batch["unknown"])
    taught = _distillation(logits, batch["teacher"], classes.isnan())
    attributes = _cross_entropy(prediction.attributes[:, :-1], batch["attributes"]).sum(dim=1)
    masks = _cross_entropy(prediction.masks, batch["masks"]).mean(dim=(2, 3))
    cup = ((batch["cup_ratio"] - _USUAL_CUP_RATIO) / _CUP_RATIO_SPREAD).float()
    cupping = (prediction.attributes[:, -1] - cup.nan_to_num()).abs() * cup.isfinite()
    others = attributes / 2 + masks @ masks.new_tensor(_MASK_WEIGHTS) + cupping
    return (batch["weight"].float() * diagnosis + _TEACHER_WEIGHT * taught + others).mean()


def diagnosis_loss(logits: Tensor, classes: Tensor, named: Tensor, unknown: Tensor) -> Tensor:
    """(B,) from (B, 30 + 39) logits: each class on its own, and the 39 conditions' order."""
    # Targets short of 1 keep probabilities off the extremes that so few cases cannot support.
    each = _cross_entropy(logits[:, :CLASS_COUNT], 0.98 * classes)
    presence = (each.sum(dim=1) + each[:, HEALTHY_CLASS]) / 2  # that output decides referral
    # The named conditions should outrank those ruled out, which also teaches the subclasses.
    scores = _condition_scores(logits)
    recorded = scores.where(~unknown, _EXCLUDED).logsumexp(dim=1)
    ranking = recorded - scores.where(named, _EXCLUDED).logsumexp(dim=1)
    return presence + ranking * named.any(dim=1)


def _distillation(logits: Tensor, teacher: Tensor, unrecorded: Tensor) -> Tensor:
    """Follow the teacher's order of the conditions, and its view of the unrecorded classes."""
    guesses = teacher[:, :CLASS_COUNT].sigmoid().where(unrecorded, torch.nan)
    own, taught = (
        (_condition_scores(each) / _TEMPERATURE).log_softmax(dim=1)
        for each in (logits, teacher.nan_to_num())
    )
    order = kl_div(own, taught, reduction="none", log_target=True).sum(dim=1) * _TEMPERATURE**2
    presence = _cross_entropy(logits[:, :CLASS_COUNT], guesses).sum(dim=1)
    return presence + order * teacher[:, 0].isfinite()


def _condition_scores(logits: Tensor) -> Tensor:
    """(B, 39): the class's log-odds, plus the condition's log-probability within its class."""
    within = logits[:, CLASS_COUNT:]
    class_of = torch.tensor(CLASS_OF_CONDITION, device=logits.device)
    siblings = within[:, None, :].where(class_of[:, None] == class_of, _EXCLUDED)
    return logits[:, class_of] + within - siblings.logsumexp(dim=-1)


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """For each output, and 0 where its target is NaN."""
    known = targets.nan_to_num().to(logits)
    return binary_cross_entropy_with_logits(logits, known, reduction="none") * targets.isfinite()
