"""Which classes a prediction calls for, and what an overlay says of each."""

from collections.abc import Mapping
from typing import TypeAlias

from retinakit.attribution.choices import REGRESSION_TARGET, TITLES, AttributionMethod
from retinakit.clinical.conditions import CONDITION_BY_ID, CONDITIONS
from retinakit.clinical.grading import Status
from retinakit.models.card import Card

Answer: TypeAlias = Mapping[str, object]
"""A row of predictions.csv."""


def predicted_classes(card: Card, answer: Answer) -> list[str]:
    """The classes to explain: those predicted or else the likeliest; none if ungraded."""
    if answer["status"] is not Status.GRADED:
        return []
    if card.task == "regression":
        return [REGRESSION_TARGET]
    return _called(card, answer) or [max(card.classes, key=lambda x: _chance(answer, x))]


def probability(card: Card, answer: Answer, name: str) -> float | None:
    """A class's probability, or None for regression."""
    if card.task == "regression":
        return None
    return sum(_chance(answer, each) for each in _parts(card, name))


def captions(card: Card, answer: Answer, name: str, method: AttributionMethod) -> list[str]:
    """An overlay's lines of text: the class, the method, the probability and the verdict."""
    if (chance := probability(card, answer, name)) is None:
        return [", ".join(card.label_columns) or name, f"{TITLES[method]}: {answer['prediction']}"]
    called = {*_parts(card, name)} & {*_called(card, answer)}
    verdict = "predicted" if called else "not predicted"
    if answer["status"] is not Status.GRADED:
        verdict = "not graded: retake"
    return [_title(card, name), f"{TITLES[method]}: probability {chance:.2f}, {verdict}"]


def _title(card: Card, name: str) -> str:
    if not card.is_screener:
        return name
    return f"{name} {' / '.join(CONDITION_BY_ID[x].name for x in _parts(card, name))}"


def _parts(card: Card, name: str) -> list[str]:
    """A screener's class, such as 1, is the sum of its conditions, 1.0 and 1.1."""
    if name in card.classes:
        return [name]
    return [condition.id for condition in CONDITIONS if str(condition.class_index) == name]


def _called(card: Card, answer: Answer) -> list[str]:
    # Not split at semicolons, which a class's name may hold.
    prediction = str(answer["prediction"])
    if not (card.is_screener or card.task == "multilabel"):
        return [prediction]
    return [name for name in card.classes if f";{name};" in f";{prediction};"]


def _chance(answer: Answer, name: str) -> float:
    return float(str(answer[f"p_{name}"]))
