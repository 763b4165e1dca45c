"""Everything that decides a pretraining run: a method's published settings, and changes to them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from retinakit.errors import RetinakitError
from retinakit.settings import Settings, faults_named, read_toml
from retinakit.training.recipe import Share

_RECIPES = Path(__file__).with_name("recipes")


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if not 0 < ends[0] <= ends[1]:
        raise ValueError("give the smallest and the largest share, both above 0")
    return ends


Areas: TypeAlias = Annotated[tuple[Share, Share], AfterValidator(_rising)]
Hidden: TypeAlias = Annotated[float, Field(gt=0, lt=1)]


class ViewSettings(Settings):
    """How the random views of an image are cropped and recoloured."""

    area: Areas
    """Of the picture, in a full-size view."""
    small: NonNegativeInt = 0
    """Further views at 3/7 of the size, for SwAV and DINO."""
    small_area: Areas = (0.05, 0.4)
    jitter: tuple[Share, Share, Share, Share] = (0, 0, 0, 0)
    """The greatest change of brightness, contrast, saturation and hue."""
    grey: Share = 0.0
    blur: list[Share] = Field(default_factory=lambda: [0.0], min_length=1)
    solarise: list[Share] = Field(default_factory=lambda: [0.0], min_length=1)
    """With `blur`, the odds for each view in turn; the last repeats."""


class PretrainingRecipe(Settings):
    """The settings that all methods share."""

    method: str
    backbone: str
    pretrained: bool = True
    seed: NonNegativeInt = 0
    size: int | None = Field(default=None, ge=32)
    """The backbone's own if there is none."""
    modality: Literal["auto", "fundus", "other"] = "auto"
    epochs: PositiveInt
    warm_up_epochs: NonNegativeFloat
    batch: int | None = Field(default=None, ge=2)
    """Over all processes. If there is none, `full_batch` or what a small collection allows."""
    full_batch: int = Field(ge=2)
    learning_rate: PositiveFloat
    """The peak at `full_batch`. Other batches scale it by the square root of their ratio."""
    optimizer: Literal["adamw", "lars"] = "adamw"
    adamw_below: NonNegativeInt = 0
    """A smaller batch than this takes AdamW, at a rate that suits it, in place of LARS."""
    betas: tuple[Hidden, Hidden] = (0.9, 0.999)
    weight_decay: NonNegativeFloat
    final_weight_decay: NonNegativeFloat | None = None
    clip: PositiveFloat | None = None
    monitored: NonNegativeInt = 500
    """The most images whose features are checked as training goes on."""
    views: ViewSettings


class MaeRecipe(PretrainingRecipe):
    """The settings of a masked autoencoder."""

    mask_ratio: Hidden | None = None
    """If there is none, 0.75 for fundus photographs and 0.85 for anything else."""
    normalised_targets: bool
    decoder_depth: PositiveInt
    """Of a new decoder; one that comes with the backbone keeps its own."""


class JointRecipe(PretrainingRecipe):
    """The settings of SimCLR, SwAV, DINO and MoCo."""

    temperature: PositiveFloat
    hidden: PositiveInt
    outputs: int = Field(ge=2)
    """The head's widths. SwAV's and DINO's outputs are prototypes."""
    momentum: Share = 0.0
    """At which DINO's and MoCo's teacher starts."""


def read_pretraining_recipe(
    changes: Mapping[str, Any], file: Path | None = None
) -> PretrainingRecipe:
    """The method's own recipe, under a `file`'s keys, under the `changes` that are not None."""
    given = (read_toml(file) if file else {}) | {k: x for k, x in changes.items() if x is not None}
    known = {path.stem: path for path in sorted(_RECIPES.glob("*.toml"))}
    wanted = given.get("method", "mae")
    method = re.sub(r"[-_ ]|v3$", "", str(wanted).casefold())
    if method not in known:
        raise RetinakitError(f"The method {wanted!r} is not one of {', '.join(known)}.")
    content = read_toml(known[method])
    if isinstance(given.get("views"), dict):
        given["views"] = content["views"] | given["views"]
    with faults_named(file or Path(method)):
        kind = MaeRecipe if method == "mae" else JointRecipe
        recipe = kind.model_validate(content | given | {"method": method})
        if recipe.views.small and method not in ("swav", "dino"):
            raise ValueError("views.small: only SwAV and DINO take small views")
    return recipe
