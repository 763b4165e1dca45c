"""The recipe of a segmentation model."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from retinakit.datasets.segmentation import MaskSource
from retinakit.settings import Settings


class Part(Settings):
    """One U-Net of a model, and how it is trained."""

    classes: list[str] = Field(default_factory=list)
    """If empty, every class that the table has masks of."""
    kinds: dict[str, list[str]] = Field(default_factory=dict)
    """Classes that divide another between them, as arteries and veins divide the vessels."""
    region: Literal["picture", "disc"] = "picture"
    """`disc` looks only at a window round the optic disc, which the screener finds."""
    patch: PositiveInt = 224
    """The side of a training patch, or of the window round the disc."""
    widths: list[PositiveInt] = Field(default=[32, 48, 64, 96, 128], min_length=2, max_length=5)
    """The channels of each level. The first level has half the picture's resolution."""
    steps: PositiveInt = 2000
    batch: PositiveInt = 6
    learning_rate: PositiveFloat = 5e-3

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.patch % 32 or self.patch < 64:
            raise ValueError("patch must be a multiple of 32, and at least 64")
        named = {name for whole, kinds in self.kinds.items() for name in (whole, *kinds)}
        if unknown := named - set(self.classes):
            raise ValueError(f"kinds names {sorted(unknown)[0]!r}, which is not in classes")
        return self


class SegmentationRecipe(Settings):
    """Trains a model that outlines structures, from a table's mask columns."""

    task: Literal["segmentation"]
    name: str
    seed: NonNegativeInt = 0
    size: int = Field(default=704, ge=64, multiple_of=32)
    """The side of the square to which a field, or a picture without one, is resized."""
    minutes: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """For the training itself: the steps are cut to fit."""
    history: str = ""
    """For the card: how the weights came about, beyond what this recipe shows."""
    parts: dict[Annotated[str, Field(pattern=r"^[a-z0-9_-]+$")], Part] = Field(min_length=1)
    sources: dict[str, MaskSource] = Field(default_factory=dict)
    """If there are any, DATA is a folder that holds `<source>/labels.csv` for each."""

    @property
    def classes(self) -> list[str]:
        """Those of all parts."""
        return [name for part in self.parts.values() for name in part.classes]

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("a class is named twice")
        if len(self.parts) > 1 and not all(part.classes for part in self.parts.values()):
            raise ValueError("each of several parts must name its classes")
        return self
