"""The folder that `pretrain` writes and `--backbone` reads: an encoder with no task yet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue
from safetensors.torch import save_file
from torch import nn

from retinakit.errors import RetinakitError
from retinakit.files import checksum
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.card import TrainingSource
from retinakit.settings import Settings, faults_named

RECORD, ENCODER, DECODER = "backbone.json", "encoder.safetensors", "decoder.safetensors"


class BackboneRecord(Settings):
    """The content of backbone.json."""

    format_version: Literal[1] = 1
    architecture: str
    options: dict[str, int | float | str]
    """What timm needs besides the architecture's name to build it again."""
    preprocessing: Preprocessing
    training_data: dict[str, TrainingSource]
    recipe: dict[str, JsonValue]
    figures: dict[str, float | None]
    run: str
    """Differs between runs on other files, settings or starting weights."""
    checksums: dict[str, str] = Field(default_factory=dict)


def write_backbone(folder: Path, record: BackboneRecord, parts: Mapping[str, nn.Module]) -> None:
    """Write the record and the `parts`, which are keyed by the names of their files."""
    for name, part in parts.items():
        save_file({k: x.cpu().contiguous() for k, x in part.state_dict().items()}, folder / name)
    record = record.model_copy(update={"checksums": {x: checksum(folder / x) for x in parts}})
    (folder / RECORD).write_text(record.model_dump_json(indent=2) + "\n", "utf-8")


def read_record(folder: Path) -> BackboneRecord:
    """Read backbone.json, and check the weights beside it."""
    with faults_named(folder / RECORD):
        record = BackboneRecord.model_validate_json((folder / RECORD).read_bytes())
    for name in sorted({ENCODER} | {DECODER} & record.checksums.keys()):
        if not (folder / name).is_file() or checksum(folder / name) != record.checksums.get(name):
            raise RetinakitError(f"{folder / name} is missing or damaged: its checksum is wrong.")
    return record
