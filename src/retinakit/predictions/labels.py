"""Cells that name classes, as rows of 1, 0 and NaN."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from retinakit.clinical.conditions import CONDITION_IDS, CONDITIONS
from retinakit.clinical.missing import UNKNOWN
from retinakit.datasets.targets import Task, read_target
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import Floats, Predictions
from retinakit.tables.cells import answer, by_value, folded, number
from retinakit.tables.faults import Faults

NO_LABEL = UNKNOWN | {"ungradable", "ungradeable", "ungraded"}
_FOLDER_STYLE = re.compile(r"(\d+(?:\.\d)?)[. ]\s*[^\W\d_].*")
_NO_FINDING = "none"
_CLASSES_SHOWN = 8


class ClassNames:
    """Finds a class whatever its case, and after a spreadsheet has made "1.0" into "1"."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = tuple(classes)
        self._places: dict[object, list[int]] = {}
        for place, name in enumerate(classes):
            for spelling in _spellings(name):
                self._places.setdefault(spelling, []).append(place)

    def find(self, text: str) -> int | None:
        """The place of the one class that `text` names, if there is one."""
        spellings = _spellings(text)
        if folder := _FOLDER_STYLE.fullmatch(text):
            spellings.append(("number", float(folder[1])))
        found = (self._places.get(spelling, []) for spelling in spellings)
        return next((places[0] for places in found if len(places) == 1), None)

    def places(self, text: str) -> dict[str, int | None]:
        """Each name in a cell, which may join several by ";", with its class's place."""
        parts = [text] if self.find(text) is not None else re.split(r"[;|]", text)
        return {part.strip(): self.find(part.strip()) for part in parts if part.strip()}

    def names_all(self, cells: pd.Series) -> bool:
        """Whether every label in the cells is one of the classes."""
        labels = (text for text in cells.unique() if folded(text) not in NO_LABEL)
        return all(None not in self.places(text).values() for text in labels)

    def read(self, cells: pd.Series, faults: Faults) -> Floats:
        """Read cells as (N, K) labels. A cell may join classes by ";". Empty is unknown."""
        codes, texts = pd.factorize(cells)
        labels = np.zeros((len(texts), len(self.classes)))
        unread = {}
        for code, text in enumerate(texts.tolist()):
            places = self.places(text)
            strange = [part for part, place in places.items() if place is None]
            if not strange and places:
                labels[code, [place for place in places.values() if place is not None]] = 1
            elif folded(text) in NO_LABEL:
                labels[code] = np.nan
            elif text.casefold() != _NO_FINDING:
                unread[text] = f"{cells.name} {(strange or [text])[0]!r} is not one of {self}"
        for row, text in dict(cells[cells.isin(unread)].items()).items():
            faults.add(row, unread[text])
        return labels[codes]

    def __str__(self) -> str:
        return f"the classes ({_listed(self.classes)})"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_CLASSES_SHOWN]) + ", ..." * (len(names) > _CLASSES_SHOWN)


def _spellings(name: str) -> list[object]:
    spellings: list[object] = [("typed", name), ("folded", folded(name))]
    if (value := number(name)) is not None:
        spellings.append(("number", value))
    elif (value := answer(name)) is not None:
        spellings.append(("answer", value))
    return spellings


def read_answers(cells: pd.Series, faults: Faults, positive: str | None = None) -> Floats:
    """(N, 1) from yes and no, or from the name of the `positive` class and one other name."""
    texts = by_value(cells, folded)
    meanings = {text: answer(text) for text in texts.unique()}
    if positive is not None:
        name = folded(positive)
        negation = re.compile(rf"no[nt]?[ _-]?{re.escape(name)}")
        if (texts == name).any():
            others = texts[(texts != name) & ~texts.isin(NO_LABEL)]
            meanings |= dict.fromkeys(others.mode()[:1], 0.0) | {name: 1.0}
        meanings |= dict.fromkeys(filter(negation.fullmatch, meanings), 0.0)
    values = texts.map(meanings).astype(float)
    unread = cells[values.isna() & ~texts.isin(NO_LABEL)]
    if positive is not None and len(unread) > len(cells) / 2:
        raise RetinakitError(
            f"{faults.source}: {cells.name} holds {_listed(unread.unique().tolist())}, not yes and "
            "no. Name the labels that are cases with --positive, and what to score with --target."
        )
    for row, text in dict(unread.items()).items():
        faults.add(row, f"{cells.name} {text!r} is not yes, no, 1, 0, or empty for unknown")
    return np.asarray(values, np.float64)[:, None]


def read_cases(cells: pd.Series, faults: Faults, positive: Sequence[str]) -> Floats:
    """(N, 1) from a user's own words: a row with one of `positive` is a case, any other not."""
    texts = cells.unique().tolist()
    holding = {
        word: [text for text in texts if 0 in ClassNames([word]).places(text).values()]
        for word in positive
    }
    # A misspelt word would turn its cases into controls, but a sample may well lack a grade.
    absent = [word for word in positive if not holding[word]]
    if (
        lacking := absent
        if len(absent) == len(holding)
        else [x for x in absent if number(x) is None]
    ):
        raise RetinakitError(
            f"--positive {lacking[0]!r} is not in the column {cells.name} of {faults.source}, "
            f"which holds {_listed(sorted(filter(None, texts))) or 'nothing'}."
        )
    cases = cells.isin({text for found in holding.values() for text in found})
    return np.where(~cases & by_value(cells, folded).isin(NO_LABEL), np.nan, cases)[:, None]


def words_counted(cells: pd.Series, truth: Floats) -> list[str]:
    """Notes that say which labels were counted as cases, and which as controls."""
    sides = {"cases": cells[truth[:, 0] == 1], "controls": cells[truth[:, 0] == 0]}
    return [
        f"Counted as {side}: {_listed(labels.value_counts().index.tolist())}."
        for side, labels in sides.items()
        if len(labels)
    ]


def positive_classes(table: Predictions, named: Sequence[str]) -> tuple[str, ...]:
    """The classes that call for referral: those `named`, or else the obvious ones, or none."""
    names = ClassNames(table.classes)
    if unknown := [name for name in named if names.find(name) is None]:
        raise RetinakitError(f"--positive {unknown[0]!r} is not one of {names} of {table.source}.")
    if named:
        places = {names.find(name) for name in named}
        return tuple(name for place, name in enumerate(table.classes) if place in places)
    if len(table.classes) == 1:
        return table.classes
    if len(table.classes) == 2 and table.task is Task.MULTICLASS:
        labels = pd.DataFrame({"label": table.classes})
        return read_target(labels, Task.BINARY, Faults(table.source))[0].classes[1:]
    conditions = [ClassNames(CONDITION_IDS).find(name) for name in table.classes]
    if set(conditions) == set(range(len(CONDITIONS))):
        pairs = zip(table.classes, conditions, strict=True)
        return tuple(name for name, place in pairs if CONDITIONS[place or 0].referable)
    return ()
