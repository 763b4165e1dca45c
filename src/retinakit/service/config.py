"""Settings: `service.toml` in the data folder, overridden by `RETINAKIT_*` variables."""

from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from retinakit.settings import faults_named, read_toml

CONFIG_FILE = "service.toml"
WORDING_FILE = "wording.toml"
MEGABYTE = 10**6
AE_TITLE = r"^[\w.-]([\w. -]{0,14}[\w.-])?$"


class Config(BaseSettings):
    """The settings of a programme. A misspelt key in the file is an error."""

    model_config = SettingsConfigDict(env_prefix="RETINAKIT_", frozen=True, extra="forbid")

    database_url: str = Field(default="", repr=False)
    """A PostgreSQL URL. Empty means SQLite in the data folder."""

    review_share: float = Field(default=0.1, ge=0, le=1)
    """Of cleared cases, the share that a specialist reads anyway."""
    fields_per_eye: PositiveInt = 1
    retinopathy_only: bool = False
    """Refer only for diabetic retinopathy and for what is urgent."""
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
    watch_seconds: PositiveFloat = 5
    """How often watched folders are listed. A file must be unchanged for this long."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Let the environment override the file, whose values `read` passes as arguments."""
        return env_settings, init_settings

    @classmethod
    def read(cls, data: Path) -> Self:
        """Read the settings of the programme in the folder `data`."""
        path = data / CONFIG_FILE
        values = read_toml(path) if path.exists() else {}
        with faults_named(path):
            return cls(**values)
