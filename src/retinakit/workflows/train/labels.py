"""Train on a user's own labels, and write the model and its predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from retinakit.clinical.grading import Note
from retinakit.datasets.dataset import Dataset
from retinakit.datasets.listing import SPLITS
from retinakit.datasets.targets import Task
from retinakit.imaging.preprocessing import is_blank
from retinakit.models.card import Card
from retinakit.models.outliers import appearance
from retinakit.predictions.writing import (
    failed,
    passed_through,
    predicted,
    renamed,
    result_columns,
)
from retinakit.tables.spreadsheet import write_table
from retinakit.training.folder import card_of, unstandardise, write_model
from retinakit.training.processes import once
from retinakit.training.recipe import Recipe
from retinakit.training.supervised.member import Member, TrainingJob, ensemble_logits
from retinakit.training.supervised.objective import Objective
from retinakit.training.supervised.run import train_members

Row: TypeAlias = dict[str, object]


@dataclass(frozen=True)
class TrainedModel:
    """The networks that a recipe has trained, with their card."""

    job: TrainingJob
    members: list[Member]
    rivals: list[Member]
    card: Card
    """It lists no graphs until the model is exported."""

    @property
    def notes(self) -> list[str]:
        """What belongs with the model's figures."""
        calibration = self.card.calibration
        notes = [
            f"{name!r} is predicted from a probability of {calibration.thresholds['referable']:.3g}"
            ", which best separates the validation rows."
            for name in calibration.referable_classes
        ]
        return notes + [
            f"The starting encoder {member.backbone.name} was trained on {', '.join(seen)}. "
            "Test images from its training rows would flatter these figures."
            for member in self.members
            if (seen := member.backbone.training_data)
        ]

    def predictions(self, rows: Sequence[int]) -> list[Row]:
        """The rows of a predictions table for these places in the dataset."""
        dataset, card, first = self.job.dataset, self.card, self.members[0]
        others = [name for name in dataset.table.columns if name not in dataset.target.columns]
        names = passed_through(card, [*dataset.target.columns, *others])
        names = {name: names[name] for name in others}
        columns = ["image", *_truth(dataset, 0), *result_columns(card), *names.values()]
        given, table = dataset.table.iloc[list(rows)].to_dict("records"), []
        outputs = ensemble_logits(self.members, rows)
        for row, cells, logits in zip(rows, given, outputs, strict=True):
            if is_blank(square := first.squares[row]):
                answer = failed(card, Note.BLANK)
            else:
                answer = predicted(card, logits, appearance(square))
            whole = renamed(cells, names) | _truth(dataset, row) | answer
            table.append({name: whole[name] for name in columns})
        return table

    def exported(self, folder: Path) -> Self:
        """Write the model folder, and give the model with that folder's card."""
        return replace(self, card=once(lambda: write_model(self.members, self.card, folder)))

    def write_history(self, path: Path) -> None:
        """Write a row for each validation, the rivals' first."""
        rows: list[Row] = [
            {
                "backbone": member.backbone.name,
                "stage": check.stage,
                "epoch": f"{check.epoch:.4g}",
                "train_loss": check.train_loss,
                **{f"val_{name}": check.figures.get(name) for name in ("loss", "auroc", "f1")},
                "kept": kept and check is member.best,
            }
            for group, kept in ((self.rivals, False), (self.members, True))
            for member in group
            for check in member.history
        ]
        write_table(path, list(rows[0]), rows)


def train_on_labels(
    dataset: Dataset, recipe: Recipe, *, work: Path, cache: Path, say: Callable[[str], object]
) -> TrainedModel:
    """Follow the recipe on the dataset's train and val rows, with checkpoints in `work`."""
    train, val, test = (np.flatnonzero(dataset.table["split"] == name).tolist() for name in SPLITS)
    objective = Objective(dataset.take(train), recipe.loss)
    job = TrainingJob(dataset, train, val, test, recipe, objective, work, cache, say)
    members, rivals = train_members(job)
    for member in members:
        unstandardise(member)
    return TrainedModel(job, members, rivals, card_of(members))


def _truth(dataset: Dataset, row: int) -> dict[str, object]:
    target, truth = dataset.target, dataset.truth[row]
    if target.task is Task.MULTILABEL:
        cells = (None if np.isnan(value) else int(value) for value in truth)
        return {f"label_{name}": cell for name, cell in zip(target.classes, cells, strict=True)}
    return {"label": f"{truth:.15g}" if target.task is Task.REGRESSION else target.classes[truth]}
