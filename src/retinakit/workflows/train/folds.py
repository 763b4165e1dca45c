"""`train --folds`: predict every row with a model that saw nothing of its group."""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.splits import holdout, k_fold
from retinakit.imaging.oct import Slices
from retinakit.training.files import written_whole
from retinakit.training.processes import once
from retinakit.training.recipe import Recipe
from retinakit.workflows.train.labels import Row, train_on_labels
from retinakit.workflows.train.splits import describe_splits, noting_untaught, with_slices


def cross_validate(
    dataset: Dataset,
    recipe: Recipe,
    folds: int,
    slices: Slices,
    work: Path,
    cache: Path,
    say: Callable[[str], object],
) -> list[Row]:
    """Out-of-fold predictions in the dataset's order, whatever splits it gives.

    Each fold's model is chosen on validation rows that are drawn from the other folds.
    """
    fold_of = k_fold(dataset, folds, seed=recipe.seed) + 1
    dataset = replace(dataset, table=dataset.table.assign(fold=fold_of.astype(str)), notes=())
    dataset = once(partial(with_slices, dataset, slices))
    predicted: dict[int, Row] = {}
    for fold in range(1, folds + 1):
        held = (dataset.table["fold"] == str(fold)).to_numpy()
        folder, record = work / f"fold-{fold}", work / f"fold-{fold}.json"
        if not once(record.exists):
            rows = _with_test(dataset, np.where(held, "test", "train").tolist(), recipe)
            say(f"Fold {fold} of {folds}. {describe_splits(rows)}")
            folder.mkdir(exist_ok=True)
            model = train_on_labels(rows, recipe, work=folder, cache=cache, say=say)
            once(partial(_finish, model.predictions(model.job.test), record, folder))
        places = np.flatnonzero(held).tolist()
        predicted.update(zip(places, json.loads(record.read_bytes()), strict=True))
    name = f"{recipe.name}, {folds} folds"
    return [predicted[place] | {"model": name} for place in range(len(dataset))]


def _with_test(dataset: Dataset, splits: list[str], recipe: Recipe) -> Dataset:
    given = replace(dataset, table=dataset.table.assign(split=splits))
    drawn = holdout(given, val=recipe.split.val, test=0, seed=recipe.seed)
    return noting_untaught(replace(dataset, table=dataset.table.assign(split=drawn)))


def _finish(rows: list[Row], record: Path, checkpoints: Path) -> None:
    with written_whole(record) as partial_record:
        partial_record.write_text(json.dumps(rows))
    shutil.rmtree(checkpoints)
