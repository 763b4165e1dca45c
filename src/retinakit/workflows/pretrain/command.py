"""`retinakit pretrain`: unlabelled images to a backbone, and a report on how it learnt."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from retinakit.files import StrPath
from retinakit.imaging.oct import Slices
from retinakit.tables.source import Sources, as_sources
from retinakit.training.pretraining.recipe import read_pretraining_recipe
from retinakit.workflows.arguments import as_path
from retinakit.workflows.extras import require_training

if TYPE_CHECKING:
    from retinakit.workflows.pretrain.run import Pretrained


def pretrain(
    paths: Sources,
    *,
    out: StrPath,
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    method: str | None = None,
    backbone: StrPath | None = None,
    epochs: int | None = None,
    from_scratch: bool = False,
    size: int | None = None,
    batch: int | None = None,
    accumulate: int | None = None,
    seed: int | None = None,
    recipe: StrPath | None = None,
    label: str | None = None,
    slices: Slices = "middle",
    cache: StrPath | None = None,
    device: str | None = None,
    overwrite: bool = False,
    say: Callable[[str], object] = print,
) -> "Pretrained":
    """Pretrain, or go on with an interrupted run in `out`, which then serves as a `backbone`.

    `method` is "mae" (the default), "simclr", "swav", "dino" or "moco". The TOML file `recipe`
    changes its published settings, and the arguments before it change those. `accumulate` is the
    passes a step, by default as few as memory allows. `label` names the column that the monitor
    uses. Images of a val or test split are never trained on.
    """
    require_training("Pretraining")
    from retinakit.workflows.pretrain.run import PretrainingRequest, carry_out

    changes = {
        "method": method,
        "backbone": backbone and str(backbone),
        "epochs": epochs,
        "pretrained": False if from_scratch else None,
        "size": size,
        "batch": batch,
        "seed": seed,
    }
    request = PretrainingRequest(
        as_sources(paths, image=image, images=images),
        Path(out),
        accumulate=accumulate,
        label=label,
        slices=slices,
        cache=as_path(cache),
        device=device,
        overwrite=overwrite,
        say=say,
    )
    return carry_out(request, read_pretraining_recipe(changes, as_path(recipe)))
