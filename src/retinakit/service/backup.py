"""Back up to one ZIP file, and restore from it into SQLite or PostgreSQL.

The archive holds `backup.json`, a file of JSON lines for each table, and the data folder's files.
"""

import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from sqlalchemy import JSON, Date, DateTime, MetaData, Table, inspect, select
from sqlalchemy.orm import Session

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.config import CONFIG_FILE, WORDING_FILE, Config
from retinakit.service.programme import Programme
from retinakit.service.storage.database import Database
from retinakit.service.storage.migrations import migrate, revision_of
from retinakit.service.storage.schema import Base, Login, LoginAttempt, Photograph
from retinakit.service.storage.vault import sync

_FORMAT = 1
_MANIFEST = "backup.json"
_STORED_FILE = re.compile(r"(photographs|models)(/\w[^/\\]*)+")
_LEFT_OUT = (Login.__tablename__, LoginAttempt.__tablename__)


def back_up(programme: Programme, actor: Actor, archive: Path) -> list[str]:
    """Write a backup, also while the service runs. Return the ids of photographs with no file."""
    if archive.exists():
        raise RetinakitError(f"{archive} exists. Choose another name.")
    try:
        # Written beside its place and then moved, so that half a backup never passes for one.
        with tempfile.TemporaryDirectory(dir=archive.parent) as staging:
            partial = Path(staging, archive.name)
            partial.touch(mode=0o600)
            with partial.open("wb") as stream:
                with zipfile.ZipFile(stream, "w", strict_timestamps=False) as target:
                    missing = _write(programme, target)
                stream.flush()
                sync(stream.fileno())
            partial.rename(archive)
    except OSError as error:
        raise RetinakitError(f"Cannot write {archive}: {error.strerror}.") from None
    with programme.database.write() as session:
        record(session, actor, "made a backup")
    return missing


def restore(archive: Path, data: Path, actor: Actor) -> None:
    """Restore a backup into an empty database, and migrate it if it is from an earlier release."""
    database = Database(data.absolute(), Config.read(data).database_url)
    try:
        with zipfile.ZipFile(archive) as source:
            manifest = json.loads(source.read(_MANIFEST))
            if manifest["format"] > _FORMAT:
                raise RetinakitError(f"{archive} needs a newer retinakit.")
            if damaged := source.testzip():
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
            with database.write(slow=True) as session:
                if inspect(session.connection()).get_table_names():
                    raise RetinakitError(f"{data} already has a database. Restore into a new one.")
                _load_tables(session, source, manifest["revision"])
                migrate(session)
                record(session, actor, "restored a backup")
                _extract_files(source, data)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise RetinakitError(f"{archive} is damaged, or is not a backup: {error}") from None
    except OSError as error:
        raise RetinakitError(f"Cannot restore: {error.filename}: {error.strerror}.") from None
    finally:
        database.engine.dispose()


def _write(programme: Programme, target: zipfile.ZipFile) -> list[str]:
    with programme.database.read() as session:
        target.writestr(_MANIFEST, to_json({"format": _FORMAT, "revision": revision_of(session)}))
        for table in Base.metadata.sorted_tables:
            with target.open(f"tables/{table.name}.jsonl", "w", force_zip64=True) as lines:
                if table.name not in _LEFT_OUT:
                    rows = session.execute(select(table).execution_options(yield_per=500))
                    lines.writelines(to_json(dict(row)) + b"\n" for row in rows.mappings())
        photographs = session.scalars(select(Photograph.id)).all()

    # The database's address is left out: a restored copy must not write to the original.
    settings = programme.config.model_dump(exclude={"database_url"}, exclude_defaults=True)
    target.writestr(CONFIG_FILE, "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))
    for path in (*programme.data.glob(WORDING_FILE), *programme.data.glob("models/**/*")):
        if path.is_file():
            target.write(path, path.relative_to(programme.data))
    missing = []
    for path in map(programme.vault.path, photographs):
        try:
            target.write(path, path.relative_to(programme.data))
        except FileNotFoundError:
            missing.append(path.name)
    return missing


def _load_tables(session: Session, source: zipfile.ZipFile, revision: str) -> None:
    migrate(session, revision)
    schema = MetaData()
    schema.reflect(session.connection(), only=lambda name, _: name != "alembic_version")
    for table in schema.sorted_tables:
        session.execute(table.delete())  # rows that a migration put there
        for column in table.columns:
            if isinstance(column.type, JSON):
                column.type.none_as_null = True
        rows = _rows(source, table)
        while batch := list(islice(rows, 500)):
            session.execute(table.insert(), batch)


def _rows(source: zipfile.ZipFile, table: Table) -> Iterator[dict[str, Any]]:
    readers = {
        column.name: (date if isinstance(column.type, Date) else datetime).fromisoformat
        for column in table.columns
        if isinstance(column.type, Date | DateTime)
    }
    with source.open(f"tables/{table.name}.jsonl") as lines:
        for row in map(json.loads, lines):
            yield row | {name: read(row[name]) for name, read in readers.items() if row[name]}


def _extract_files(source: zipfile.ZipFile, data: Path) -> None:
    for name in source.namelist():
        if _STORED_FILE.fullmatch(name):
            source.extract(name, data)
    for name in {CONFIG_FILE, WORDING_FILE} & set(source.namelist()):
        # Settings made for the new place stand; the old ones are put beside them.
        target = data / (f"restored-{name}" if (data / name).exists() else name)
        with source.open(name) as stream, target.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
