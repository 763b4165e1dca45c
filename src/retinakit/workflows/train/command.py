"""`retinakit train`: labelled images to a model folder, its test predictions and a report."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.segmentation import mask_columns
from retinakit.files import StrPath
from retinakit.imaging.oct import Slices
from retinakit.tables.reading import read_table
from retinakit.tables.results import read_results
from retinakit.tables.source import Source, SourceLike, as_source
from retinakit.training.recipe import AnyRecipe, read_recipe
from retinakit.workflows.arguments import as_names, as_path
from retinakit.workflows.extras import require_training

if TYPE_CHECKING:
    _LocalPath = Path
else:
    _LocalPath = type(Path())  # `Path` itself cannot be subclassed before Python 3.12


class Trained(_LocalPath):
    """The result of `train`: the path of its model folder, with the predictions beside it."""

    @property
    def table(self) -> pd.DataFrame:
        """The test or out-of-fold predictions; without any, those of the validation rows."""
        test = self.parent / "predictions.csv"
        return read_results(test if test.exists() else self.parent / "validation.csv")


def train(
    data: SourceLike | Dataset,
    *,
    out: StrPath | None = None,
    label: str | Sequence[str] = (),
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    task: str | None = None,
    backbone: StrPath | None = None,
    recipe: StrPath | AnyRecipe = "default",
    seed: int | None = None,
    minutes: float | None = None,
    folds: int | None = None,
    mapping: StrPath | None = None,
    slices: Slices = "middle",
    splits: Sequence[str] | None = None,
    cache: StrPath | None = None,
    device: str | None = None,
    report: bool = True,
    overwrite: bool = False,
    say: Callable[[str], object] = print,
) -> Trained:
    """Train on a table, a DataFrame or class folders, or go on with an interrupted run in `out`.

    Without `out`, the results go to a new temporary folder. `backbone`, `seed`, `minutes` and
    `mapping` replace the recipe's; 0 minutes trains the head alone. `folds` predicts every row by
    cross-validation. `splits` gives every row "train", "val", "test" or "" to leave it out, in
    place of the data's own. Runs that share a `cache` folder share crops and frozen features.
    `say` gets each line of progress.
    """
    require_training("Training")
    from retinakit.workflows.train.dispatch import Request, carry_out

    labels = as_names(label)
    if not isinstance(data, Dataset):
        data = as_source(data, image=image, images=images)
        if recipe == "default" and _asks_for_masks(data, labels, task):
            recipe = "segmentation"
    chosen = read_recipe(
        recipe if isinstance(recipe, AnyRecipe) else Path(recipe),
        backbone=backbone and str(backbone),
        seed=seed,
        minutes=minutes,
        mapping=mapping,
    )
    if out is None:
        out = tempfile.mkdtemp(prefix="retinakit-")
        say(f"Writing to {out}, which is temporary. To keep the model, give out=.")
    request = Request(
        data=data,
        out=Path(out),
        labels=labels,
        task=task,
        slices=slices,
        splits=None if splits is None else list(map(str, splits)),
        folds=folds,
        cache=as_path(cache),
        device=device,
        report=report,
        overwrite=overwrite,
        say=say,
    )
    carry_out(request, chosen)
    return Trained(request.out, "model")


def _asks_for_masks(data: Source, labels: list[str], task: str | None) -> bool:
    """Whether the task, or else the columns to learn from, are about mask files."""
    if task:
        return task == "segmentation"
    if data.frame is None and data.path.is_dir():
        data = as_source(data.path / "labels.csv")
    if len(mask_columns(labels)) < len(labels) or (data.frame is None and not data.path.is_file()):
        return False
    table = read_table(data, required=labels)
    if "label" in table and not labels:
        return False
    # A column such as has_mask holds classes, not files.
    columns = mask_columns(labels or table.columns).values()
    return any(table[name].str.contains(r"\.[A-Za-z]\w+$").any() for name in columns)
