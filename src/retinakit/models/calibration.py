"""What was fitted to a model's predictions after training, and how it is applied."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, PositiveFloat

from retinakit.settings import Settings

_EVEN_ODDS = 0.5


def digest(content: bytes) -> str:
    """A short SHA-256, by which a card remembers a photograph or its name."""
    return hashlib.sha256(content).hexdigest()[:16]


class Conformal(Settings):
    """Mondrian sets: each class's cases have it in their set at least `coverage` of the time."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    coverage: float = Field(gt=0, lt=1)
    # Stored cards have the key `floors`, and their fingerprints depend on it.
    thresholds: dict[str, float] = Field(validation_alias="floors", serialization_alias="floors")
    """By class, the lowest probability that puts it in the set."""
    too_few: list[str] = Field(default_factory=list)
    """Classes with too few cases for `coverage`. Their threshold is 0: they are in every set."""

    def members(
        self, probabilities: NDArray[np.float64], classes: Sequence[str]
    ) -> NDArray[np.bool_]:
        """Which of (..., classes) `probabilities` are in the set."""
        return probabilities >= np.array([self.thresholds.get(name, 0.0) for name in classes])


@dataclass(frozen=True)
class Decision:
    """One image's row of predictions.csv."""

    probabilities: dict[str, float]
    called: tuple[str, ...]
    """The `prediction` column, joined by `;`. One class, unless the model is multi-label."""
    conformal_set: tuple[str, ...] | None
    """The `conformal_set` column, joined by `;`. None, and no column, if none was fitted."""


class Calibration(Settings):
    """A model's temperature, thresholds and conformal sets, and the images that fitted them."""

    temperature: PositiveFloat = 1.0
    """Divides the logits."""
    thresholds: dict[str, float] = Field(default_factory=dict)
    """By class if multi-label, else `referable`. A probability at the threshold is positive."""
    referable_classes: list[str] = Field(default_factory=list)
    """For a single-label model: those whose summed probability meets the `referable` threshold."""
    conformal: Conformal | None = None
    fitted_on: list[str] = Field(default_factory=list)
    """Digests, as "name:content", of the photographs that fitted all this."""

    def was_fitted_on(self, file: Path) -> bool:
        """Whether this photograph fitted the calibration, so that it cannot be the model's test."""
        if not self.fitted_on or not os.access(file, os.R_OK) or not file.is_file():
            return False
        return digest(file.read_bytes()) in self.fitted_contents

    @cached_property
    def fitted_contents(self) -> frozenset[str]:
        """The digests of the photographs' contents alone."""
        return frozenset(entry.partition(":")[2] for entry in self.fitted_on)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy with changes, which works out `fitted_contents` anew."""
        copy = super().model_copy(update=update, deep=deep)
        vars(copy).pop("fitted_contents", None)
        return copy

    def screening_set(
        self, p_referable: float, conditions: Mapping[str, float]
    ) -> tuple[str, ...] | None:
        """A screener's conformal set: of conditions, or of `referable` and `not referable`."""
        if self.conformal is None:
            return None
        chances = {"referable": p_referable, "not referable": 1 - p_referable, **conditions}
        lowest = self.conformal.thresholds
        return tuple(name for name in lowest if chances[name] >= lowest[name])

    def apply(
        self, logits: NDArray[np.floating], classes: Sequence[str], *, multilabel: bool
    ) -> Decision:
        """Turn one image's (classes,) logits into what is reported.

        For several views or ensemble members, pass the logits of their mean probability.
        """
        chances = self.probabilities(logits, multilabel=multilabel)
        if multilabel:
            limits = np.array([self.thresholds.get(name, _EVEN_ODDS) for name in classes])
            called = tuple(compress(classes, chances >= limits))
        else:
            called = (classes[self._likeliest(chances, classes)],)
        conformal_set = None
        if self.conformal:
            conformal_set = tuple(compress(classes, self.conformal.members(chances, classes)))
        return Decision(dict(zip(classes, chances.tolist(), strict=True)), called, conformal_set)

    def probabilities(
        self, logits: NDArray[np.floating], *, multilabel: bool
    ) -> NDArray[np.float64]:
        """Sigmoids or a softmax of (..., classes) logits, at this temperature."""
        scaled = logits.astype(np.float64) / self.temperature
        if multilabel:
            total = np.logaddexp(0, scaled)
        else:
            total = np.logaddexp.reduce(scaled, axis=-1, keepdims=True)
        return np.asarray(np.exp(scaled - total))

    def _likeliest(self, chances: NDArray[np.float64], classes: Sequence[str]) -> int:
        """The likeliest class on the side of the operating point that the image falls on."""
        if not self.referable_classes:
            return int(chances.argmax())
        referable = np.isin(classes, self.referable_classes)
        referred = chances[referable].sum() >= self.thresholds["referable"]
        return int(np.where(referable == referred, chances, -1).argmax())
