"""Bring a database of any earlier release up to date."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.util import CommandError
from sqlalchemy.orm import Session

from retinakit.errors import RetinakitError


def alembic_config(session: Session) -> Config:
    """Configure Alembic to work inside the session's transaction."""
    config = Config(attributes={"connection": session.connection()})
    config.set_main_option("script_location", "retinakit.service.storage:migrations")
    return config


def migrate(session: Session, revision: str = "head") -> None:
    """Upgrade the schema to `revision`."""
    try:
        command.upgrade(alembic_config(session), revision)
    except CommandError as error:
        raise RetinakitError(f"This data needs a newer retinakit: {error}") from None


def revision_of(session: Session) -> str | None:
    """Return the schema's revision, or None for an empty database."""
    return MigrationContext.configure(session.connection()).get_current_revision()
