"""The tele-reading service: clinics upload, the model triages, specialists confirm."""

from importlib.util import find_spec

from retinakit.errors import RetinakitError

_EXTRA = (
    "alembic",
    "apscheduler",
    "argon2",
    "fastapi",
    "psutil",
    "pynetdicom",
    "sqlalchemy",
    "typst",
)
if not all(map(find_spec, _EXTRA)):
    raise RetinakitError(
        "The tele-reading service needs the `serve` extra. "
        'In the retinakit folder, run: pip install ".[serve]"'
    )
