"""From a screening network's outputs to the probabilities of classes and conditions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from retinakit.clinical.conditions import (
    CLASS_COUNT,
    CLASS_OF_CONDITION,
    CONDITION_IDS,
    DR_CLASS,
    HEALTHY_CLASS,
    IS_URGENT,
)

_CLASS_OF = np.array(CLASS_OF_CONDITION)
_MODERATE, _SEVERE = CONDITION_IDS.index("1.0"), CONDITION_IDS.index("1.1")


def sigmoid(logits: ArrayLike) -> NDArray[np.float64]:
    """Probabilities from log-odds."""
    # SciPy has one, but would add a third of a second to the first result.
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -50, 50), dtype=np.float64)))


@dataclass(frozen=True)
class Probabilities:
    """What a screener thinks of one photograph. Each score is named as its threshold is."""

    classes: NDArray[np.float64]
    """(30,) each on its own, since an eye can have several."""
    within: NDArray[np.float64]
    """(39,) of each condition, given its class."""
    oedema_given_dr: float = 0.0
    """Of macular oedema, if the eye has referable diabetic retinopathy."""

    @classmethod
    def from_logits(
        cls, logits: NDArray[np.floating], temperature: float = 1.0, oedema_given_dr: float = 0.0
    ) -> Self:
        """`logits` has 30 for the classes, then 39 for the conditions within them."""
        odds = np.exp(np.clip(logits.astype(np.float64) / temperature, -50, 50))
        classes, within = odds[:CLASS_COUNT], odds[CLASS_COUNT:]
        within = within / np.bincount(_CLASS_OF, within)[_CLASS_OF]
        return cls(classes / (1 + classes), within, oedema_given_dr)

    @property
    def conditions(self) -> NDArray[np.float64]:
        """(39,) of each condition."""
        return np.asarray(self.classes[_CLASS_OF] * self.within)

    @property
    def referable(self) -> float:
        """Of any referable disease. It is never below that of any one referable class."""
        diseases = np.delete(self.classes, HEALTHY_CLASS)
        return float(max(1 - self.classes[HEALTHY_CLASS], diseases.max()))

    @property
    def urgent(self) -> float:
        """Of any urgent condition."""
        return self.of_any(IS_URGENT)

    @property
    def referable_dr(self) -> float:
        """Of moderate or worse diabetic retinopathy."""
        return float(self.classes[DR_CLASS])

    @property
    def oedema(self) -> float:
        """Of diabetic macular oedema."""
        return self.referable_dr * self.oedema_given_dr

    @property
    def sight_threatening_dr(self) -> float:
        """Of severe or proliferative retinopathy, or of diabetic macular oedema."""
        chances = self.conditions
        return float(chances[_SEVERE] + chances[_MODERATE] * self.oedema_given_dr)

    def of_any(self, chosen: Sequence[bool]) -> float:
        """Of at least one of the (39,) chosen conditions, taking the classes as independent."""
        return float(1 - np.prod(1 - self.by_class(chosen)))

    def by_class(self, chosen: Sequence[bool]) -> NDArray[np.float64]:
        """(30,) of each class, counting only its (39,) chosen conditions."""
        return np.asarray(np.bincount(_CLASS_OF, self.conditions * np.array(chosen)), np.float64)
