"""Move a screener's head towards a clinic's labels, on the features of its own graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor

from retinakit.clinical.conditions import CLASS_OF_CONDITION
from retinakit.datasets.mapping import Evidence
from retinakit.models.judgement import Fusion, Judgement
from retinakit.screening.looks import Sighting
from retinakit.training.screener.loss import screener_loss, stacked
from retinakit.training.supervised.head import tuned_head

_HEAD = ("network.head.weight", "network.head.bias")


@dataclass(frozen=True)
class Cases:
    features: Tensor
    logits: Tensor
    """As the screener weighs them now."""
    evidence: Sequence[Evidence]

    @classmethod
    def of(cls, seen: Sequence[Sighting], evidence: Sequence[Evidence], how: Judgement) -> Self:
        logits = np.stack([how.logits(each.logits, each.clues) for each in seen])
        features = np.stack([each.features for each in seen])
        return cls(torch.from_numpy(features), torch.from_numpy(logits).float(), evidence)


class Head:
    """The linear head of a screener's graph, whose other layers are left byte for byte."""

    def __init__(self, graph: Path, temperature: float, fusion: Fusion) -> None:
        self._model, self._temperature, self._fusion = onnx.load(graph), temperature, fusion
        stored = {tensor.name: tensor for tensor in self._model.graph.initializer}
        self._stored = [stored[name] for name in _HEAD]
        self.weight, self.bias = (torch.tensor(onnx.numpy_helper.to_array(x)) for x in self._stored)

    def adapt(self, train: Cases, val: Cases, outputs: NDArray[np.bool_]) -> bool:
        """Change these `outputs` if validation gains by it; the penalty is on the change."""
        free = torch.from_numpy(outputs)
        # How much of a change in the head reaches the result.
        gain = free * torch.tensor([self._fusion.gain(n) for n in range(len(outputs))])
        targets, val_targets = stacked(train.evidence), stacked(val.evidence)

        def val_loss(weight: Tensor, bias: Tensor) -> float:
            change = (val.features @ weight.T + bias) * gain
            return screener_loss((val.logits + change) / self._temperature, **val_targets).item()

        weight, bias = tuned_head(
            train.features,
            len(outputs),
            loss_of=lambda x: screener_loss(
                (train.logits + x * gain) / self._temperature, **targets
            ),
            validation_loss=val_loss,
        )
        if not val_loss(weight, bias) < val_loss(0 * weight, 0 * bias):
            return False
        self.weight, self.bias = self.weight + weight * free[:, None], self.bias + bias * free
        return True

    def save(self, graph: Path) -> None:
        for stored, values in zip(self._stored, (self.weight, self.bias), strict=True):
            stored.CopyFrom(onnx.numpy_helper.from_array(values.numpy(), stored.name))
        onnx.save(self._model, graph)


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
