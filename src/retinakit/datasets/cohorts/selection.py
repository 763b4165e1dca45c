"""Choose who was free of a disease when scanned, and label who got it within a horizon."""

import bisect
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from retinakit.datasets.cohorts.records import BOTH
from retinakit.datasets.listing import SPLITS
from retinakit.errors import RetinakitError

_SHARES = (0.55, 0.15, 0.30)
_UNITS = {"d": "days", "w": "weeks", "m": "months", "y": "years"}


@dataclass(frozen=True)
class Exclusion:
    """One row of exclusions.csv."""

    step: str
    patients_excluded: int
    scans_excluded: int
    patients_left: int
    scans_left: int


def read_horizon(text: str) -> pd.DateOffset:
    """Read a span such as `3y`, `18m` or `90d`."""
    found = re.fullmatch(r"([1-9]\d{0,3}) ?(d(ays?)?|w(eeks?)?|m(onths?)?|y(ears?)?)", text.lower())
    if not found or (found[2][0] == "y" and int(found[1]) > 100):
        raise RetinakitError(f"The horizon {text!r} is not a span such as 3y, 18m or 90d.")
    return pd.DateOffset(**{_UNITS[found[2][0]]: int(found[1])})  # type: ignore[arg-type]


class Cohort:
    """The scans that are left, and a count of those that each step took out."""

    def __init__(self, scans: pd.DataFrame, events: pd.DataFrame) -> None:
        self.scans, self._events = scans, events
        self.steps = [Exclusion("All scans", 0, 0, scans["patient"].nunique(), len(scans))]
        # Taken before any exclusion: a visit that is not used still shows that they were seen.
        self._last_seen = pd.concat([scans, events]).groupby("patient")["date"].max()
        self._stated_end = scans.groupby("patient")["follow_up_end"].max()

    def keep_eye(self, eye: str) -> None:
        """Keep the scans of this eye, and those with no eye recorded."""
        self._exclude(f"Not the {eye} eye", ~self.scans["eye"].isin([eye, ""]))

    def keep_fellow_eyes(self) -> None:
        """Keep the scans of one eye that were taken once the other had the disease."""
        self._exclude("Eye not recorded", self.scans["eye"] == "")
        other = self.scans["eye"].map({"left": "right", "right": "left"})
        diagnosed = self._first_date("outcome", other) <= self.scans["date"]
        self._exclude("Other eye not diagnosed by the scan", ~diagnosed)

    def keep_one_visit(self) -> None:
        """Keep each patient's first visit, preferring one with both fundus and OCT."""
        visit = ["patient", "date", "eye"]
        kinds = self.scans.groupby(visit)["modality"].transform("nunique")
        ranked = self.scans.assign(lacking=-kinds, sideless=self.scans["eye"] == "")
        ranked = ranked.sort_values(["lacking", "date", "sideless", "eye"], kind="stable")
        first = ranked.groupby("patient")[visit[1:]].transform("first")
        chosen = ranked[(ranked[visit[1:]] == first).all(axis=1)]
        kept = chosen.drop_duplicates(["patient", "modality"]).index
        self._exclude("Other visits, eyes and repeats", ~self.scans.index.to_series().isin(kept))

    def drop_other_diseases(self) -> None:
        """Exclude patients who had an excluding diagnosis by the scan."""
        self._exclude("Excluded diagnosis", self._first_date("excluding") <= self.scans["date"])

    def label(
        self, horizon: pd.DateOffset, study_end: pd.Timestamp | None, *, by_eye: bool
    ) -> None:
        """Label by a first diagnosis within the horizon, and exclude those who cannot be judged."""
        onset = self._first_date("outcome", self.scans["eye"] if by_eye else None)
        deadline = self.scans["date"] + horizon
        followed = self._by_patient(self._stated_end)
        if study_end is None:
            followed = followed.fillna(self._by_patient(self._last_seen))
        else:
            followed = followed.where(followed < study_end, study_end)
        self.scans = self.scans.assign(label=(onset <= deadline).astype(int), event_date=onset)
        self._exclude("Diagnosed on or before the scan", onset <= self.scans["date"])
        short = (self.scans["label"] == 0) & (followed < deadline)
        self._exclude("Followed for less than the horizon", short)

    def match_ages(self, controls_per_case: int, max_gap: float, seed: int) -> None:
        """Give each case the nearest unused control by age, in rounds, and exclude the rest."""
        self._exclude("Age not recorded", self.scans["age"].isna())
        people = self._in_drawn_order(f"match {seed}")
        cases, controls = (people[people["label"] == label] for label in (1, 0))
        pool = sorted(zip(controls["age"], range(len(controls)), strict=True))
        control_ids, matched = controls["patient"].tolist(), set()
        for _ in range(controls_per_case):
            for patient, age in zip(cases["patient"].tolist(), cases["age"], strict=True):
                place = bisect.bisect_left(pool, (age, 0))
                beside = [each for each in (place - 1, place) if 0 <= each < len(pool)]
                gap, place = min(((abs(pool[i][0] - age), i) for i in beside), default=(np.inf, 0))
                if gap <= max_gap:
                    matched |= {patient, control_ids[pool.pop(place)[1]]}
        unmatched = ~self.scans["patient"].astype(object).isin(matched)
        self._exclude("Case with no control of its age", unmatched & (self.scans["label"] == 1))
        self._exclude("Control not needed for matching", unmatched)

    def split(self, seed: int, given: Mapping[str, str]) -> None:
        """Split patients 55:15:30, among cases and among controls. `given` splits are kept."""
        people = self._in_drawn_order(f"split {seed}")
        fresh = people[~people["patient"].astype(object).isin(list(given))]
        by_label = fresh.groupby("label")
        position = (by_label.cumcount() + 0.5) / by_label["label"].transform("size")
        drawn = np.array(SPLITS)[np.searchsorted(np.cumsum(_SHARES), position)]
        splits = {**given, **dict(zip(fresh["patient"].tolist(), drawn.tolist(), strict=True))}
        self.scans = self.scans.assign(split=self.scans["patient"].map(splits))

    def _in_drawn_order(self, salt: str) -> pd.DataFrame:
        """One row a patient, shuffled by their id, so that the order of rows changes nothing."""
        people = self.scans.drop_duplicates("patient")
        ids = people["patient"].tolist()
        draws = [hashlib.sha256(f"{salt} {id_}".encode()).hexdigest() for id_ in ids]
        return people.iloc[np.argsort(draws)]

    def _first_date(self, kind: str, eyes: pd.Series | None = None) -> pd.Series:
        """For each scan, its patient's first diagnosis of this kind, in `eyes` if given."""
        events = self._events[self._events[kind]]

        def first(among: pd.DataFrame) -> pd.Series:
            return self._by_patient(among.groupby("patient")["date"].min())

        if eyes is None:
            return first(events)
        left, right = (first(events[events["eye"].isin([eye, BOTH])]) for eye in ("left", "right"))
        return left.where(eyes == "left", right)

    def _by_patient(self, dates: pd.Series) -> pd.Series:
        return dates.reindex(self.scans["patient"]).set_axis(self.scans.index)

    def _exclude(self, step: str, unwanted: pd.Series) -> None:
        self.scans = self.scans[~unwanted[self.scans.index]]
        before, patients, scans = self.steps[-1], self.scans["patient"].nunique(), len(self.scans)
        lost = before.patients_left - patients, before.scans_left - scans
        self.steps.append(Exclusion(step, *lost, patients, scans))
