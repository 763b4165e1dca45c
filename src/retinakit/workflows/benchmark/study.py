"""A study file: which backbones are compared, on what, and how."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, model_validator

from retinakit.errors import RetinakitError
from retinakit.settings import Settings, faults_named, read_toml
from retinakit.stats.comparison.paired import PValueCorrection
from retinakit.stats.resampling import MAX_DRAWS
from retinakit.training.pretraining.recipe import PretrainingRecipe, read_pretraining_recipe
from retinakit.training.recipe import Recipe, read_recipe
from retinakit.workflows.evaluate import file_name

STUDIES = Path(__file__).with_name("studies")


class Statistics(Settings):
    """A study's options for `evaluate`."""

    correction: PValueCorrection = PValueCorrection.HOLM
    draws: int = Field(default=1000, ge=0, le=MAX_DRAWS)
    by: list[str] = Field(default_factory=list)
    positive: list[str] = Field(default_factory=list)


class Study(Settings):
    """The keys of a study file."""

    name: str
    data: Path | None = None
    label: str | list[str] = Field(default_factory=list)
    task: str | None = None
    recipe: str = "frozen"
    changes: dict[str, Any] = Field(default_factory=dict)
    """Top-level keys of the recipe to replace."""
    backbones: list[str] = Field(default_factory=list)
    pretrain: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Further backbones to pretrain first: by name, the keys of a pretraining recipe."""
    unlabelled: list[Path] = Field(default_factory=list)
    """What they learn from besides the training rows."""
    folds: int | None = Field(None, ge=2, le=20)
    """Each takes a turn as validation, among the rows outside the holdout."""
    seeds: list[NonNegativeInt] = Field(default_factory=list)
    """In place of folds: runs on one split."""
    fractions: list[Annotated[float, Field(gt=0, le=1)]] = Field(default_factory=list)
    """Of the training rows, each a further set of runs."""
    external: dict[str, Path] = Field(default_factory=dict)
    statistics: Statistics = Statistics()
    notes: list[str] = Field(default_factory=list)
    """Shown at the top of the report."""

    @model_validator(mode="after")
    def _unambiguous(self) -> Self:
        if self.folds and self.seeds:
            raise ValueError("give folds or seeds, not both")
        if not self.names:
            raise ValueError("give backbones, or some to pretrain")
        for names in (self.names, self.external, map(str, self.seeds)):
            plain = [file_name(name).casefold() for name in names]
            if repeated := [name for name in plain if plain.count(name) > 1]:
                raise ValueError(f"{repeated[0]} is given twice")
        return self

    @property
    def names(self) -> list[str]:
        """The names of all backbones, with those to pretrain last."""
        return [*self.backbones, *self.pretrain]

    def recipes(self, folder: Path) -> dict[str, Recipe]:
        """Each backbone's recipe. A name that is a file or a folder in `folder` means that."""
        return {name: self.recipe_for(_found(folder, name), folder) for name in self.backbones}

    def pretraining_recipes(self, folder: Path) -> dict[str, PretrainingRecipe]:
        """The recipe of each backbone that is pretrained first."""
        recipes = {}
        for name, changes in self.pretrain.items():
            try:
                recipe = read_pretraining_recipe(changes)
            except RetinakitError as error:
                raise RetinakitError(f"pretrain.{name}: {error}") from None
            recipes[name] = recipe.model_copy(update={"backbone": _found(folder, recipe.backbone)})
        return recipes

    def recipe_for(self, backbone: str, folder: Path) -> Recipe:
        """The study's training recipe, for one backbone."""
        # A folder of results may well be named after the recipe.
        source = _found(folder, self.recipe) if (folder / self.recipe).is_file() else self.recipe
        recipe = read_recipe(source, **self.changes)
        if not isinstance(recipe, Recipe):
            raise RetinakitError(f"The recipe {self.recipe} trains no classifier or regressor.")
        return recipe.model_copy(update={"backbones": [backbone]})


def _found(folder: Path, name: str) -> str:
    return str((folder / name).resolve()) if (folder / name).exists() else name


def read_study(source: Path) -> tuple[Study, Path]:
    """Read a file or a bundled study. Also gives the folder that its paths start from."""
    known = {path.stem: path for path in STUDIES.glob("*.toml")}
    path = source if source.is_file() else known.get(str(source))
    if path is None:
        raise RetinakitError(f"No study {source}. Give a TOML file or one of {sorted(known)}.")
    with faults_named(path):
        return Study.model_validate({"name": path.stem} | read_toml(path)), path.parent
