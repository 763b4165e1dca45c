"""The rows of predictions.csv, the same from `train` and from `predict`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.grading import Status
from retinakit.datasets.segmentation import SUFFIX, mask_columns
from retinakit.models import outliers
from retinakit.models.card import Card
from retinakit.predictions.masks import PROBABILITY_SUFFIX
from retinakit.screening.result import RESULT_COLUMNS, Result

_OURS = {"label", "prediction", "conformal_set", "status", "reason", "fitted", "run", "model"}
_OF_THE_INPUT = ("image", "patient", "eye", "eye_inferred")
_ALSO_OURS = ("p_", "label_")


def result_columns(card: Card) -> list[str]:
    """The columns that a model's answer fills."""
    if card.segmentation:
        files = [name + suffix for suffix in (SUFFIX, PROBABILITY_SUFFIX) for name in card.classes]
        return [*files, "status", "reason", "model"]
    sets = ["conformal_set"] if card.calibration.conformal else []
    if card.is_screener:
        verdict = [name for name in RESULT_COLUMNS if name not in _OF_THE_INPUT]
        return list(dict.fromkeys(["prediction", *sets, *verdict, "model"]))
    return [
        "prediction",
        *sets,
        *(f"p_{name}" for name in card.classes),
        "status",
        "reason",
        "model",
    ]


def predicted(
    card: Card, logits: NDArray[np.float64], appearance: NDArray[np.float32] | None = None
) -> dict[str, object]:
    """The cells for a picture with these logits, after calibration.

    It gets no answer if its `appearance` lies far from the training data.
    """
    if card.outliers and appearance is not None and card.outliers.rejects(appearance):
        return failed(card, outliers.REASON) | {"status": Status.NOT_FUNDUS}
    graded = {"status": Status.GRADED, "reason": "", "model": _model_cell(card)}
    if card.task == "regression":
        return {"prediction": f"{logits[0]:.7g}", **graded}
    decision = card.calibration.apply(logits, card.classes, multilabel=card.task == "multilabel")
    return {
        "prediction": ";".join(decision.called),
        "conformal_set": ";".join(decision.conformal_set or ()),
        **{f"p_{name}": f"{chance:.8g}" for name, chance in decision.probabilities.items()},
        **graded,
    }


def screened(card: Card, result: Result) -> dict[str, object]:
    """A screener's row: that of results.csv, with its findings as the prediction."""
    row: dict[str, object] = dict(result.row())
    row["prediction"], row["model"] = row["findings"], _model_cell(card)
    if result.p_referable is not None:
        members = card.calibration.screening_set(result.p_referable, result.probabilities)
        row["conformal_set"] = ";".join(members or ())
    return {name: row.get(name) for name in result_columns(card)}


def failed(card: Card, reason: str) -> dict[str, object]:
    """The cells for a picture that has no answer."""
    cells = {"status": Status.ERROR, "reason": reason, "model": _model_cell(card)}
    return dict.fromkeys(result_columns(card)) | cells


def _model_cell(card: Card) -> str:
    return f"{card.name} {card.fingerprint}"


def passed_through(card: Card, columns: Iterable[str]) -> dict[str, str]:
    """What each column of an input table is called in predictions.csv."""
    labels = {name.casefold(): "label" for name in card.label_columns if not card.segmentation}
    if card.task == "multilabel" and card.label_columns == card.classes:
        labels = {name.casefold(): f"label_{name}" for name in card.classes}
    columns = list(columns)
    if not labels.keys() & {name.casefold() for name in columns}:
        # The truth may already be named as predictions.csv names it.
        labels = {x.casefold(): x for x in ("label", *(f"label_{c}" for c in card.classes))}
    ours = _OURS | {*result_columns(card)} | ({"referable"} & {*card.classes})

    if card.segmentation:  # true masks, even of other classes, must not be scored as ours
        ours |= {name.casefold() for name in mask_columns(columns).values()}

    def harmless(name: str) -> str:
        # A user's `p_value` or `status` must not be read as a class or as our verdict.
        folded = name.casefold()
        return f"input_{name}" if folded in ours or folded.startswith(_ALSO_OURS) else name

    return {name: labels.get(name.casefold()) or harmless(name) for name in columns}


def renamed(cells: Mapping[Any, object], names: Mapping[str, str]) -> dict[str, object]:
    """An input row's cells under the names that `passed_through` gave."""
    return {new: cells.get(old, "") for old, new in names.items()}
