"""How a screener weighs what its networks saw. Fitted on validation rows, and kept in its card."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt

from retinakit.clinical.conditions import CLASS_COUNT, CONDITION_IDS, HEALTHY_CLASS
from retinakit.clinical.probabilities import Probabilities
from retinakit.settings import Settings

OWN, BIAS = "own", "bias"
"""Terms besides the clues: the encoder's logit of the same output, and 1."""
_GLAUCOMA, _ATROPHY = (CLASS_COUNT + CONDITION_IDS.index(x) for x in ("10.0", "10.1"))
_GLAUCOMA_PRIOR = 3.0  # log-odds; the encoder met some twenty cases for each of atrophy
_STEEPNESS = 40
_SUREST_OF_THE_UNKNOWN = -2.0


class Fusion(Settings):
    """A linear correction of the encoder's 30 + 39 logits by what else was seen."""

    scale: PositiveFloat = 1.0
    terms: dict[int, dict[str, float]] = Field(default_factory=dict)
    """By output, the weight of each clue. `own` adds to `scale`."""

    def gain(self, output: int) -> float:
        return self.scale + self.terms.get(output, {}).get(OWN, 0)

    def apply(
        self, logits: NDArray[np.floating], clues: Mapping[str, float]
    ) -> NDArray[np.float64]:
        fused = self.scale * logits.astype(np.float64)
        for output, weights in self.terms.items():
            values = {**clues, OWN: float(logits[output]), BIAS: 1}
            fused[output] += sum(weight * values[name] for name, weight in weights.items())
        return fused


class Judgement(Settings):
    second_look: PositiveInt
    """The size at which the encoder looks again at a doubtful photograph."""
    doubtful: tuple[float, float] = (0.0, 1.0)
    """The range of `p_referable` that earns a second look."""
    fusion: Fusion = Fusion()
    decisive: float = 0.0
    """The likeliest condition's share of the two likeliest, below which a name earns one too."""
    foreign: float = 1e9
    """A picture further than this from the training photographs is not of a fundus."""
    unusual: float = 1e9
    """An eye with a patch further than this from healthy retina is referred."""

    def logits(self, own: NDArray[np.floating], clues: Mapping[str, float]) -> NDArray[np.float64]:
        fused = self.fusion.apply(own, clues)
        if "atrophy" in clues:  # with no disc to crop, the encoder's lean to glaucoma is the safer
            lean = fused[_ATROPHY] - fused[_GLAUCOMA] + _GLAUCOMA_PRIOR
            fused[_ATROPHY] = fused[_GLAUCOMA] + clues["atrophy"] + lean / 2
        # Even odds at the limit, so that `p_referable` alone still decides referral.
        ceiling = _STEEPNESS * (1 - clues["unusual"] / self.unusual)
        fused[HEALTHY_CLASS] = min(fused[HEALTHY_CLASS], max(ceiling, _SUREST_OF_THE_UNKNOWN))
        return fused

    def in_doubt(self, chances: Probabilities) -> bool:
        if chances.referable <= self.doubtful[1]:
            return chances.referable >= self.doubtful[0]
        second, first = np.sort(chances.conditions)[-2:]
        return bool(first < self.decisive * (first + second))
