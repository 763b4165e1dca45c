"""The steps of a calibration that screeners and classifiers share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from retinakit.errors import RetinakitError
from retinakit.models.calibration import Calibration, Conformal
from retinakit.predictions.arrays import EVEN_ODDS, Floats, Predictions
from retinakit.stats import fitting


@dataclass(frozen=True)
class OperatingPoint:
    """A fitted threshold, with the scores of the cases and controls that it was fitted on."""

    name: str
    threshold: float
    cases: Floats = field(repr=False)
    controls: Floats = field(repr=False)

    @property
    def flagged(self) -> tuple[int, int]:
        """How many cases, and how many controls, reach the threshold."""
        cases, controls = (int((x >= self.threshold).sum()) for x in (self.cases, self.controls))
        return cases, controls


@dataclass(frozen=True)
class Fit:
    """The goals of one calibration, and a record of what its steps found."""

    sensitivity: float
    coverage: float
    notes: list[str] = field(default_factory=list)
    points: list[OperatingPoint] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not (0 < self.sensitivity < 1 and 0 < self.coverage < 1):
            raise RetinakitError("Sensitivity and coverage lie between 0 and 1: write 95% as 0.95.")

    def temperature(self, loss: fitting.Loss, old: Calibration) -> Calibration:
        """The change from the `old` temperature, which the table's probabilities already have."""
        change = fitting.fit_temperature(loss)
        if change is None:
            self.notes.append(f"Temperature kept at {old.temperature:.3g}: too few errors to fit.")
        else:
            self.notes.append(f"Temperature {old.temperature * change:.3g}.")
        return Calibration(temperature=change or 1)

    def threshold(self, name: str, scores: Floats, labels: Floats, current: float) -> float:
        """The threshold for the sensitivity. With too few cases, it never rises above `current`."""
        cases, controls = scores[labels == 1], scores[labels == 0]
        needed, highest, doubt = fitting.fewest_cases(self.sensitivity), 1.0, ""
        if len(cases) < needed:
            highest = current
            doubt = f" Too few cases: {self.sensitivity:.1%} sensitivity needs {needed}."
        threshold = fitting.threshold_for(cases, self.sensitivity, highest)
        self.points.append(point := OperatingPoint(name, threshold, cases, controls))
        caught, needless = point.flagged
        self.notes.append(
            f"Threshold for {name} {threshold:.3g}: flags {caught} of {len(cases)} cases and "
            f"{needless} of {len(controls)} others.{doubt}"
        )
        return threshold

    def conformal(self, classes: Sequence[str], chances: Floats, truth: Floats) -> Conformal:
        """Mondrian sets: one threshold for each class, from its own cases."""
        needed = fitting.fewest_cases(self.coverage)
        cases = {name: chances[truth[:, n] == 1, n] for n, name in enumerate(classes)}
        too_few = [name for name in classes if len(cases[name]) < needed]
        self.notes.append(f"Conformal sets cover {self.coverage:.1%} of each class.")
        if too_few:
            named = ", ".join(too_few)
            self.notes.append(f"Always in the set, with fewer than {needed} cases: {named}.")
        thresholds = {
            name: 0.0 if name in too_few else fitting.threshold_for(scores, self.coverage)
            for name, scores in cases.items()
        }
        return Conformal(coverage=self.coverage, thresholds=thresholds, too_few=too_few)


def both_sides(table: Predictions) -> Floats:
    """The (N,) labels of a yes-or-no question, which must have cases and controls."""
    labels = table.truth[:, 0]
    if not (labels == 1).any() or not (labels == 0).any():
        raise RetinakitError(
            f"{table.source} needs graded rows with and without {table.classes[0]} for a threshold."
        )
    return labels


def at_new_temperature(old: Calibration, name: str, change: Calibration) -> float:
    """The `old` threshold on a sigmoid, such that it makes the same decisions after `change`."""
    before = fitting.logits_of(np.array(old.thresholds.get(name, EVEN_ODDS)), multilabel=True)
    return float(change.probabilities(before, multilabel=True))
