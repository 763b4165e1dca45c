"""What a diabetic eye programme records, read from the findings so that the two always agree."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from retinakit.clinical.conditions import CONDITION_IDS, DR_CLASS
from retinakit.clinical.grading import Grade, Status
from retinakit.clinical.probabilities import Probabilities


class DrLevel(StrEnum):
    """Least first."""

    NONE = "none"
    MILD = "mild"
    MODERATE = "moderate"
    SEVERE = "severe"
    """Or proliferative: the model cannot tell the two apart."""


_LEVELS = {"1.0": DrLevel.MODERATE, "1.1": DrLevel.SEVERE, "29.1": DrLevel.SEVERE}
_REFERABLE = (DrLevel.MODERATE, DrLevel.SEVERE)
# Detachment, haze and oil hide the retina; the rest show the same signs, or follow treatment.
_HIDE_OR_MIMIC = {2, 4, 11, 20, 22, 25, 26, 27, 28, 29}
_MILD = CONDITION_IDS.index("0.3")


@dataclass(frozen=True)
class Diabetic:
    """None stands for what cannot be told."""

    level: DrLevel | None = None
    oedema: bool | None = None
    referable_score: float | None = None
    oedema_score: float | None = None

    @property
    def referable(self) -> bool | None:
        return None if self.level is None else self.level in _REFERABLE

    def cells(self) -> dict[str, str | bool | None]:
        return {"dr_level": self.level, "referable_dr": self.referable, "oedema": self.oedema}


def read_diabetic(verdict: Grade, chances: Probabilities, oedema_if_referable: float) -> Diabetic:
    score = float(chances.classes[DR_CLASS])
    scores = score, score * oedema_if_referable
    classes = {finding.class_index for finding in verdict.findings}
    if levels := [_LEVELS[finding.id] for finding in verdict.findings if finding.id in _LEVELS]:
        oedema = oedema_if_referable >= 0.5 if DR_CLASS in classes else None
        return Diabetic(_highest(levels), oedema, *scores)
    if verdict.status is not Status.GRADED or classes & _HIDE_OR_MIMIC:
        return Diabetic(None, None, *scores)
    mild = chances.within[: _MILD + 1].argmax() == _MILD
    return Diabetic(DrLevel.MILD if mild else DrLevel.NONE, False, *scores)


def worst_of(graded: Iterable[Diabetic]) -> Diabetic:
    """For one eye's graded photographs. A clear view does not answer for a doubtful one."""
    views = list(graded)
    levels, flags = [view.level for view in views], [view.oedema for view in views]
    known = [level for level in levels if level]
    level = _highest(known) if known else None
    return Diabetic(
        level if level in _REFERABLE or None not in levels else None,
        any(flags) or (False if flags and None not in flags else None),
    )


def _highest(levels: Iterable[DrLevel]) -> DrLevel:
    return max(levels, key=list(DrLevel).index)
