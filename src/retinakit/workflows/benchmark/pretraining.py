"""Pretrain a study's backbone, out of sight of every image that will judge it."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.targets import Task
from retinakit.tables.source import Source
from retinakit.training.pretraining.recipe import PretrainingRecipe
from retinakit.workflows.pretrain.run import Request, carry_out


def pretrain_for_study(
    recipe: PretrainingRecipe,
    out: Path,
    dataset: Dataset,
    *,
    unlabelled: Sequence[Source],
    external: Sequence[Dataset],
    cache: Path,
    device: str | None,
    say: Callable[[str], object],
) -> None:
    """Pretrain on the `dataset`'s training rows and on `unlabelled`, unless that is done."""
    # The other rows are listed too, which keeps them out even if `unlabelled` holds them.
    splits = ["train" if split == "train" else "test" for split in dataset.table["split"]]
    own = _rows(dataset, split=splits)
    if dataset.target.task not in (Task.MULTILABEL, Task.REGRESSION):
        own["label"] = [dataset.target.classes[place] for place in dataset.truth]
    listed = pd.concat([own, *(_rows(rows, split="test") for rows in external)], ignore_index=True)
    listing = Source(dataset.source.with_name(f"{dataset.source.stem}-training-rows"), listed)
    # The study has claimed `out`.
    request = Request(
        [listing, *unlabelled],
        out,
        cache=cache,
        device=device,
        overwrite=True,
        say=say,
        keep_finished=True,
    )
    carry_out(request, recipe)


def _rows(dataset: Dataset, *, split: str | list[str]) -> pd.DataFrame:
    slices = dataset.table[[name for name in ("slice",) if name in dataset.table]]
    return slices.assign(image=[str(path.resolve()) for path in dataset.paths], split=split)
