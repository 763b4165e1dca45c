"""Cells that name classes, as rows of 1, 0 and NaN."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from retinakit.clinical.missing import UNKNOWN
from retinakit.predictions.arrays import Floats
from retinakit.tables.cells import answer, by_value, folded, number
from retinakit.tables.faults import Faults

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
        spellings = _spellings(text)
        if folder := _FOLDER_STYLE.fullmatch(text):
            spellings.append(("number", float(folder[1])))
        found = (self._places.get(spelling, []) for spelling in spellings)
        return next((places[0] for places in found if len(places) == 1), None)

    def read(self, cells: pd.Series, faults: Faults) -> Floats:
        """(N, K). A cell may join several classes by ";"; an empty one is unknown."""
        codes, texts = pd.factorize(cells)
        labels = np.zeros((len(texts), len(self.classes)))
        unread = {}
        for code, text in enumerate(texts.tolist()):
            parts = [text] if self.find(text) is not None else re.split(r"[;|]", text)
            places = {part.strip(): self.find(part.strip()) for part in parts if part.strip()}
            strange = [part for part, place in places.items() if place is None]
            if not strange and places:
                labels[code, [place for place in places.values() if place is not None]] = 1
            elif text.casefold() in UNKNOWN:
                labels[code] = np.nan
            elif text.casefold() != _NO_FINDING:
                unread[text] = f"{cells.name} {(strange or [text])[0]!r} is not one of {self}"
        for row, text in dict(cells[cells.isin(unread)].items()).items():
            faults.add(row, unread[text])
        return labels[codes]

    def __str__(self) -> str:
        more = ", ..." * (len(self.classes) > _CLASSES_SHOWN)
        return f"the classes ({', '.join(self.classes[:_CLASSES_SHOWN])}{more})"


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
            others = texts[(texts != name) & ~texts.isin(UNKNOWN)]
            meanings |= dict.fromkeys(others.mode()[:1], 0.0) | {name: 1.0}
        meanings |= dict.fromkeys(filter(negation.fullmatch, meanings), 0.0)
    values = texts.map(meanings).astype(float)
    for row, text in dict(cells[values.isna() & ~texts.isin(UNKNOWN)].items()).items():
        faults.add(row, f"{cells.name} {text!r} is not yes, no, 1, 0, or empty for unknown")
    return np.asarray(values, np.float64)[:, None]
