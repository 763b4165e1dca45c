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

from retinakit.errors import RetinakitError
from retinakit.imaging.preprocessing import InferenceViews, PreprocessingMethod
from retinakit.settings import Settings, faults_named, read_toml

RECIPES = Path(__file__).with_name("recipes")


def _compilable(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


Regex: TypeAlias = Annotated[str, AfterValidator(_compilable)]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]


class Optimisation(Settings):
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


class Phase(Settings):
    sizes: list[PositiveInt] = Field(min_length=1)
    """Taken in turn, a step each."""
    steps: PositiveInt
    steadied: bool = True
    """Whether inputs are steadied against compression, as they always are in screening."""
    twins: NonNegativeInt = 0
    """Places in a batch for second copies of its images, which should get the same answers."""


class Round(Settings):
    """One rise and fall of the learning rate."""

    phases: list[Phase] = Field(min_length=1)
    shaded: bool = True
    """Whether photographs are also lit unevenly, darkened and given dust."""


class Credited(Settings):
    credit: str
    terms: str
    oedema: tuple[str, str] | None = None
    """A column, and its value for macular oedema; other values mean none. For testing only."""


class Source(Credited):
    shares: list[PositiveFloat] = Field(min_length=1)
    """Of the examples drawn, by round; the last repeats."""
    resampling_power: float = Field(default=0.0, ge=0, le=1)
    """A label n times rarer is drawn n ** power times as often (Cen 2021 used 0.68)."""


class Rebalancing(Settings):
    source: str
    """One that names a single condition for each photograph, and has all 39."""
    blend: float = Field(ge=0, le=1)
    common: PositiveInt
    rarity_power: float = Field(ge=0)
    """A class with n times fewer photographs than `common` gets n ** power times the odds."""


class Sizes(Settings):
    """In pixels across the field."""

    first_look: int = Field(gt=0, multiple_of=32)
    second_look: int = Field(gt=0, multiple_of=32)
    lesions: int = Field(gt=0, multiple_of=16)


class Lesions(Settings):
    rounds: list[tuple[PositiveInt, PositiveFloat]] = Field(min_length=1)
    """The steps and learning rate of each. Whole photographs are searched between rounds."""
    layers: dict[str, tuple[list[str], list[str]]] = Field(min_length=1)
    """By source, the mask columns of red lesions and of bright ones."""


class Disc(Settings):
    views: PositiveInt
    """Of each outlined photograph."""
    steps: PositiveInt
    masks: dict[str, str] = Field(min_length=1)
    """By source, the mask column."""

    @property
    def layers(self) -> dict[str, list[list[str]]]:
        return {source: [[column]] for source, column in self.masks.items()}


class Judging(Settings):
    doubtful: tuple[Share, Share] = (0.2, 0.6)
    decisive: Share = 0.6
    """With `doubtful`, which photographs get a second look: see `Judgement`."""
    passing: Share = 0.998
    """Of validation photographs, those taken for a fundus."""
    usual: Share = 0.995
    """Of healthy validation eyes, those not referred merely for being unusual."""


class ScreenerRecipe(Settings):
    task: Literal["screening"]
    name: str
    backbone: str
    pretrained: bool = True
    seed: NonNegativeInt = 0
    mapping: Path
    referral_sensitivity: float = Field(gt=0, lt=1)
    optimisation: Optimisation
    rebalancing: Rebalancing | None = None
    quantisation_samples: PositiveInt = 256
    """Training images that set the int8 ranges."""
    rounds: list[Round] = Field(min_length=1)
    sizes: Sizes
    lesions: Lesions
    disc: Disc
    judging: Judging = Judging()
    readout_samples: PositiveInt = 400
    """Training photographs for each of the linear readouts."""
    sources: dict[str, Source] = Field(min_length=1)
    other_sources: dict[str, Credited] = Field(default_factory=dict)
    """Those that only outline discs, or are only tested on."""

    @property
    def every_source(self) -> dict[str, Credited]:
        return {**self.sources, **self.other_sources}


class Split(Settings):
    """Drawn only where the data gives none."""

    val: float = Field(default=0.15, gt=0, lt=1)
    test: float = Field(default=0.15, ge=0, lt=1)
    by_date: str = ""
    """A column of dates: the earliest rows train and the latest test."""


class Images(Settings):
    sizes: list[PositiveInt] = Field(default_factory=list)
    """The first that the time budget allows; the backbone's own if there is none."""
    method: PreprocessingMethod = "field"
    modality: Literal["auto", "fundus", "other"] = "auto"
    """Only fundus photographs have their field cut out."""
    zoom: float = Field(default=1.0, ge=1, le=2)
    views: InferenceViews = "single"


class Augmentation(Settings):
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
        barred = self.unless and re.search(self.unless, architecture)
        return bool(re.search(self.only, architecture)) and not barred


class Recipe(Settings):
    """For a user's own labels, of whatever kind."""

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


AnyRecipe: TypeAlias = Recipe | ScreenerRecipe | AdaptationRecipe


def read_recipe(source: str | Path | AnyRecipe, **changes: Any) -> AnyRecipe:
    """From a name, a file or another recipe. `changes` other than None replace top-level keys."""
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
    if "task" in content:
        kind = ScreenerRecipe if "sources" in content else AdaptationRecipe
    changes = {key: value for key, value in changes.items() if value is not None}
    if kind is Recipe and "backbone" in changes:
        changes["backbones"] = [changes.pop("backbone")]
    if foreign := [key for key in changes if key not in kind.model_fields]:
        raise RetinakitError(f"The recipe {path.stem} has no use for --{foreign[0]}.")
    with faults_named(path):
        return kind.model_validate(content | changes)
