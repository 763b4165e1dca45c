"""`card.json`: everything about a model that is not its weights."""

import hashlib
import json
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, JsonValue

from retinakit.errors import RetinakitError
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.calibration import Calibration
from retinakit.models.outliers import OutlierTest
from retinakit.settings import Settings, faults_named

FORMAT_VERSION = 2
FEWEST_CASES = 10
BUNDLED = Path(__file__).with_name("bundled")
MEASURING = Path(__file__).with_name("measuring")
NAMED_MODELS = {"bundled": BUNDLED, "bundled-measuring": MEASURING}


class Graph(Settings):
    """An ONNX file that takes `pixels` (1, size, size, 3); docs/architecture.md has its outputs."""

    file: str = Field(pattern=r"^[\w.-]+$")
    sha256: str
    architecture: str
    options: dict[str, int | float | str] = Field(default_factory=dict)
    """What timm needs besides the architecture's name to build it again."""
    precision: Literal["float32", "int8"]
    preprocessing: Preprocessing


class TrainingSource(Settings):
    """A collection that a model was trained on."""

    images: int
    credit: str = ""
    terms: str = ""


class Segmentation(Settings):
    """What a segmentation model's graphs look at, and what their `probabilities` show."""

    size: int
    """The side of the square to which a picture is resized."""
    fundus: bool
    """Whether that square is a photograph's field, and not the whole picture."""
    classes: dict[str, list[str]]
    """By graph."""
    round_disc: list[str] = Field(default_factory=list)
    """The graphs that look only at a window round the optic disc."""


class Card(Settings):
    """The description of a model folder."""

    format_version: int = FORMAT_VERSION
    name: str
    task: Literal[
        "screening", "binary", "multiclass", "multilabel", "ordinal", "regression", "segmentation"
    ]
    classes: list[str]
    label_columns: list[str] = Field(default_factory=list)
    """Those of the table that it was trained on."""
    graphs: dict[str, Graph]
    members: list[str] = Field(default_factory=lambda: ["encoder"], min_length=1)
    """The graphs whose predictions are averaged."""
    calibration: Calibration = Calibration()
    judgement: dict[str, JsonValue] | None = None
    """Only a screener of format 1 has it; `screening.format1` reads it."""
    outliers: OutlierTest | None = None
    """For a user's model: which pictures are too far from its training data to be graded."""
    segmentation: Segmentation | None = None
    training_data: dict[str, TrainingSource] = Field(default_factory=dict)
    training_cases: dict[str, int] = Field(default_factory=dict)
    """By class, the training photographs known to show it."""
    figures: dict[str, JsonValue] = Field(default_factory=dict)
    recipe: dict[str, JsonValue] = Field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, *, any_task: bool = False) -> Self:
        """Read and check a folder's card. A segmentation model is refused unless `any_task`."""
        path = folder / "card.json"
        if not path.is_file():
            raise RetinakitError(f"{folder} is not a model folder: it has no card.json.")
        with faults_named(path):
            match json.loads(path.read_bytes()):
                case {"format_version": int(version)} if version > FORMAT_VERSION:
                    raise RetinakitError(f"{folder} needs a newer retinakit (format {version}).")
                case {"task": "segmentation"} if not any_task:
                    raise RetinakitError(
                        f"{folder} is a segmentation model, which this command cannot use."
                    )
                case content:
                    return cls.model_validate(content)

    def write(self, folder: Path) -> None:
        """Save the card in a model folder."""
        (folder / "card.json").write_text(self.model_dump_json(indent=2) + "\n", "utf-8")

    @property
    def is_screener(self) -> bool:
        """Whether the model screens for the 39 conditions, and so is run by `Screener`."""
        return self.task == "screening"

    @property
    def little_evidence(self) -> list[str]:
        """The classes that had too few training photographs to be trusted."""
        return [name for name, count in self.training_cases.items() if count < FEWEST_CASES]

    @property
    def fingerprint(self) -> str:
        """A short hash that differs between any two models that could give different results."""
        ignored = {"name", "training_data", "training_cases", "figures", "recipe"}
        # Services store fingerprints, so a card without a later field must keep its own.
        absent = {name for name in ("outliers", "segmentation") if getattr(self, name) is None}
        deciding = self.model_dump_json(exclude=ignored | absent)
        return hashlib.sha256(deciding.encode()).hexdigest()[:12]


def model_folder(name: str) -> Path | None:
    """The folder that a `--backbone` or MODEL names, if it names one."""
    if name in NAMED_MODELS:
        return NAMED_MODELS[name]
    # A folder that merely shares a backbone's name, as --out resnet50 does, is not meant.
    folders = (Path(name), Path(name, "model")) if Path(name).name != name else (Path(name),)
    return next((folder for folder in folders if (folder / "card.json").is_file()), None)
