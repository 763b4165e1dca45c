"""What label columns ask a model to predict, and their truth as numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from retinakit.clinical.conditions import CONDITIONS
from retinakit.errors import RetinakitError
from retinakit.tables.cells import answer, by_value, folded, is_unknown, number, read_numbers
from retinakit.tables.faults import Faults


class Task(StrEnum):
    """The kinds of target that a model can learn."""

    BINARY = "binary"
    MULTICLASS = "multiclass"
    MULTILABEL = "multilabel"
    ORDINAL = "ordinal"
    REGRESSION = "regression"


_MAX_GRADES = 10
_MAX_NUMBERED_CLASSES = 50
_CONDITION_IDS = {condition.id for condition in CONDITIONS}
_HEALTHY = re.compile(
    r"a?(normal|healthy|control|none|no[n ]?dr)|(no|non|not)[ _-]|no[nt]ref", re.I
)
_SEVERITY = (
    *("none", "no", "normal", "healthy", "low", "early", "mild", "medium", "intermediate"),
    *("moderate", "high", "severe", "late", "advanced", "npdr", "pdr", "proliferative"),
)


@dataclass(frozen=True)
class Target:
    """What a model is to predict: the task, its label columns and its classes."""

    task: Task
    columns: tuple[str, ...]
    classes: tuple[str, ...]
    """As typed. Binary: negative, then positive. Ordinal: rising. Regression: none."""

    def __str__(self) -> str:
        if self.task is Task.REGRESSION:
            return f"regression on {self.columns[0]}"
        shown = (" < " if self.task is Task.ORDINAL else ", ").join(self.classes[:8])
        more = ", ..." if len(self.classes) > 8 else ""
        positive = " (positive)" if self.task is Task.BINARY else ""
        return f"{self.task}, {len(self.classes)} classes: {shown}{more}{positive}"


def read_target(
    labels: pd.DataFrame, task: Task | None, faults: Faults
) -> tuple[Target, NDArray[Any]]:
    """Infer the target, unless `task` is given, from all rows; the truth is NaN where unknown."""
    columns = tuple(labels.columns)
    if len(columns) > 1 and task not in (None, Task.MULTILABEL):
        raise RetinakitError(f"A {task} target takes one label column, not {len(columns)}.")
    cells = _tidied(labels.iloc[:, 0])
    if len(columns) == 1:
        task = task or _inferred_task(cells[cells != ""], faults.source.is_dir())
    classes: Sequence[str] = ()
    truth: NDArray[Any]
    if task is Task.REGRESSION:
        truth = read_numbers(cells, faults, " (for classes, add --task multiclass)").to_numpy()
    elif task not in (None, Task.MULTILABEL):
        classes = _ordered_classes(cells, task, faults)
        truth = cells.map({name: place for place, name in enumerate(classes)}).to_numpy(float)
    elif len(columns) == 1 and any(answer(text) is None for text in cells.unique() if text):
        classes, truth = _listed_findings(cells)
    else:
        classes = columns
        truth = np.column_stack([_answers(labels[name], faults) for name in columns])
    return Target(task or Task.MULTILABEL, columns, tuple(classes)), truth


def _tidied(cells: pd.Series) -> pd.Series:
    """One spelling for labels that differ only in form; among numbers, NA is no label."""
    unknown = is_unknown(cells)
    known = cells[~unknown].unique().tolist()
    if all(number(text) is not None or answer(text) is not None for text in known):
        cells = cells.mask(unknown, "")
    spelling = _commonest_spellings(Counter(cells.tolist()))
    return by_value(cells, lambda text: spelling[folded(text)]).astype(str)


def _commonest_spellings(texts: Counter[str]) -> dict[str, str]:
    return {folded(text): text for text, _ in reversed(texts.most_common())}


def _inferred_task(cells: pd.Series, from_folders: bool) -> Task:
    if not from_folders and cells.str.contains("[;|]").any():
        return Task.MULTILABEL
    names = set(cells.unique().tolist())
    if len(names) <= 2:
        return Task.BINARY
    numeric = cells[by_value(cells, number).notna()]
    share = len(numeric) / len(cells)
    if share > 0.5:
        task = _task_of_numbers(numeric, from_folders)
        # Words among measurements, or a few among grades, are slips, to be named by row.
        if task is Task.REGRESSION or share >= (1 if from_folders else 0.9):
            return task
    graded = all(name.casefold() in _SEVERITY for name in names)
    return Task.ORDINAL if graded else Task.MULTICLASS


def _task_of_numbers(numeric: pd.Series, from_folders: bool) -> Task:
    names = {text.replace(",", ".") for text in numeric.unique().tolist()}
    values = sorted({float(number(text) or 0) for text in names})
    counted = values[0] in (0, 1) and all(value.is_integer() for value in values)
    repeated = 2 * len(names) <= len(numeric)
    if len(values) < len(names) and len(names) <= _MAX_GRADES and repeated:
        return Task.MULTICLASS  # 1.1 beside 1.10
    if numeric.str.match(r"0\d").any():
        return Task.MULTICLASS  # 007 is a code
    if counted and values[-1] < _MAX_GRADES:
        return Task.ORDINAL
    numbered = counted and len(values) >= values[-1] and len(values) <= _MAX_NUMBERED_CLASSES
    few = len(names) <= _MAX_GRADES
    if from_folders or names <= _CONDITION_IDS or (repeated and (few or numbered)):
        return Task.MULTICLASS
    return Task.REGRESSION


def _ordered_classes(cells: pd.Series, task: Task, faults: Faults) -> list[str]:
    names = sorted(set(cells.unique()) - {""}, key=_natural_order)
    if len(names) < 2 or (task is Task.BINARY and len(names) > 2):
        faults.raise_any()
        raise RetinakitError(
            f"{faults.source}: {cells.name} has {len(names)} class{'es' * (len(names) != 1)} "
            f"({', '.join(names[:8])}), and a {task} target needs "
            f"{'two' if task is Task.BINARY else 'two or more'}."
        )
    if task is Task.BINARY:
        return sorted(names, key=lambda name: answer(name) != 0 and not _HEALTHY.match(name))
    if task is not Task.ORDINAL:
        return names
    if all(name.casefold() in _SEVERITY for name in names):
        return sorted(names, key=lambda name: _SEVERITY.index(name.casefold()))
    # RETFound's folders keep their order by an initial: anodr, bmilddr, cmoderatedr.
    lettered = all(name[0].casefold() == chr(ord("a") + i) for i, name in enumerate(names))
    if any(number(name) is not None for name in names):
        read_numbers(cells, faults, " (leave it empty, or add --task multiclass)")
    elif not lettered and not all(re.search(r"\d", name) for name in names):
        raise RetinakitError(
            f"{faults.source}: the order of the grades {', '.join(names[:8])} is not clear. "
            "Start each with its number, as in '0 none'."
        )
    return names


def _natural_order(name: str) -> tuple[float, list[str | int]]:
    value = number(name)
    parts = re.split(r"(\d{1,18})", name.casefold())
    pieces = [int(part) if place % 2 else part for place, part in enumerate(parts)]
    return np.inf if value is None else value, [*pieces, name]


def _answers(cells: pd.Series, faults: Faults) -> NDArray[np.float32]:
    values = by_value(cells, answer).astype(float)
    for row, text in cells[values.isna() & ~is_unknown(cells)].items():
        faults.add(row, f"{cells.name} {text!r} is not 1, 0, or empty for unknown")
    return np.asarray(values, np.float32)


def _listed_findings(cells: pd.Series) -> tuple[list[str], NDArray[np.float32]]:
    """Cells such as "drusen; glaucoma". Commas separate only where nothing else does."""
    separator = "[;|]" if cells.str.contains("[;|]").any() else "[,\N{FULLWIDTH COMMA}]"
    codes, texts = pd.factorize(cells)
    listed = [list(filter(None, map(str.strip, re.split(separator, text)))) for text in texts]
    counts: Counter[str] = Counter()
    for names, count in zip(listed, np.bincount(codes).tolist(), strict=True):
        counts.update(dict.fromkeys(names, count))
    classes = sorted(_commonest_spellings(counts).values(), key=_natural_order)
    places = {folded(name): place for place, name in enumerate(classes)}
    truth = np.zeros((len(texts), len(classes)), np.float32)
    for row, names in zip(truth, listed, strict=True):
        row[[places[folded(name)] for name in names]] = 1
        row += 0 if names else np.nan
    return classes, truth[codes]
