"""The loss for each kind of target, and the validation figures that choose between weights."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import f1_score, roc_auc_score
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.targets import Task
from retinakit.training.recipe import Loss


class Objective:
    """A target's loss and figures. Class weights and scales come from the training rows."""

    def __init__(self, training: Dataset, settings: Loss) -> None:
        self.task, self._settings = training.target.task, settings
        self.outputs = len(training.target.classes) or 1
        self.centre, self.spread = 0.0, 1.0
        if self.task is Task.REGRESSION:
            self.centre, self.spread = (
                float(training.truth.mean()),
                float(training.truth.std()) or 1,
            )
        cases = (self.targets(training.truth) == 1).sum(dim=0).clamp(min=1)
        self._weights = settings.positive_weight * (cases.max() / cases) ** settings.rarity_power

    def targets(self, truth: NDArray[Any]) -> Tensor:
        """The (N, outputs) targets: 1, 0 and NaN for unknown, or standardised values."""
        if self.task is Task.REGRESSION:
            truth = (truth[:, None] - self.centre) / self.spread
        elif self.task is not Task.MULTILABEL:
            truth = np.eye(self.outputs)[truth]
        return torch.tensor(truth, dtype=torch.float32)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The training loss, with the recipe's weights and smoothing."""
        if self.task is Task.REGRESSION:
            return smooth_l1_loss(logits, targets)
        smoothing, weights = self._settings.smoothing, self._weights.to(logits.device)
        soft = (1 - smoothing) * targets.nan_to_num() + smoothing / max(self.outputs, 2)
        if self.task is Task.MULTILABEL:
            losses = binary_cross_entropy_with_logits(logits, soft, reduction="none")
            # Over all cells, so that a cell weighs the same however many beside it are unknown.
            return (losses * weights**soft * ~targets.isnan()).mean()
        losses = -(soft * logits.log_softmax(dim=1)).sum(dim=1)
        if self.task is Task.ORDINAL:
            ranked = (logits.softmax(dim=1) - targets).cumsum(dim=1).square().sum(dim=1)
            losses = losses + self._settings.order_weight * ranked
        return (losses * (targets @ weights)).mean() / weights.min()

    def plain_loss(self, logits: Tensor, targets: Tensor) -> float:
        """The log loss with no weights or smoothing, or the mean absolute error."""
        if not logits.isfinite().all():
            return np.inf
        if self.task is Task.REGRESSION:
            return self.spread * (logits - targets).abs().mean().item()
        if self.task is Task.MULTILABEL:
            known = ~targets.isnan()
            return binary_cross_entropy_with_logits(logits[known], targets[known]).item()
        return -(targets * logits.log_softmax(dim=1)).sum(dim=1).mean().item()

    def measure(self, logits: NDArray[np.floating], truth: NDArray[Any]) -> dict[str, float]:
        """The plain loss and, for classes, the macro AUROC and F1."""
        scores, targets = torch.tensor(logits, dtype=torch.float32), self.targets(truth)
        figures = {"loss": self.plain_loss(scores, targets)}
        if self.task is Task.REGRESSION or figures["loss"] == np.inf:
            return figures
        known = ~targets.isnan()
        if self.task is Task.MULTILABEL:
            called = scores >= 0
        else:
            scores = scores.log_softmax(dim=1)
            called = torch.eye(self.outputs, dtype=torch.bool)[scores.argmax(dim=1)]
        cells = [
            (known[:, k], k) for k in range(self.outputs) if {0, 1} <= {*targets[:, k].tolist()}
        ]
        for name, metric, given in (("auroc", roc_auc_score, scores), ("f1", f1_score, called)):
            if values := [metric(targets[at].int().numpy(), given[at].numpy()) for at in cells]:
                figures[name] = float(np.mean(values))
        return figures


def merit(figures: dict[str, float], select_by: str) -> tuple[float, float]:
    """A key that sorts figures from worst to best. The loss settles ties and undefined figures."""
    return 0 if select_by == "loss" else figures.get(select_by, 0), -figures["loss"]
