"""Move a screener's head towards a clinic's labels, on the features of its own graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor

from retinakit.clinical.conditions import CLASS_OF_CONDITION
from retinakit.clinical.probabilities import Probabilities
from retinakit.datasets.mapping import Evidence
from retinakit.training.head import tuned_head
from retinakit.training.screener_loss import screener_loss

_HEAD = ("network.head.weight", "network.head.bias")


@dataclass(frozen=True)
class Cases:
    features: NDArray[np.float32]
    evidence: Sequence[Evidence]

    def targets(self) -> dict[str, Tensor]:
        return dict(torch.utils.data.default_collate([vars(each) for each in self.evidence]))


class Head:
    """The linear head of a screener's graph, whose other layers are left byte for byte."""

    def __init__(self, graph: Path, temperature: float) -> None:
        self._model, self._temperature = onnx.load(graph), temperature
        stored = {tensor.name: tensor for tensor in self._model.graph.initializer}
        self._stored = [stored[name] for name in _HEAD]
        self.weight, self.bias = (torch.tensor(onnx.numpy_helper.to_array(x)) for x in self._stored)

    def adapt(self, train: Cases, val: Cases, outputs: NDArray[np.bool_]) -> bool:
        """Change these `outputs` if validation gains by it; the penalty is on the change."""
        free, features = torch.from_numpy(outputs), torch.from_numpy(val.features)
        old, old_val = self._logits(train), self._logits(val)
        targets, val_targets = train.targets(), val.targets()

        def val_loss(weight: Tensor, bias: Tensor) -> float:
            change = (features @ weight.T + bias) * free
            return screener_loss((old_val + change) / self._temperature, **val_targets).item()

        weight, bias = tuned_head(
            torch.from_numpy(train.features),
            len(outputs),
            loss_of=lambda x: screener_loss((old + x * free) / self._temperature, **targets),
            validation_loss=val_loss,
        )
        if not val_loss(weight, bias) < val_loss(0 * weight, 0 * bias):
            return False
        self.weight, self.bias = self.weight + weight * free[:, None], self.bias + bias * free
        return True

    def referable_scores(self, cases: Sequence[Cases]) -> NDArray[np.float64]:
        """`p_referable` of those cases that should be referred."""
        return np.array(
            [
                Probabilities.from_logits(logits, self._temperature).referable
                for each in cases
                for logits, evidence in zip(self._logits(each).numpy(), each.evidence, strict=True)
                if evidence.referable
            ]
        )

    def save(self, graph: Path) -> None:
        for stored, values in zip(self._stored, (self.weight, self.bias), strict=True):
            stored.CopyFrom(onnx.numpy_helper.from_array(values.numpy(), stored.name))
        onnx.save(self._model, graph)

    def _logits(self, cases: Cases) -> Tensor:
        return torch.from_numpy(cases.features) @ self.weight.T + self.bias


def teachable_outputs(evidence: Sequence[Evidence], fewest: int) -> NDArray[np.bool_]:
    """(30 + 39,) those with enough examples on every side.

    A clinic with no proliferative retinopathy must not teach that retinopathy is never that.
    """
    classes = np.array([each.classes for each in evidence])
    taught = ((classes == 1).sum(axis=0) >= fewest) & ((classes == 0).sum(axis=0) >= fewest)
    class_of = np.array(CLASS_OF_CONDITION)
    siblings = class_of[:, None] == class_of
    named = np.array([each.named for each in evidence])
    cases = (named & (named.astype(int) @ siblings == 1)).sum(axis=0)
    within = (siblings <= (cases >= fewest)).all(axis=1) & (siblings.sum(axis=1) > 1)
    return np.concatenate([taught, within])


def referral_threshold(
    old_scores: NDArray[np.float64], scores: NDArray[np.float64], old: float, sensitivity: float
) -> float:
    """Refers as many of the diseased as before, and at least `sensitivity` of them.

    It never rises: the clinic's photographs cannot show what that would cost other conditions.
    """
    wanted = max(int((old_scores >= old).sum()), int(np.ceil(sensitivity * len(scores))))
    # A hair lower, so that rounding in the runtime cannot lose the last case.
    return min(old, 0.999 * float(np.sort(scores)[-wanted])) if wanted else old
