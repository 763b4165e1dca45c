"""Grades of diabetic retinopathy on the international scale (ICDR), from 0 to 4."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from retinakit.predictions.arrays import Floats, Predictions
from retinakit.predictions.labels import NO_LABEL
from retinakit.tables.cells import by_value, folded, number
from retinakit.tables.faults import Faults

DR_LEVEL = "dr_level"
GRADES = ("0", "1", "2", "3", "4")
MODERATE, SEVERE = 2, 3

_FIRST_WORDS = ("no|none|normal|healthy", "mild", "moderate", "severe", "proliferat[a-z]+|pdr")
_FURTHER_WORDS = "([ _-]+(apparent|dr|npdr|non[ -]?proliferative|diabetic|retinopathy))*"


def grade_of(text: str) -> int | None:
    """The grade that a number or words such as "Mild NPDR" name, if they name one."""
    if (value := number(text)) is not None:
        return int(value) if value in range(len(GRADES)) else None
    fits = (re.fullmatch(f"({words}){_FURTHER_WORDS}", folded(text)) for words in _FIRST_WORDS)
    return next((grade for grade, fit in enumerate(fits) if fit), None)


def read_grades(cells: pd.Series, faults: Faults) -> Floats:
    """(N, 5) with a 1 under each row's grade; NaN where it is unknown."""
    grades = by_value(cells, grade_of).to_numpy(float, na_value=np.nan)
    for row, text in cells[np.isnan(grades) & ~by_value(cells, folded).isin(NO_LABEL)].items():
        faults.add(row, f"{cells.name} {text!r} is not a grade from 0 to 4, or empty for unknown")
    return np.where(np.isnan(grades)[:, None], np.nan, grades[:, None] == np.arange(len(GRADES)))


def without_proliferative(table: Predictions) -> Predictions:
    """Five grades as the screener's four, since it does not tell severe from proliferative."""
    merge = np.eye(SEVERE + 1)[np.arange(len(GRADES)).clip(max=SEVERE)]
    return replace(
        table,
        classes=GRADES[: SEVERE + 1],
        truth=table.truth @ merge,
        scores=(table.scores @ merge).clip(max=1),
        called=table.called @ merge > 0,
        sets=None,
        readers={name: labels @ merge for name, labels in table.readers.items()},
    ).noting("Grades 3 and 4 both count as 3, since the screener does not tell them apart.")
