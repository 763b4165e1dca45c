"""A predictions table as text, joined to its true labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from retinakit.clinical.grading import Status
from retinakit.datasets.groups import fellow_eye_keys, linked_groups
from retinakit.datasets.listing import (
    GROUPING_COLUMNS,
    SPLIT_SPELLINGS,
    read_listing,
    refuse_rounded,
)
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import TRUTH_FILE, Flags, Floats, ids_of
from retinakit.predictions.grades import DR_LEVEL
from retinakit.predictions.matching import check_keys, match_rows, row_keys
from retinakit.tables.cells import by_value, number
from retinakit.tables.faults import Faults
from retinakit.tables.images import read_image_table
from retinakit.tables.reading import STANDARD_COLUMNS, read_table, require_columns
from retinakit.tables.source import Source, SourceLike, as_source

SCORE_PREFIX = "p_"
LABEL_PREFIX = "label_"
EVERY_SPLIT = "all"
OWN_SPLIT = " split"
"""The split that the predictions table itself gives, which is the model's own."""
_KNOWN_COLUMNS = (
    *(
        "prediction",
        "conformal_set",
        "run",
        "slice",
        "model",
        "site",
        "date",
        "visit",
        "age",
        "sex",
    ),
    *("status", "referable", "findings", "urgency"),
    *("dr_level", "referable_dr", "sight_threatening_dr", "oedema"),
)
_UNGRADED = set(Status) - {Status.GRADED}
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Scoring:
    """What to score against which labels: `--label`, `--target`, `--positive` and `--reader`."""

    label: str | None = None
    target: str | None = None
    positive: tuple[str, ...] = ()
    """With a target, the labels that are cases. Otherwise the classes that call for referral."""
    readers: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, label: str | None, target: object, positive: Sequence[str], readers: Sequence[str] = ()
    ) -> Self:
        """From a caller's arguments, in any letter case. The target may be a number, as 10.0."""
        name = None if target is None else column_name(str(target).strip())
        if name == DR_LEVEL and positive:
            raise RetinakitError(
                f"--target {DR_LEVEL} takes grades from 0 to 4, and no --positive."
            )
        return cls(label and column_name(label), name, (*positive,), (*map(column_name, readers),))

    @property
    def columns(self) -> list[str]:
        """Those that must be in the truth or in the predictions."""
        return [*self.readers, *([self.label] if self.label else [])]


@dataclass(frozen=True)
class Sheet:
    """A predictions `table` and its true `labels` as text, in one order, with their row numbers."""

    table: pd.DataFrame
    faults: Faults
    labels: pd.DataFrame
    label_faults: Faults
    notes: tuple[str, ...] = ()
    truth_folder: Path | None = None

    @property
    def graded(self) -> Flags:
        """The rows that the model gave an answer for."""
        if "status" not in self.table:
            return np.ones(len(self.table), bool)
        return ~by_value(self.table["status"], str.casefold).isin(_UNGRADED).to_numpy()

    def column(self, name: str) -> tuple[pd.Series, Faults]:
        """A column and its table's faults, from the truth if it is there, else the predictions."""
        for table, faults in ((self.labels, self.label_faults), (self.table, self.faults)):
            if name in table:
                return table[name], faults
        return _required(self.labels, self.label_faults, name), self.label_faults

    def own(self, name: str) -> pd.Series:
        """A column of the predictions table itself."""
        return _required(self.table, self.faults, name)

    def in_truth(self, name: str) -> bool:
        """Whether a separate truth table has this column."""
        return self.labels is not self.table and name in self.labels

    def label_name(self, given: str | None, target: str | None) -> str:
        """The column of true labels: the one `given`, or `label`, or one named after the target."""
        if given or not target or "label" in self.labels:
            return given or "label"
        named = {name.casefold(): name for name in self.labels.columns if self.in_truth(name)}
        named |= {x.casefold(): x for x in prefixed(self.labels, LABEL_PREFIX)}
        return named.get(LABEL_PREFIX + target.casefold(), named.get(target.casefold(), "label"))

    def at(self, rows: pd.Index) -> Self:
        """The rows that have these numbers in the predictions table."""
        places = self.table.index.get_indexer(rows)
        table = self.table.iloc[places]
        labels = table if self.labels is self.table else self.labels.iloc[places]
        return replace(self, table=table, labels=labels)

    def raise_faults(self) -> None:
        """Raise the faults found so far in either table."""
        self.faults.raise_any()
        self.label_faults.raise_any()

    def probabilities(self, columns: Sequence[str]) -> Floats:
        """Read `columns` as (N, K) numbers. Only an ungraded row may lack them, and has NaN."""
        values = np.column_stack([_numbers(self.own(name)) for name in columns])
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
        self.raise_faults()
        rows = self.table.drop(columns=prefixed(self.table, SCORE_PREFIX))
        if "split" in rows:
            rows[OWN_SPLIT] = rows["split"]
        if self.labels is not self.table:
            for name in self.labels.columns.drop(["image", "run", "fitted"], errors="ignore"):
                given = self.labels[name].set_axis(rows.index)
                rows[name] = given.where(given != "", rows[name]) if name in rows else given
        patients, images = ids_of(rows, "patient", "site"), row_keys(rows)
        unnamed = images[patients == ""].unique().tolist()
        fellows = dict(zip(unnamed, fellow_eye_keys(list(map(PurePath, unnamed))), strict=True))
        links: list[ArrayLike] = [
            patients,
            ids_of(rows, "group"),
            images,
            [fellows.get(x, "") for x in images.tolist()],
        ]
        return {
            "source": self.faults.source,
            "rows": rows,
            "clusters": linked_groups(len(rows), links),
            "graded": self.graded,
            "notes": self.notes,
            "truth_folder": self.truth_folder,
        }


def _required(table: pd.DataFrame, faults: Faults, name: str) -> pd.Series:
    require_columns(faults.source, [x for x in table.columns if x != TRUTH_FILE], [name])
    return table[name]


def prefixed(table: pd.DataFrame, prefix: str) -> list[str]:
    """The columns that start with `prefix`, in any letter case."""
    return [name for name in table.columns if name.casefold().replace(" ", "_").startswith(prefix)]


def column_name(typed: str) -> str:
    """A column's name as it is spelt once read: those with a meaning here are in lower case."""
    return typed.casefold() if typed.casefold() in (*STANDARD_COLUMNS, *_KNOWN_COLUMNS) else typed


def plain_split(text: str) -> str:
    """A split's name as train, val or test; any other, such as "external", in lower case."""
    return SPLIT_SPELLINGS.get(text.casefold(), text.casefold())


def read_sheet(
    predictions: SourceLike,
    truth: SourceLike | None,
    *,
    columns: Sequence[str] = (),
    split: str | None = None,
) -> Sheet:
    """Read a predictions table, and join it to the `truth` if that is apart.

    `columns` must be in one of the two. Rows are sorted, so their order changes no figure.
    """
    source, wanted = as_source(predictions), (*_KNOWN_COLUMNS, *columns)
    table, faults = read_table(source, optional=wanted), Faults(source)
    if table.empty:
        raise RetinakitError(f"{source} has no rows.")
    _check_ids(table, faults, "slice", "run")
    table = table.iloc[row_keys(table, "slice").argsort(kind="stable").to_numpy()]
    if source.frame is None:
        table = _with_visits(table, source.path.with_name("patients.csv"))
    if truth is None:
        sheet = Sheet(table, faults, table, faults)
    else:
        sheet = _joined(table, faults, as_source(truth), wanted)
    for name in columns:
        sheet.column(name)
    return sheet if split is None or plain_split(split) == EVERY_SPLIT else _one_split(sheet, split)


def _check_ids(table: pd.DataFrame, faults: Faults, *key: str) -> None:
    check_keys(table, faults, *key)
    for name in table.columns.intersection(list(GROUPING_COLUMNS)):
        refuse_rounded(table[name], faults)
    faults.raise_any()


def _joined(table: pd.DataFrame, faults: Faults, source: Source, wanted: Sequence[str]) -> Sheet:
    truth, label_faults = source.path, Faults(source)
    if truth.is_dir():
        listing, _ = read_listing(source, files_required=False)
        labels, folder = listing.table, listing.folder
    else:
        labels, folder = read_image_table(source, optional=wanted)
    labels = labels.assign(**{TRUTH_FILE: labels["image"]})
    _check_ids(labels, label_faults, "slice")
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
    labels = labels.iloc[positions[found]]
    return Sheet(table[found], faults, labels, label_faults, tuple(notes), folder.absolute())


def _one_split(sheet: Sheet, split: str) -> Sheet:
    cells, faults = sheet.column("split")
    chosen = (by_value(cells, plain_split) == plain_split(split)).to_numpy()
    if not chosen.any():
        raise RetinakitError(f"{faults.source} has no predicted row whose split is {split!r}.")
    return sheet.at(sheet.table.index[chosen])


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
