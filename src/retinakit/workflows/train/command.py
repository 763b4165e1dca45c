"""`retinakit train`: labelled images to a model folder, its test predictions and a report."""

from collections.abc import Callable, Sequence
from pathlib import Path

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.inputs import StrPath
from retinakit.imaging.oct import Slices
from retinakit.training.recipe import AnyRecipe, read_recipe
from retinakit.workflows.extras import require_training


def train(
    data: StrPath | Dataset,
    *,
    out: StrPath,
    label: str | Sequence[str] = (),
    task: str | None = None,
    backbone: StrPath | None = None,
    recipe: StrPath | AnyRecipe = "default",
    seed: int | None = None,
    minutes: float | None = None,
    mapping: StrPath | None = None,
    slices: Slices = "middle",
    splits: Sequence[str] | None = None,
    cache: StrPath | None = None,
    device: str | None = None,
    report: bool = True,
    overwrite: bool = False,
    say: Callable[[str], object] = print,
) -> Path:
    """Train, or go on with an interrupted run in `out`; gives the model folder.

    `backbone`, `seed`, `minutes` and `mapping` replace the recipe's; 0 minutes trains the head
    alone. `splits` gives every row "train", "val", "test" or "" to leave it out, in place of the
    data's own and with no search for copies. Runs that share a `cache` folder share crops and
    frozen features. `say` gets each line of progress.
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
    request = Request(
        data=data if isinstance(data, Dataset) else Path(data),
        out=Path(out),
        labels=[label] if isinstance(label, str) else list(label),
        task=task,
        slices=slices,
        splits=splits,
        cache=Path(cache) if cache else None,
        device=device,
        report=report,
        overwrite=overwrite,
        say=say,
    )
    carry_out(request, chosen)
    return request.out / "model"
