"""A predictions table as text, joined to its true labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retinakit.clinical.grading import Status
from retinakit.datasets.groups import linked_groups
from retinakit.datasets.listing import SPLIT_SPELLINGS, read_listing
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import TRUTH_FILE, Flags, Floats, ids_of
from retinakit.predictions.matching import check_keys, match_rows, row_keys
from retinakit.tables.cells import by_value, number
from retinakit.tables.faults import Faults
from retinakit.tables.reading import read_table

SCORE_PREFIX = "p_"
LABEL_PREFIX = "label_"
EVERY_SPLIT = "all"
OWN_SPLIT = " split"
"""The split that the predictions table itself gives, which is the model's own."""
_KNOWN_COLUMNS = (
    *("prediction", "conformal_set", "run", "slice", "status", "referable", "findings"),
    *("site", "date", "visit", "age", "sex"),
)
_UNGRADED = set(Status) - {Status.GRADED}
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Sheet:
    """`table` and `labels` have the same rows in the same order, each with its own row numbers."""

    table: pd.DataFrame
    faults: Faults
    labels: pd.DataFrame
    label_faults: Faults
    notes: tuple[str, ...] = ()

    @property
    def graded(self) -> Flags:
        if "status" not in self.table:
            return np.ones(len(self.table), bool)
        return ~by_value(self.table["status"], str.casefold).isin(_UNGRADED).to_numpy()

    def column(self, name: str) -> tuple[pd.Series, Faults]:
        """From the truth if it is there, else from the predictions."""
        for table, faults in ((self.labels, self.label_faults), (self.table, self.faults)):
            if name in table:
                return table[name], faults
        raise RetinakitError(f"{self.label_faults.source} has no column named {name!r}.")

    def probabilities(self, columns: Sequence[str]) -> Floats:
        """(N, K). Only an ungraded row may lack them, and then has NaN."""
        values = np.column_stack([_numbers(self.table[name]) for name in columns])
        bad = ~((values >= 0) & (values <= 1 + _ROUNDING))
        bad &= self.graded[:, None] | ~np.isnan(values)
        for position in np.flatnonzero(bad.any(axis=1)).tolist():
            name = columns[bad[position].argmax()]
            text = self.table[name].iloc[position]
            fault = f"{name} {text!r} is not a probability from 0 to 1"
            self.faults.add(self.table.index[position], fault if text else f"{name} is empty")
        return values.clip(0, 1)

    def shared_fields(self) -> dict[str, Any]:
        """The fields of `Predictions` that do not depend on the question asked."""
        self.faults.raise_any()
        self.label_faults.raise_any()
        rows = self.table.drop(columns=prefixed(self.table, SCORE_PREFIX))
        if "split" in rows:
            rows[OWN_SPLIT] = rows["split"]
        if self.labels is not self.table:
            for name in self.labels.columns.drop(["image", "run"], errors="ignore"):
                given = self.labels[name].set_axis(rows.index)
                rows[name] = given.where(given != "", rows[name]) if name in rows else given
        links = [ids_of(rows, "patient", "site"), ids_of(rows, "group"), row_keys(rows)]
        return {
            "source": self.faults.source,
            "rows": rows,
            "clusters": linked_groups(len(rows), links),
            "graded": self.graded,
            "notes": self.notes,
            "truth_source": None if self.labels is self.table else self.label_faults.source,
        }


def prefixed(table: pd.DataFrame, prefix: str) -> list[str]:
    return [name for name in table.columns if name.casefold().replace(" ", "_").startswith(prefix)]


def plain_split(text: str) -> str:
    """As train, val or test; or another name, such as "external", in lower case."""
    return SPLIT_SPELLINGS.get(text.casefold(), text.casefold())


def read_sheet(
    path: Path, truth: Path | None, *, columns: Sequence[str], split: str | None
) -> Sheet:
    """`columns` are found in any letter case. Rows are sorted, so their order changes no figure."""
    table, faults = read_table(path, optional=(*_KNOWN_COLUMNS, *columns)), Faults(path)
    if table.empty:
        raise RetinakitError(f"{path} has no rows.")
    check_keys(table, faults, "slice", "run")
    faults.raise_any()
    table = table.iloc[row_keys(table, "slice").argsort(kind="stable").to_numpy()]
    table = _with_visits(table, path.with_name("patients.csv"))
    if truth is None:
        sheet = Sheet(table, faults, table, faults)
    else:
        sheet = _joined(table, faults, truth, columns)
    return sheet if split is None or plain_split(split) == EVERY_SPLIT else _one_split(sheet, split)


def _joined(table: pd.DataFrame, faults: Faults, truth: Path, columns: Sequence[str]) -> Sheet:
    if truth.is_dir():
        listing, _ = read_listing(truth)
        labels = listing.table
        labels = labels.assign(**{TRUTH_FILE: [str(path.absolute()) for path in listing.paths]})
    else:
        labels = read_table(truth, optional=(*_KNOWN_COLUMNS, *columns))
        labels = labels.assign(**{TRUTH_FILE: labels["image"]})
    label_faults = Faults(truth)
    check_keys(labels, label_faults, "slice")
    label_faults.raise_any()
    positions = match_rows(table, faults.source, labels, truth)
    found = positions >= 0
    if not found.any():
        raise RetinakitError(
            f"No image of {faults.source}, such as {table['image'].iloc[0]!r}, is in {truth}."
        )
    notes = []
    if len(absent := table["image"][~found].unique()):
        notes.append(f"Left out {len(absent)} image(s) that {truth.name} lacks, as {absent[0]}.")
    if len(unseen := labels["image"].drop(labels.index[positions[found]])):
        notes.append(
            f"{len(unseen)} image(s) of {truth.name} have no prediction, as {unseen.iloc[0]}."
        )
    return Sheet(table[found], faults, labels.iloc[positions[found]], label_faults, tuple(notes))


def _one_split(sheet: Sheet, split: str) -> Sheet:
    cells, faults = sheet.column("split")
    chosen = (by_value(cells, plain_split) == plain_split(split)).to_numpy()
    if not chosen.any():
        raise RetinakitError(f"{faults.source} has no predicted row whose split is {split!r}.")
    table = sheet.table[chosen]
    labels = table if sheet.labels is sheet.table else sheet.labels[chosen]
    return Sheet(table, sheet.faults, labels, sheet.label_faults, sheet.notes)


def _with_visits(table: pd.DataFrame, visits: Path) -> pd.DataFrame:
    """results.csv does not say whose ids come from different sites or days; patients.csv does."""
    if "p_referable" not in table or "visit" in table or not visits.is_file():
        return table
    listed = read_table(visits, required=("patient",))
    if not {"images", "site", "visit"} <= set(listed.columns):
        return table
    listed = listed.assign(image=listed["images"].str.split(";")).explode("image")
    by_image = listed.drop_duplicates("image").set_index("image")
    return table.assign(
        **{name: table["image"].map(by_image[name]).fillna("") for name in ("site", "visit")}
    )


def _numbers(cells: pd.Series) -> Floats:
    try:
        return cells.to_numpy(object).astype(float)  # thirty times faster, where it is enough
    except ValueError:
        return cells.map(number).to_numpy(float, na_value=np.nan)
