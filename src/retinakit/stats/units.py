"""Pool photographs into eyes, and eyes into patients."""

from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from retinakit.clinical.identity import EYE_SPELLINGS
from retinakit.clinical.missing import known_id
from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError
from retinakit.predictions.arrays import Floats, Predictions, ids_of
from retinakit.tables.cells import by_value
from retinakit.tables.days import day_of

_VISIT = ("site", "date", "visit")


class Unit(StrEnum):
    """What counts as one row of an evaluation."""

    IMAGE = "image"
    EYE = "eye"
    PATIENT = "patient"


def units_of(table: Predictions) -> list[Unit]:
    """The units that the table's columns allow."""
    patients, sides = (
        name in table.rows and (table.rows[name] != "").any() for name in ("patient", "eye")
    )
    eyes = (patients and sides) or "slice" in table.rows
    return [Unit.IMAGE, *[Unit.EYE] * bool(eyes), *[Unit.PATIENT] * bool(patients)]


def pooled(table: Predictions, unit: Unit) -> Predictions:
    """One row an eye, or a patient's visit. Rows that do not say whose they are stay alone.

    An eye is graded if any of its photographs is. A patient is graded if every eye is, or if a
    graded eye is referred.
    """
    if unit not in units_of(table):
        wanted = "patient and eye columns" if unit is Unit.EYE else "a patient column"
        raise RetinakitError(f"{table.source} needs {wanted} to be counted per {unit}.")
    if unit is Unit.IMAGE:
        return table
    side = by_value(ids_of(table.rows, "eye"), lambda text: str(EYE_SPELLINGS.get(text, text)))
    readers = {"patient": known_id, "date": day_of}
    read = {
        name: by_value(table.rows[name], readers[name]) for name in readers if name in table.rows
    }
    visits = ids_of(table.rows.assign(**read), "patient", *_VISIT)
    alone = "\0" + table.rows["image"]
    eye_of = pd.factorize((visits + "\n" + side).where((visits != "") & (side != ""), alone))[0]
    eye_graded = np.bincount(eye_of, table.graded) > 0
    if unit is Unit.EYE:
        return _pool(table, eye_of, eye_graded, unit)
    patient_of = pd.factorize(visits.where(visits != "", alone))[0]
    graded = np.bincount(patient_of, ~eye_graded[eye_of]) == 0
    if len(table.classes) == 1:
        graded |= np.bincount(patient_of, table.graded & table.called[..., 0].all(axis=0)) > 0
    return _pool(table, patient_of, graded, unit)


def _pool(
    table: Predictions, unit_of: NDArray[np.intp], graded: NDArray[np.bool_], unit: Unit
) -> Predictions:
    order = np.argsort(unit_of, kind="stable")
    starts = np.flatnonzero(np.diff(unit_of[order], prepend=-1))
    # A graded unit goes by its graded photographs, and an ungraded one stays referred.
    counted = (table.graded == graded[unit_of])[:, None]

    def reduce(how: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(how.reduceat(values[..., order, :], starts, axis=-2))

    def in_any_image(labels: Floats) -> Floats:
        return np.where(reduce(np.fmax, labels) == 1, 1, reduce(np.add, labels))

    def worst_grade(labels: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(labels * (np.cumsum(labels[..., ::-1], axis=-1)[..., ::-1] == 1))

    task, truth = table.task, in_any_image(table.truth)
    readers = {name: in_any_image(labels) for name, labels in table.readers.items()}
    scores = reduce(np.maximum, table.scores * counted)
    called = reduce(np.maximum, table.called & counted)
    mean = reduce(np.add, table.scores * counted) / reduce(np.add, counted.astype(float))
    one_label = task is Task.MULTICLASS and (truth.sum(axis=1) == 1).all()
    if task is Task.REGRESSION:
        rule = "the mean label and prediction of its images"
        truth = reduce(np.add, table.truth) / np.bincount(unit_of)[:, None]
        scores = mean
    elif one_label and table.scored:
        rule = "the mean probabilities of its images, whose labels all agree"
        likeliest = np.eye(len(table.classes), dtype=bool)[mean.argmax(axis=-1)]
        several = np.bincount(unit_of, counted[:, 0]) > 1
        scores, called = mean, np.where((graded & several)[:, None], likeliest, called)
    elif table.ordinal:
        rule = "the highest grade among its images"
        truth, called = worst_grade(truth), worst_grade(called)
        readers = {name: worst_grade(labels) for name, labels in readers.items()}
        # The chance of at least a grade is the highest such chance among the images.
        at_least = reduce(np.maximum, np.cumsum(table.scores[..., ::-1], axis=-1) * counted)
        scores = np.diff(at_least, axis=-1, prepend=0)[..., ::-1].clip(0, 1)
    else:
        rule, task = "every class of any of its images, at its highest probability", Task.MULTILABEL

    first = table.take(order[starts])
    varies = table.rows.groupby(unit_of).nunique().to_numpy() > 1
    varies[:, table.rows.columns == "image"] = False
    return replace(
        first,
        task=task,
        rows=first.rows.mask(varies, ""),
        truth=truth,
        scores=scores,
        called=called,
        graded=graded,
        sets=None,  # their guarantee is for one image
        readers=readers,
    ).noting(f"Each {unit} has {rule}.")
