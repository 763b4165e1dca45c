"""From a screening network's outputs to the probabilities of classes and conditions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from retinakit.clinical.conditions import CLASS_COUNT, CLASS_OF_CONDITION, HEALTHY_CLASS

_CLASS_OF = np.array(CLASS_OF_CONDITION)


def sigmoid(logits: ArrayLike) -> NDArray[np.float64]:
    # SciPy has one, but would add a third of a second to the first result.
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -50, 50), dtype=np.float64)))


@dataclass(frozen=True)
class Probabilities:
    classes: NDArray[np.float64]
    """(30,) each on its own, since an eye can have several."""
    within: NDArray[np.float64]
    """(39,) of each condition, given its class."""

    @classmethod
    def from_logits(cls, logits: NDArray[np.floating], temperature: float = 1.0) -> Self:
        """`logits` has 30 for the classes, then 39 for the conditions within them."""
        odds = np.exp(np.clip(logits.astype(np.float64) / temperature, -50, 50))
        classes, within = odds[:CLASS_COUNT], odds[CLASS_COUNT:]
        return cls(classes / (1 + classes), within / np.bincount(_CLASS_OF, within)[_CLASS_OF])

    @property
    def conditions(self) -> NDArray[np.float64]:
        return np.asarray(self.classes[_CLASS_OF] * self.within)

    @property
    def referable(self) -> float:
        """Never below that of any referable class, so that a likely disease is always referred."""
        diseases = np.delete(self.classes, HEALTHY_CLASS)
        return float(max(1 - self.classes[HEALTHY_CLASS], diseases.max()))
