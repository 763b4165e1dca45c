"""Put several tables on the same rows and classes, so that they can be compared in pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from retinakit.datasets.groups import linked_groups
from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import REFERRAL, TOP_1, Predictions, Questions
from retinakit.predictions.grades import DR_LEVEL, GRADES, without_proliferative
from retinakit.predictions.labels import ClassNames
from retinakit.predictions.matching import difference, match_rows, row_keys
from retinakit.predictions.reading import check_same_truth


def main_question(questions: Questions) -> Predictions:
    """The first of a table's questions."""
    return next(iter(questions.values()))


def aligned(tables: Mapping[str, Questions]) -> dict[str, Questions]:
    """The tables in the first one's order. What any of them knows of patients holds for all."""
    mains = [main_question(questions) for questions in tables.values()]
    tables = {name: _comparable(questions, mains) for name, questions in tables.items()}
    first = main_question(next(iter(tables.values())))
    ordered = {}
    for name, questions in tables.items():
        other = main_question(questions)
        positions = match_rows(first.rows, first.source, other.rows, other.source)
        ours = list(row_keys(first.rows[positions < 0], "slice"))
        theirs = list(row_keys(other.rows[~np.isin(np.arange(len(other)), positions)], "slice"))
        if ours or theirs or len(first) != len(other):
            named = difference(str(first.source), ours, str(other.source), theirs)
            raise RetinakitError(f"The tables cover different images: {named or 'their slices'}.")
        ordered[name] = {question: table.take(positions) for question, table in questions.items()}
        main = ordered[name][next(iter(questions))] = _with_classes_of(
            first, main_question(ordered[name])
        )
        check_same_truth(first, main)
    mains = [main_question(questions) for questions in ordered.values()]
    clusters = linked_groups(len(first), [main.clusters for main in mains])
    return {
        name: {question: replace(table, clusters=clusters) for question, table in questions.items()}
        for name, questions in ordered.items()
    }


def _comparable(questions: Questions, mains: Sequence[Predictions]) -> Questions:
    """A screener and another model meet on the likeliest condition, or on the screener's grades."""
    if TOP_1 in questions and any(main.task is Task.MULTICLASS for main in mains):
        return {TOP_1: questions[TOP_1], REFERRAL: questions[REFERRAL]}
    fewest = min(len(main.classes) for main in mains)
    if DR_LEVEL in questions and len(questions[DR_LEVEL].classes) == len(GRADES) > fewest:
        return questions | {DR_LEVEL: without_proliferative(questions[DR_LEVEL])}
    return questions


def _with_classes_of(first: Predictions, other: Predictions) -> Predictions:
    if first.task is not other.task:
        raise RetinakitError(
            f"{first.source} is {first.task} and {other.source} is {other.task}: "
            "name one question for both with --target."
        )
    if first.classes == other.classes:
        return other
    ours, theirs = ClassNames(first.classes), ClassNames(other.classes)
    places = {name: theirs.find(name) for name in first.classes}
    places |= {
        first.classes[place]: own
        for own, name in enumerate(other.classes)
        if (place := ours.find(name)) is not None
    }
    order = [place for place in places.values() if place is not None]
    absent = [name for name, place in places.items() if place is None]
    extra = [name for place, name in enumerate(other.classes) if place not in order]
    if absent or extra:
        named = difference(str(first.source), absent, str(other.source), extra)
        raise RetinakitError(f"The tables have different classes: {named}.")
    return replace(
        other,
        classes=first.classes,
        truth=other.truth[:, order],
        scores=other.scores[..., order],
        called=other.called[..., order],
        sets=None if other.sets is None else other.sets[..., order],
        readers={name: labels[:, order] for name, labels in other.readers.items()},
    )
