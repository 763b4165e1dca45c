"""Settings: `service.toml` in the data folder, overridden by `RETINAKIT_*` variables."""

import os
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt

from retinakit.settings import Settings, faults_named, read_toml

CONFIG_FILE = "service.toml"
WORDING_FILE = "wording.toml"
MEGABYTE = 10**6
AE_TITLE = r"^[\w.-]([\w. -]{0,14}[\w.-])?$"


class Config(Settings):
    database_url: str = Field(default="", repr=False)
    """A PostgreSQL URL. Empty means SQLite in the data folder."""

    review_share: float = Field(default=0.1, ge=0, le=1)
    """Of cleared cases, the share that a specialist reads anyway."""
    fields_per_eye: PositiveInt = 1
    attempts_per_eye: PositiveInt = 3
    """After this many failed uploads of one eye, the patient is referred."""
    visit_hours: PositiveFloat = 12
    retake_days: PositiveFloat = 30

    session_hours: PositiveFloat = 12
    idle_minutes: PositiveFloat = 60

    max_file_mb: PositiveInt = 50
    max_upload_mb: PositiveInt = 200
    max_photographs: PositiveInt = 40
    """In one case."""
    reserve_mb: int = Field(default=10, ge=0)
    """Uploads stop short of a full disk, so that specialists can go on signing."""

    ae_title: str = Field(default="RETINAKIT", pattern=AE_TITLE)
    delivery_seconds: PositiveFloat = 10
    """The quiet time before results go to a PACS, and the first wait after a failure."""

    @classmethod
    def read(cls, data: Path) -> Self:
        path = data / CONFIG_FILE
        values = read_toml(path) if path.exists() else {}
        for name in cls.model_fields:
            if (value := os.environ.get(f"RETINAKIT_{name.upper()}")) is not None:
                values[name] = value
        with faults_named(path):
            return cls.model_validate(values)
