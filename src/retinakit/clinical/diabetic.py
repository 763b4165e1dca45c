"""What a diabetic eye programme records, read from the findings so that the two always agree."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from retinakit.clinical.conditions import CONDITION_IDS, DR_CLASS
from retinakit.clinical.findings import Thresholds
from retinakit.clinical.grading import Grade, Status
from retinakit.clinical.probabilities import Probabilities


class DrLevel(StrEnum):
    """A grade of diabetic retinopathy, mildest first."""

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
    """The diabetic grading of a photograph or an eye. None stands for what cannot be told."""

    level: DrLevel | None = None
    oedema: bool | None = None
    referable_score: float | None = None
    oedema_score: float | None = None
    sight_threatening: bool | None = None
    """Severe or proliferative retinopathy, or macular oedema."""
    sight_threatening_score: float | None = None

    @property
    def referable(self) -> bool | None:
        """Whether the retinopathy is moderate or worse."""
        return None if self.level is None else self.level in _REFERABLE

    def cells(self) -> dict[str, str | bool | None]:
        """The answers, by their columns' names."""
        return {
            "dr_level": self.level,
            "referable_dr": self.referable,
            "oedema": self.oedema,
            "sight_threatening_dr": self.sight_threatening,
        }


def read_diabetic(verdict: Grade, chances: Probabilities, thresholds: Thresholds) -> Diabetic:
    """The diabetic grading that goes with a photograph's verdict."""
    classes = {finding.class_index for finding in verdict.findings}
    level: DrLevel | None = None
    oedema = threat = None
    if levels := [_LEVELS[finding.id] for finding in verdict.findings if finding.id in _LEVELS]:
        level = _highest(levels)
        if DR_CLASS in classes:
            oedema = chances.oedema >= thresholds.get("oedema", chances.referable_dr / 2)
        likely = chances.sight_threatening_dr >= thresholds.get("sight_threatening_dr", 0.5)
        threat = level is DrLevel.SEVERE or bool(oedema) or likely
    elif verdict.status is Status.GRADED and not classes & _HIDE_OR_MIMIC:
        mild = chances.within[: _MILD + 1].argmax() == _MILD
        level, oedema, threat = DrLevel.MILD if mild else DrLevel.NONE, False, False
    scores = chances.referable_dr, chances.oedema
    return Diabetic(level, oedema, *scores, threat, chances.sight_threatening_dr)


def worst_of(graded: Iterable[Diabetic]) -> Diabetic:
    """An eye's grading from its photographs. A clear one does not answer for a doubtful one."""
    views = list(graded)
    levels = [view.level for view in views]
    known = [level for level in levels if level]
    level = _highest(known) if known else None
    return Diabetic(
        level if level in _REFERABLE or None not in levels else None,
        _any_of([view.oedema for view in views]),
        sight_threatening=_any_of([view.sight_threatening for view in views]),
    )


def _any_of(flags: Sequence[bool | None]) -> bool | None:
    return any(flags) or (False if flags and None not in flags else None)


def _highest(levels: Iterable[DrLevel]) -> DrLevel:
    return max(levels, key=list(DrLevel).index)
