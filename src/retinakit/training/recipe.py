"""A recipe: everything that decides a training run, as TOML that users can copy."""

import re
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

from retinakit.datasets.sources import SourceColumns
from retinakit.errors import RetinakitError
from retinakit.imaging.preprocessing import InferenceViews, PreprocessingMethod
from retinakit.settings import Settings, faults_named, read_toml
from retinakit.training.segmentation.recipe import SegmentationRecipe

RECIPES = Path(__file__).with_name("recipes")


def _compilable(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


Regex: TypeAlias = Annotated[str, AfterValidator(_compilable)]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]


class Optimisation(Settings):
    """The optimiser's settings, and the layers that it leaves alone."""

    batch: PositiveInt
    learning_rate: PositiveFloat
    head_learning_rate: PositiveFloat
    layer_decay: float = Field(default=1.0, gt=0, le=1)
    weight_decay: float = Field(default=0.05, ge=0)
    drop_path: float = Field(default=0.0, ge=0, lt=1)
    warm_up_steps: NonNegativeInt = 0
    frozen: Regex = ""
    """A regular expression for the names of encoder parameters that are not trained."""
    betas: tuple[Share, Share] = (0.9, 0.99)
    lookahead: NonNegativeInt = 0
    """Steps between Lookahead's pulls towards its slow weights; 0 for none."""


class ScreenerSource(Settings):
    """A folder with a labels.csv, and the columns that say more than its diagnoses."""

    credit: str
    terms: str
    share: NonNegativeFloat = 0.0
    """Of the photographs drawn in training. A source with none is only tested on."""
    resampling_power: Share = 0.0
    """A label n times rarer is drawn n ** power times as often (Cen 2021 used 0.68)."""
    columns: SourceColumns = SourceColumns()


class ScreenerRecipe(Settings):
    """Trains a screener from several labelled sources."""

    task: Literal["screening"]
    name: str
    backbone: str
    """A convolutional timm network, or a screener whose training is to go on."""
    pretrained: bool = True
    teacher: str | None = None
    """A screener that supplies the outlines, sides and conditions that a source does not record."""
    seed: NonNegativeInt = 0
    mapping: Path
    size: int = Field(gt=0, multiple_of=32)
    steps: PositiveInt
    optimisation: Optimisation
    referral_sensitivity: float = Field(gt=0, lt=1)
    """What the referral threshold reaches on the validation rows of every source."""
    threshold_sources: list[str] = Field(default_factory=list)
    """Those that set the referral threshold, if not all."""
    urgent_specificity: float = Field(default=0.98, gt=0, lt=1)
    """The share of healthy validation eyes that stay below the threshold for urgency."""
    history: str = ""
    """For the card: how the weights came about, beyond what this recipe shows."""
    sources: dict[str, ScreenerSource] = Field(min_length=1)


class Split(Settings):
    """The shares of the splits, which are drawn only where the data gives none."""

    val: float = Field(default=0.15, gt=0, lt=1)
    test: float = Field(default=0.15, ge=0, lt=1)
    by_date: str = ""
    """A column of dates: the earliest rows train and the latest test."""


class Images(Settings):
    """How pictures are preprocessed, and which views are predicted on."""

    sizes: list[PositiveInt] = Field(default_factory=list)
    """The first that the time budget allows; the backbone's own if there is none."""
    method: PreprocessingMethod = "field"
    modality: Literal["auto", "fundus", "other"] = "auto"
    """Only fundus photographs have their field cut out."""
    zoom: float = Field(default=1.0, ge=1, le=2)
    views: InferenceViews = "single"


class Augmentation(Settings):
    """The random changes to training images."""

    camera: bool = False
    """Vary a cropped field as cameras do, in place of the next six settings."""
    mirror: Share = 0.5
    upside_down: Share = 0.0
    rotation: NonNegativeFloat = 0.0
    shift: Share = 0.0
    scale: float = Field(default=0.0, ge=0, lt=1)
    brightness: Share = 0.0
    smallest_crop: float = Field(default=1.0, gt=0, le=1)
    rand_augment: str = Field(default="", pattern=r"^(rand(-(m|n|mstd|mmax|inc|p)[\d.]+)*)?$")
    erasing: Share = 0.0
    mixing: Share = 0.0
    """The share of batches that are mixed, by MixUp or CutMix with equal odds."""
    mixup_alpha: PositiveFloat = 0.2
    cutmix_alpha: PositiveFloat = 1.0


class Loss(Settings):
    """Label smoothing and class weights."""

    smoothing: float = Field(default=0.0, ge=0, lt=1)
    positive_weight: PositiveFloat = 1.0
    rarity_power: Share = 0.0
    """A case of a class n times rarer weighs n ** power times as much."""
    order_weight: NonNegativeFloat = 0.0
    """Of the ranked probability score, by which a far grade is a worse mistake than a near one."""


class Stage(Optimisation):
    """Passes over the training images, starting from the best weights so far."""

    epochs: PositiveInt
    warm_up_epochs: NonNegativeFloat = 0.0
    final_learning_rate: NonNegativeFloat = 0.0
    epoch_rates: list[PositiveFloat] = Field(default_factory=list)
    """Factors on the learning rates by epoch, in place of the cosine. The last repeats."""
    patience: PositiveInt | None = None
    clip: PositiveFloat | None = None
    refit_head: bool = False
    """End by tuning the head afresh on the new features, if the time budget can spare a pass."""
    only: Regex = ""
    unless: Regex = ""
    """With `only`, regular expressions for the timm architectures that take this stage."""

    def applies_to(self, architecture: str) -> bool:
        """Whether a timm architecture takes this stage."""
        barred = self.unless and re.search(self.unless, architecture)
        return bool(re.search(self.only, architecture)) and not barred


class Recipe(Settings):
    """Trains a model on a user's own labels, of whatever kind."""

    name: str
    backbones: list[str] = Field(min_length=1)
    combine: Literal["best", "ensemble"] = "best"
    pretrained: bool = True
    seed: NonNegativeInt = 0
    probe: bool = False
    """Begin by tuning the head on frozen features."""
    minutes: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """For the whole run: the stages are shortened to fit."""
    select_by: Literal["loss", "auroc", "f1"] = "loss"
    resampling_power: list[Share] = Field(default_factory=lambda: [0.0], min_length=1)
    """A class n times rarer is drawn n ** power times as often. By epoch; the last repeats."""
    split: Split = Split()
    images: Images = Images()
    augmentation: Augmentation = Augmentation()
    loss: Loss = Loss()
    stages: list[Stage] = Field(default_factory=list)


class AdaptationRecipe(Settings):
    """Fits an existing screener to a clinic's labels."""

    task: Literal["screening"]
    name: str
    backbone: str = "bundled"
    seed: NonNegativeInt = 0
    mapping: Path | None = None
    """Needed unless the labels are condition ids."""
    referral_sensitivity: float = Field(gt=0, lt=1)
    fewest_cases: PositiveInt = 5
    """A condition with fewer training cases keeps its old output."""
    split: Split = Split()


AnyRecipe: TypeAlias = Recipe | ScreenerRecipe | AdaptationRecipe | SegmentationRecipe


def read_recipe(source: str | Path | AnyRecipe, **changes: Any) -> AnyRecipe:
    """Read a name, a file or another recipe. `changes` other than None replace its keys."""
    if isinstance(source, AnyRecipe):
        path, content = Path(source.name), source.model_dump()
    else:
        known = {path.stem: path for path in RECIPES.glob("*.toml")}
        path = known.get(str(source), Path(source))
        if not path.is_file():
            raise RetinakitError(f"No recipe {source}. Give a TOML file or one of {sorted(known)}.")
        content = read_toml(path)
        if isinstance(content.get("mapping"), str):
            content["mapping"] = path.parent / content["mapping"]
    kind: type[AnyRecipe] = Recipe
    if content.get("task") == "segmentation":
        kind = SegmentationRecipe
    elif "task" in content:
        kind = ScreenerRecipe if "sources" in content else AdaptationRecipe
    changes = {key: value for key, value in changes.items() if value is not None}
    if kind is Recipe and "backbone" in changes:
        changes["backbones"] = [changes.pop("backbone")]
    if foreign := [key for key in changes if key not in kind.model_fields]:
        raise RetinakitError(f"The recipe {path.stem} has no use for --{foreign[0]}.")
    with faults_named(path):
        return kind.model_validate(content | changes)
