"""`retinakit cohort`: a dataset table for predicting a disease before it is diagnosed."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path

import pandas as pd

from retinakit.datasets.cohorts.codes import Codes
from retinakit.datasets.cohorts.records import read_events, read_scans
from retinakit.datasets.cohorts.selection import Cohort, Exclusion, read_horizon
from retinakit.datasets.listing import SPLITS, standard_splits
from retinakit.errors import RetinakitError
from retinakit.files import StrPath
from retinakit.runs.output import Output
from retinakit.tables.faults import Faults
from retinakit.tables.locate import locate
from retinakit.tables.reading import read_table
from retinakit.tables.source import SourceLike, as_source
from retinakit.tables.spreadsheet import write_frame

_OUTPUTS = ("cohort.csv", "cohort_fundus.csv", "cohort_oct.csv", "exclusions.csv")
_WRITTEN_COLUMNS = ("label", "split", "event_date")


@dataclass(frozen=True)
class CohortSummary:
    """A cohort, and how many patients each step excluded."""

    table: pd.DataFrame
    """The rows of `cohort.csv`, with paths that lead from the working folder."""
    steps: list[Exclusion]
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join([_flow(self.steps), *self.notes])


def cohort(
    scans: SourceLike,
    events: SourceLike,
    *,
    codes: str | Sequence[str],
    horizon: str,
    out: StrPath | None = None,
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    eye: str = "left",
    fellow_eye: bool = False,
    exclude_codes: str | Sequence[str] = (),
    study_end: str | date | None = None,
    controls_per_case: int | None = None,
    max_age_gap: float = 2.0,
    splits_from: SourceLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> CohortSummary:
    """Label one visit a patient by whether one of `codes` was first recorded within `horizon`.

    The tables are paths or DataFrames, and files are written only if `out` is given.
    docs/cohorts.md gives the tables' columns and the rule of each step.
    """
    scans, inputs = as_source(scans, image=image, images=images), [scans, events, splits_from]
    output = None if out is None else Output(out, _OUTPUTS, overwrite=overwrite, inputs=inputs)
    outcome, excluded = Codes(codes), Codes(exclude_codes)
    span, end = read_horizon(horizon), _study_end(study_end)
    if not outcome:
        raise RetinakitError("Name the outcome's codes, as in --codes I50.")
    if eye not in ("left", "right", "either"):
        raise RetinakitError(f"The eye must be left, right or either, not {eye!r}.")
    if controls_per_case is not None and controls_per_case < 1:
        raise RetinakitError("Matching needs at least one control for each case.")
    typed, values, folder = read_scans(scans)
    if controls_per_case and values["age"].isna().all():
        raise RetinakitError(f"Matching needs an age or birth_date column in {scans}.")
    diagnoses = read_events(as_source(events), values, outcome, excluded, by_eye=fellow_eye)

    chosen = Cohort(values, diagnoses)
    if fellow_eye:
        chosen.keep_fellow_eyes()
    elif eye != "either":
        chosen.keep_eye(eye)
    chosen.keep_one_visit()
    if excluded:
        chosen.drop_other_diseases()
    chosen.label(span, end, by_eye=fellow_eye)
    if controls_per_case:
        chosen.match_ages(controls_per_case, max_age_gap, seed)
    if chosen.scans.empty:
        raise RetinakitError(f"No patient is left.\n{_flow(chosen.steps)}")
    chosen.split(seed, {} if splits_from is None else _given_splits(splits_from))

    table = _dataset_table(typed, chosen.scans, folder)
    if output:
        _write(output, table, chosen.steps)
    return CohortSummary(table, chosen.steps, _notes(chosen.scans, outcome, end))


def _write(output: Output, table: pd.DataFrame, steps: Sequence[Exclusion]) -> None:
    @cache
    def from_out(folder: Path) -> Path:
        with suppress(ValueError):  # on another drive
            return Path(os.path.relpath(folder.resolve(), output.folder.resolve()))
        return folder.absolute()

    paths = map(Path, table["image"])
    table = table.assign(image=[(from_out(x.parent) / x.name).as_posix() for x in paths])
    with output.writing() as folder:
        write_frame(folder / "cohort.csv", table)
        for kind, rows in table.groupby("modality") if "modality" in table else ():
            write_frame(folder / f"cohort_{kind}.csv", rows)
        write_frame(folder / "exclusions.csv", pd.DataFrame(steps))


def _study_end(given: str | date | None) -> pd.Timestamp | None:
    try:
        day = date.fromisoformat(given) if isinstance(given, str) else given
    except ValueError:
        raise RetinakitError(f"The study's end {given!r} is not a date as 2024-01-31.") from None
    return None if day is None else pd.Timestamp(day)


def _given_splits(path: SourceLike) -> dict[str, str]:
    table, faults = read_table(path, required=("patient", "split")), Faults(path)
    splits = standard_splits(table["split"], faults)
    faults.raise_any()
    return dict(zip(table["patient"].str.casefold(), splits, strict=True))


def _dataset_table(typed: pd.DataFrame, chosen: pd.DataFrame, folder: Path) -> pd.DataFrame:
    table = typed.loc[chosen.index].rename(columns={c: f"scan_{c}" for c in _WRITTEN_COLUMNS})
    table["image"] = [str(locate(folder, cell)) for cell in table["image"]]
    for column in table.columns.intersection(["eye", "modality"]):
        table[column] = chosen[column]
    if "birth_date" in table:
        table["age"] = chosen["age"].round(1)
    for column in ("date", "event_date"):
        table[column] = chosen[column].dt.strftime("%Y-%m-%d")
    return table.assign(label=chosen["label"], split=chosen["split"]).reset_index(drop=True)


def _flow(steps: Sequence[Exclusion]) -> str:
    lines = [f"{'Patients':<38}{'excluded':>9}{'left':>9}"]
    lines += [f"{s.step:<38}{s.patients_excluded:>9}{s.patients_left:>9}" for s in steps]
    return "\n".join(lines)


def _notes(scans: pd.DataFrame, outcome: Codes, study_end: pd.Timestamp | None) -> list[str]:
    people, notes = scans.drop_duplicates("patient"), []
    for label, name in ((1, "Cases"), (0, "Controls")):
        these = people[people["label"] == label]
        counts = ", ".join(f"{(these['split'] == split).sum()} {split}" for split in SPLITS)
        age = f"; mean age {these['age'].mean():.1f}" if these["age"].notna().any() else ""
        notes.append(f"{name}: {len(these)} ({counts}){age}.")
    if not people["label"].any():
        notes.append(f"Nobody was diagnosed with {outcome.text} within the horizon.")
    if study_end is None and scans["follow_up_end"].isna().any():
        notes.append(
            "Follow-up was taken to end at a patient's last scan or diagnosis. If the records are "
            "complete to a known date, give --study-end."
        )
    return notes
