"""Translate a source's own labels into what they do and do not say about the 39 conditions."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.conditions import (
    CLASS_COUNT,
    CLASS_OF_CONDITION,
    CONDITIONS,
    HEALTHY_CLASS,
)
from retinakit.errors import RetinakitError
from retinakit.tables.cells import folded
from retinakit.tables.faults import Faults
from retinakit.tables.reading import read_table

_EVERY_ROW = "*"
_COLUMNS = ("source", "column", "value", "present", "absent", "unknown", "referable")
_CLASS_OF = np.array(CLASS_OF_CONDITION)
_HEALTHY = _CLASS_OF == HEALTHY_CLASS


@dataclass(frozen=True)
class Evidence:
    """What one photograph's labels say."""

    classes: NDArray[np.float32]
    """(30,) 1 present, 0 absent, NaN unknown. Class 0 is 1 when the eye is not referable."""
    named: NDArray[np.bool_]
    """(39,) the conditions that the labels point to; at least one of them is present."""
    unknown: NDArray[np.bool_]
    """(39,) the conditions that the labels neither point to nor rule out."""

    @property
    def conditions(self) -> NDArray[np.float64]:
        """(39,) 1, 0 or NaN. Where the labels name several, they may mean any one of them."""
        certain = (self.named.sum() == 1) | (
            (self.classes[_CLASS_OF] == 1) & (np.bincount(_CLASS_OF, self.named)[_CLASS_OF] == 1)
        )
        return np.where(self.unknown | (self.named & ~certain), np.nan, self.named)

    @property
    def referable(self) -> bool | None:
        healthy = self.classes[HEALTHY_CLASS]
        return None if np.isnan(healthy) else not healthy


@dataclass(frozen=True)
class _Rule:
    present: NDArray[np.bool_]
    absent: NDArray[np.bool_]
    unknown: NDArray[np.bool_]
    referable: str


class LabelMapping:
    """One source's rows of a mapping table; docs/model.md describes the columns."""

    def __init__(self, path: Path, source: str) -> None:
        table, faults = read_table(path, required=_COLUMNS), Faults(path)
        self._rules: dict[str, dict[str, _Rule]] = {}  # by column, then by folded value
        for number, row in table[table["source"].map(folded) == folded(source)].iterrows():
            rules, value = self._rules.setdefault(row["column"], {}), folded(row["value"])
            if value in rules:
                faults.add(number, f"{row['column']} {row['value']!r} is mapped twice")
            if (referable := folded(row["referable"])) not in ("yes", "no", "unknown", ""):
                faults.add(number, "referable must be yes, no, unknown or empty")
            present, absent, unknown = (_conditions(row[x], number, faults) for x in _COLUMNS[3:6])
            rules[value] = _Rule(present, absent, unknown, referable)
        faults.raise_any()
        if "" not in self._rules.get(_EVERY_ROW, {}):
            raise RetinakitError(f"{path} has no {_EVERY_ROW} row for the source {source!r}.")
        self.columns = sorted(set(self._rules) - {_EVERY_ROW})
        self._known: dict[tuple[str, ...], Evidence] = {}

    def evidence(self, labels: Mapping[str, str]) -> Evidence:
        cells = tuple(labels[column] for column in self.columns)
        if cells not in self._known:
            rules = [rule for name in self.columns for rule in self._rules_of(name, labels[name])]
            self._known[cells] = _combined([self._rules[_EVERY_ROW][""], *rules])
        return self._known[cells]

    def _rules_of(self, column: str, cell: str) -> Iterator[_Rule]:
        rules = self._rules[column]
        # Among grades, a 1 that the mapping forgot is disease, and must not pass in silence.
        silent = ("", "0", "1") if set(rules) <= {"0", "1"} else ("", "0")
        for value in [cell] if folded(cell) in rules else re.split("[,，]", cell):  # noqa: RUF001
            if rule := rules.get(folded(value)):
                yield rule
            elif folded(value) not in silent:
                raise RetinakitError(f"{column} {value.strip()!r} is not in the label mapping")


def _conditions(text: str, row: Hashable, faults: Faults) -> NDArray[np.bool_]:
    """A class's number stands for all its conditions."""
    chosen = np.zeros(len(CONDITIONS), dtype=bool)
    for name in folded(text).replace("|", " ").split():
        matches = [name in ("all", c.id, str(c.class_index)) for c in CONDITIONS]
        if not any(matches):
            faults.add(row, f"{name!r} is not one of the 39 conditions")
        chosen |= matches
    return chosen


def _combined(rules: list[_Rule]) -> Evidence:
    verdicts = {rule.referable for rule in rules}
    verdict = next((v for v in ("yes", "unknown", "no") if v in verdicts), "unknown")
    named = np.any([rule.present for rule in rules], axis=0)
    absent = np.any([rule.absent for rule in rules], axis=0)
    absent &= ~np.any([rule.unknown for rule in rules], axis=0)
    if verdict == "yes":
        named &= ~_HEALTHY
        absent |= _HEALTHY
    elif verdict == "no":
        absent[:] = True
    else:
        # Tessellation, say, must not pass for health beside a finding of unknown weight.
        doubtful = [rule.present for rule in rules if rule.referable != "no"]
        named = np.any(doubtful, axis=0)
        absent = np.where(_HEALTHY, named.any(), absent)
    for rule in rules:
        # "Moderate retinopathy" narrows "retinopathy of some grade".
        if (rule.present & named).sum() == 1:
            named &= rule.present | np.not_equal(_CLASS_OF, _CLASS_OF[rule.present & named])
    absent &= ~named

    classes = np.array([0 if absent[c == _CLASS_OF].all() else np.nan for c in range(CLASS_COUNT)])
    for rule in rules:
        if len(certain := set(_CLASS_OF[rule.present])) == 1:
            classes[certain.pop()] = 1
    classes[HEALTHY_CLASS] = {"yes": 0, "no": 1, "unknown": np.nan}[verdict]
    return Evidence(classes.astype(np.float32), named, ~named & ~absent)
