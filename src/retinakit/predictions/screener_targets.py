"""The yes-or-no questions that a screener answers: its flags, its classes and its conditions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from retinakit.clinical.conditions import CONDITION_IDS, CONDITIONS, Urgency
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import REFERABLE, Floats, any_label
from retinakit.predictions.grades import DR_LEVEL, MODERATE, SEVERE, grade_of, read_grades
from retinakit.predictions.labels import NO_LABEL, ClassNames, read_answers, read_cases
from retinakit.tables.cells import answer, folded
from retinakit.tables.faults import Faults

URGENT, OEDEMA = "urgent", "oedema"
REFERABLE_DR, SIGHT_THREATENING_DR = "referable_dr", "sight_threatening_dr"
CONDITION_NAMES = ClassNames(CONDITION_IDS)


@dataclass(frozen=True)
class ScreenerTarget:
    """What `--target` names in a screener's results."""

    name: str
    title: str
    conditions: tuple[str, ...]
    """Those that make a photograph a case."""
    score_column: str = ""
    """A flag's. The score of a class is the sum of its conditions' probabilities."""
    least_grade: int | None = None
    """The grade of retinopathy that makes a photograph a case."""

    @classmethod
    def named(cls, text: str) -> Self | None:
        """From a flag, a condition's id or name, or a class's number. None if it is not one."""
        name = folded(text)
        members = [c for c in CONDITIONS if name in (c.id, str(c.class_index), folded(c.name))]
        if not members and (place := CONDITION_NAMES.find(text)) is not None:
            members = [CONDITIONS[place]]
        if not members:
            return None
        ids = tuple(condition.id for condition in members)
        title = " or ".join(condition.name for condition in members)
        return cls(ids[0] if len(ids) == 1 else name, title, ids)

    def truth(self, cells: pd.Series, faults: Faults, positive: tuple[str, ...]) -> Floats:
        """(N, 1) from the user's `positive` words, or from answers, grades or condition ids."""
        if positive:
            return read_cases(cells, faults, positive)
        texts = [text for text in cells.unique() if folded(text) not in NO_LABEL]
        if any(answer(text) is None for text in texts):
            if self.least_grade and None not in map(grade_of, texts):
                return any_label(read_grades(cells, faults)[:, self.least_grade :])
            if self.conditions and names_conditions(cells, faults):
                labels = CONDITION_NAMES.read(cells, faults)
                return any_label(labels[:, np.isin(CONDITION_IDS, self.conditions)])
        return read_answers(cells, faults, self.name)


FLAGS = {
    target.name: target
    for target in (
        ScreenerTarget(
            REFERABLE,
            "Referable disease",
            tuple(c.id for c in CONDITIONS if c.referable),
            "p_referable",
        ),
        ScreenerTarget(
            URGENT,
            "Urgent disease",
            tuple(c.id for c in CONDITIONS if c.urgency.rank >= Urgency.URGENT.rank),
            "p_urgent",
        ),
        ScreenerTarget(
            REFERABLE_DR,
            "Referable retinopathy",
            ("1.0", "1.1", "29.1"),
            "referable_dr_score",
            MODERATE,
        ),
        ScreenerTarget(
            SIGHT_THREATENING_DR,
            "Sight-threatening retinopathy",
            ("1.1", "29.1"),
            "sight_threatening_dr_score",
            SEVERE,
        ),
        ScreenerTarget(OEDEMA, "Macular oedema", (), "oedema_score"),
    )
}


def screener_target(text: str) -> ScreenerTarget | None:
    """The flag, class or condition that `text` names, if it names one."""
    return FLAGS.get(folded(text)) or ScreenerTarget.named(text)


def names_conditions(cells: pd.Series, faults: Faults) -> bool:
    """Whether the cells hold condition ids. Numbers that may as well be grades are refused."""
    texts = {text for text in cells.unique() if folded(text) not in NO_LABEL}
    firsts = (text.split(";")[0].strip() for text in texts - {"0", "1"})
    if all(CONDITION_NAMES.find(text) is None for text in firsts):
        return False
    if all(text.isdigit() and grade_of(text) is not None for text in texts) and texts - {"3", "4"}:
        raise RetinakitError(
            f"{faults.source}: {cells.name} holds only {', '.join(sorted(texts))}, which may be "
            f"grades. If so, add --target {DR_LEVEL}. Give condition ids in full, as 0.0 or 1.1."
        )
    return True
