"""A recipe: everything that decides a training run, as TOML that users can copy."""

from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from retinakit.errors import RetinakitError
from retinakit.settings import Settings, faults_named, read_toml

RECIPES = Path(__file__).with_name("recipes")


class Optimisation(Settings):
    batch: PositiveInt
    learning_rate: PositiveFloat
    head_learning_rate: PositiveFloat
    layer_decay: float = Field(1.0, gt=0, le=1)
    weight_decay: float = Field(0.05, ge=0)
    drop_path: float = Field(0.0, ge=0, lt=1)
    warm_up_steps: NonNegativeInt = 0
    frozen: str = ""
    """A regular expression for the names of encoder parameters that are not trained."""


class Phase(Settings):
    size: PositiveInt
    steps: PositiveInt


class Source(Settings):
    share: PositiveFloat
    """Of the examples drawn."""
    resampling_power: float = Field(0.0, ge=0, le=1)
    """A label n times rarer is drawn n ** power times as often (Cen 2021 used 0.68)."""
    credit: str
    terms: str


class Quantisation(Settings):
    samples: PositiveInt
    """Training images that set the int8 ranges."""
    keep_float: str = ""
    """A regular expression for the names of layers that stay in float32."""


class ScreenerRecipe(Settings):
    task: Literal["screening"]
    name: str
    backbone: str
    pretrained: bool = True
    seed: NonNegativeInt = 0
    mapping: Path
    referral_sensitivity: float = Field(gt=0, lt=1)
    optimisation: Optimisation
    quantisation: Quantisation
    phases: list[Phase] = Field(min_length=1)
    sources: dict[str, Source] = Field(min_length=1)


def read_recipe(name_or_path: str | Path) -> ScreenerRecipe:
    known = {path.stem: path for path in RECIPES.glob("*.toml")}
    path = known.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise RetinakitError(
            f"No recipe {name_or_path}. Give a TOML file or one of {sorted(known)}."
        )
    with faults_named(path):
        recipe = ScreenerRecipe.model_validate(read_toml(path))
    return recipe.model_copy(update={"mapping": path.parent / recipe.mapping})
