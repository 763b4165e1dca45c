"""Train on a user's own labels, and write the model, its predictions and its report."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.grading import Note
from retinakit.datasets.dataset import Dataset
from retinakit.datasets.listing import SPLITS
from retinakit.datasets.targets import Task
from retinakit.imaging.preprocessing import is_blank
from retinakit.models.card import Card
from retinakit.predictions.writing import (
    failed,
    passed_through,
    predicted,
    renamed,
    result_columns,
)
from retinakit.runs.output import claim_output
from retinakit.tables.spreadsheet import write_table
from retinakit.training.folder import unstandardise, write_model
from retinakit.training.processes import once
from retinakit.training.recipe import Recipe
from retinakit.training.supervised.member import Member, TrainingJob, ensemble_logits
from retinakit.training.supervised.objective import Objective
from retinakit.training.supervised.run import train_members
from retinakit.workflows.work_folder import OUTPUTS

_TABLES = {"val": "validation.csv", "test": "predictions.csv"}


def train_on_labels(
    dataset: Dataset, recipe: Recipe, *, work: Path, cache: Path, say: Callable[[str], object]
) -> list[str]:
    """Writes beside `work`, and gives the notes that belong with the figures."""
    train, val, test = (np.flatnonzero(dataset.table["split"] == name).tolist() for name in SPLITS)
    objective = Objective(dataset.take(train), recipe.loss)
    members, rivals = train_members(
        TrainingJob(dataset, train, val, test, recipe, objective, work, cache, say)
    )
    for member in members:
        unstandardise(member)
    # Test rows meet the model here, once, when nothing is left to choose.
    wanted = {"val": val, "test": test}
    logits = {name: ensemble_logits(members, rows) for name, rows in wanted.items() if rows}

    def write() -> None:
        card, out = write_model(members, work / "model"), work.parent
        claim_output(out, OUTPUTS, overwrite=True)
        shutil.move(work / "model", out / "model")
        for name, values in logits.items():
            _write_predictions(out / _TABLES[name], card, members[0], wanted[name], values)
        _write_history(out / "history.csv", members, rivals)

    once(write)
    return [
        f"The starting encoder {member.backbone.name} was trained on {', '.join(seen)}. "
        "Test images from its training rows would flatter these figures."
        for member in members
        if (seen := member.backbone.training_data)
    ]


def _write_predictions(
    path: Path, card: Card, member: Member, rows: Sequence[int], logits: NDArray[np.float64]
) -> None:
    dataset = member.job.dataset
    others = [name for name in dataset.table.columns if name not in dataset.target.columns]
    names = passed_through(card, [*dataset.target.columns, *others])
    names = {name: names[name] for name in others}
    given = dataset.table.iloc[list(rows)].to_dict("records")
    table = [
        renamed(cells, names)
        | _truth(dataset, row)
        | (failed(card, Note.BLANK) if is_blank(member.squares[row]) else predicted(card, values))
        for row, cells, values in zip(rows, given, logits, strict=True)
    ]
    columns = ["image", *_truth(dataset, 0), *result_columns(card), *names.values()]
    write_table(path, list(dict.fromkeys(columns)), table)


def _truth(dataset: Dataset, row: int) -> dict[str, object]:
    target, truth = dataset.target, dataset.truth[row]
    if target.task is Task.MULTILABEL:
        cells = (None if np.isnan(value) else int(value) for value in truth)
        return {f"label_{name}": cell for name, cell in zip(target.classes, cells, strict=True)}
    return {"label": f"{truth:.15g}" if target.task is Task.REGRESSION else target.classes[truth]}


def _write_history(path: Path, members: Sequence[Member], rivals: Sequence[Member]) -> None:
    rows: list[dict[str, object]] = [
        {
            "backbone": member.backbone.name,
            "stage": check.stage,
            "epoch": f"{check.epoch:.4g}",
            "train_loss": check.train_loss,
            **{f"val_{name}": check.figures.get(name) for name in ("loss", "auroc", "f1")},
            "kept": kept and check is member.best,
        }
        for group, kept in ((rivals, False), (members, True))
        for member in group
        for check in member.history
    ]
    write_table(path, list(rows[0]), rows)
