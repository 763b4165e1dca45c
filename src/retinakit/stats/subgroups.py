"""Figures within groups of rows, and how much of a result age alone explains."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from retinakit.clinical.missing import UNKNOWN
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import Floats, Predictions
from retinakit.stats.estimate import Estimate
from retinakit.stats.intervals import has_delong
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.summary import Summary, summarise
from retinakit.tables.cells import by_value, number

MAX_GROUPS = 50
NOT_STATED = "(not stated)"
_FEW_VALUES = 12
_BANDED = ("age", "quality")
_GAP_SHARES = (1, 2 / 3, 1 / 3, 0)
_FEWEST_CONTROLS = 10


def groups_of(table: Predictions, column: str) -> dict[str, Predictions]:
    """Divide the rows by a column: ages by decade, other measurements by quartile, else value."""
    cells = table.rows[column]
    cells = cells.mask(by_value(cells, str.casefold).isin(UNKNOWN), "")
    values = by_value(cells, number).astype(float)
    numeric = values.notna().sum() == (cells != "").sum()
    measured = column.casefold() in _BANDED or (values % 1 > 0).any()
    if numeric and column.casefold() == "age":
        decades = values // 10 * 10
        names = decades.map(lambda start: f"{start:.0f} to {start + 9:.0f}").where(cells != "", "")
    elif numeric and values.nunique() > (_FEW_VALUES if measured else MAX_GROUPS):
        bands = values.groupby(pd.qcut(values, 4, labels=False, duplicates="drop").to_numpy())
        ends = [bands.transform(end).map("{:g}".format) for end in ("min", "max")]
        names = (ends[0] + " to " + ends[1]).where(cells != "", "")
    else:
        names = cells.groupby(by_value(cells, str.casefold).array).transform("first")
    if names.nunique() > MAX_GROUPS:
        raise RetinakitError(
            f"--by {column} gives {names.nunique()} groups; the limit is {MAX_GROUPS}."
        )
    order = pd.DataFrame({"blank": names == "", "value": values, "name": names})
    ordered = order.sort_values(["blank", "value", "name"])["name"].unique()
    return {name or NOT_STATED: table.take((names == name).to_numpy()) for name in ordered}


def breakdown(table: Predictions, column: str, bootstrap: Bootstrap) -> dict[str, Summary]:
    """The figures of each group of `column`."""
    return {name: summarise(rows, bootstrap) for name, rows in groups_of(table, column).items()}


@dataclass(frozen=True)
class AgeGap:
    """The AUROC of the model, and of age alone, against one set of controls."""

    cases: int
    controls: int
    case_age: float
    control_age: float
    model_auroc: Estimate
    age_auroc: Estimate


def age_gaps(table: Predictions, bootstrap: Bootstrap) -> list[AgeGap]:
    """RETFound's test for confounding: the same cases, against controls ever closer in mean age.

    The first entry has every row with an age. A logistic regression on age alone ranks rows as age
    does, so the baseline needs no fitting.
    """
    ages = by_value(table.rows["age"], number).to_numpy(float, na_value=np.nan)
    cases, controls = (
        np.flatnonzero((table.truth[:, 0] == side) & np.isfinite(ages)) for side in (1, 0)
    )
    if not len(cases) or not len(controls):
        return []
    risk = ages * (1 if ages[cases].mean() >= ages[controls].mean() else -1)
    controls = controls[np.argsort(-risk[controls], kind="stable")]
    gaps = risk[cases].mean() - np.cumsum(risk[controls]) / np.arange(1, len(controls) + 1)
    kept = {int((gaps <= share * gaps[-1] + 1e-9).sum()) for share in _GAP_SHARES}
    steps = []
    for count in sorted(kept, reverse=True):
        if count >= min(_FEWEST_CONTROLS, len(controls)):
            rows = np.sort(np.concatenate([cases, controls[:count]]))
            chosen = table.take(rows)
            means = float(ages[cases].mean()), float(ages[controls[:count]].mean())
            aurocs = _auroc(chosen, bootstrap), _auroc(_scored_by(chosen, risk[rows]), bootstrap)
            steps.append(AgeGap(len(cases), count, *means, *aurocs))
    return steps


def _scored_by(table: Predictions, risk: Floats) -> Predictions:
    scores = ((risk - risk.min()) / (np.ptp(risk) or 1))[None, :, None]
    return replace(table, scores=scores, called=scores > 1, runs=("",), scored=True, sets=None)


def _auroc(table: Predictions, bootstrap: Bootstrap) -> Estimate:
    return summarise(table, Bootstrap(draws=0) if has_delong(table, 0) else bootstrap).overall[
        "auroc"
    ]
