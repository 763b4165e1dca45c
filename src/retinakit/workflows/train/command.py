"""`retinakit train`: labelled images to a model folder, its test predictions and a report."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from retinakit.datasets.dataset import Dataset
from retinakit.files import StrPath
from retinakit.imaging.oct import Slices
from retinakit.tables.results import read_results
from retinakit.tables.source import SourceLike, as_source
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
        data=data if isinstance(data, Dataset) else as_source(data, image=image, images=images),
        out=Path(out),
        labels=as_names(label),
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
