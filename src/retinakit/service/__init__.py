"""The tele-reading service: clinics upload, the model triages, specialists confirm."""

from importlib.util import find_spec

from retinakit.errors import MissingExtraError

_EXTRA = (
    "alembic",
    "apscheduler",
    "argon2",
    "fastapi",
    "psutil",
    "pydantic_settings",
    "pynetdicom",
    "sqlalchemy",
    "typst",
)
if not all(map(find_spec, _EXTRA)):
    raise MissingExtraError.needed_by("The tele-reading service", "serve")
