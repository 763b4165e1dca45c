"""Move a screener's head towards a clinic's labels, on the features of its own graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import linear

from retinakit.clinical.conditions import CLASS_OF_CONDITION
from retinakit.datasets.mapping import Evidence
from retinakit.training.screener.loss import diagnosis_loss, stacked
from retinakit.training.supervised.head import tuned_head

_HEAD = ("network.head.weight", "network.head.bias")


@dataclass(frozen=True)
class Cases:
    """Labelled photographs, as a screener sees them."""

    features: Tensor
    logits: Tensor
    evidence: Sequence[Evidence]


class Head:
    """The linear head of a screener's graph, whose other layers are left byte for byte."""

    def __init__(self, graph: Path, temperature: float) -> None:
        self._model, self._temperature = onnx.load(graph), temperature
        stored = {tensor.name: tensor for tensor in self._model.graph.initializer}
        self._stored = [stored[name] for name in _HEAD]
        self.weight, self.bias = (torch.tensor(onnx.numpy_helper.to_array(x)) for x in self._stored)
        self._change: tuple[Tensor, Tensor] | None = None

    def logits(self, cases: Cases) -> Tensor:
        """What the head now gives for these cases."""
        return cases.logits + (linear(cases.features, *self._change) if self._change else 0)

    def adapt(self, train: Cases, val: Cases, outputs: NDArray[np.bool_]) -> bool:
        """Change these `outputs` if validation gains by it; the penalty is on the change."""
        free, targets = torch.from_numpy(outputs), [stacked(x.evidence) for x in (train, val)]

        def loss(logits: Tensor, change: Tensor, targets: dict[str, Tensor]) -> Tensor:
            return diagnosis_loss((logits + change * free) / self._temperature, **targets).mean()

        def val_loss(weight: Tensor, bias: Tensor) -> float:
            return loss(val.logits, val.features @ weight.T + bias, targets[1]).item()

        weight, bias = tuned_head(
            train.features,
            len(outputs),
            loss_of=lambda change: loss(train.logits, change, targets[0]),
            validation_loss=val_loss,
        )
        if not val_loss(weight, bias) < val_loss(0 * weight, 0 * bias):
            return False
        self._change = weight * free[:, None], bias * free
        # The encoder's features are the first of the head's inputs.
        self.weight[:, : weight.shape[1]] += self._change[0]
        self.bias += self._change[1]
        return True

    def save(self, graph: Path) -> None:
        """Write the graph with the head as it now is."""
        for stored, values in zip(self._stored, (self.weight, self.bias), strict=True):
            stored.CopyFrom(onnx.numpy_helper.from_array(values.numpy(), stored.name))
        onnx.save(self._model, graph)


def teachable_outputs(evidence: Sequence[Evidence], fewest: int) -> NDArray[np.bool_]:
    """Which of the 30 + 39 outputs have enough examples on every side.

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
