"""Run by Alembic, inside the caller's transaction."""

from alembic import context

from retinakit.service.storage.schema import Base

# No batch mode: it drops the table that it copies, and SQLite would cascade that to other tables.
context.configure(connection=context.config.attributes["connection"], target_metadata=Base.metadata)
context.run_migrations()
