"""Put several tables on the same rows and classes, so that they can be compared in pairs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from retinakit.datasets.groups import linked_groups
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import Predictions
from retinakit.predictions.labels import ClassNames
from retinakit.predictions.matching import difference, match_rows, row_keys
from retinakit.predictions.reading import Questions, check_same_truth


def main_view(views: Questions) -> Predictions:
    return next(iter(views.values()))


def aligned(tables: Mapping[str, Questions]) -> dict[str, Questions]:
    """All in the first one's order. What any of them knows of patients holds for all."""
    first = main_view(next(iter(tables.values())))
    ordered = {}
    for name, views in tables.items():
        other = main_view(views)
        positions = match_rows(first.rows, first.source, other.rows, other.source)
        ours = list(row_keys(first.rows[positions < 0], "slice"))
        theirs = list(row_keys(other.rows[~np.isin(np.arange(len(other)), positions)], "slice"))
        if ours or theirs or len(first) != len(other):
            named = difference(str(first.source), ours, str(other.source), theirs)
            raise RetinakitError(f"The tables cover different images: {named or 'their slices'}.")
        ordered[name] = {question: view.take(positions) for question, view in views.items()}
        main = ordered[name][next(iter(views))] = _with_classes_of(first, main_view(ordered[name]))
        check_same_truth(first, main)
    mains = [main_view(views) for views in ordered.values()]
    clusters = linked_groups(len(first), [main.clusters for main in mains])
    return {
        name: {question: replace(view, clusters=clusters) for question, view in views.items()}
        for name, views in ordered.items()
    }


def _with_classes_of(first: Predictions, other: Predictions) -> Predictions:
    if first.task is not other.task:
        raise RetinakitError(
            f"{first.source} is {first.task} and {other.source} is {other.task}: "
            "they cannot be compared."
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
