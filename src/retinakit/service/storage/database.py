"""Transactions that mean the same on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.orm import Session

from retinakit.errors import RetinakitError
from retinakit.service.errors import DiskFullError, UnavailableError

SQLITE_FILE = "service.sqlite"

_WRITE_LOCK = 0x7265_7469_6E61  # any number that the replicas agree on
_POSTGRES_DISK_FULL = "53100"
_SQLITE_PRAGMAS = (
    "busy_timeout = 30000",
    "journal_mode = WAL",
    "synchronous = FULL",  # an acknowledged upload outlives a power cut
    "foreign_keys = ON",
    "secure_delete = ON",
)


class Database:
    def __init__(self, data: Path, url: str) -> None:
        self._sqlite = not url
        self._writer = threading.Lock()
        self.engine = create_engine(
            _postgres_url(url) if url else URL.create("sqlite", database=str(data / SQLITE_FILE)),
            hide_parameters=True,  # they would put patients' names in the log
            pool_pre_ping=bool(url),
        )
        if self._sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent snapshot. What it loads stays usable afterwards."""
        with self._session() as session:
            if self._sqlite:
                session.connection().exec_driver_sql("BEGIN")
            else:
                session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits on success. Writers take turns across all replicas, so do nothing slow here.

        Each is done in milliseconds, and in return no check can go stale before its write.
        """
        # Threads queue here in order, where SQLite would have them sleep and poll.
        with self._writer, self._session() as session:
            if self._sqlite:
                session.connection().exec_driver_sql("BEGIN IMMEDIATE")
            else:
                session.execute(select(func.pg_advisory_xact_lock(_WRITE_LOCK)))
            yield session
            session.commit()

    def forget_deleted(self) -> None:
        """Old pages linger in SQLite's write-ahead log until it is emptied."""
        if self._sqlite:
            with self._writer, self._session() as session:
                session.connection().exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _session(self) -> Iterator[Session]:
        try:
            with Session(self.engine, expire_on_commit=False) as session:
                yield session
        except OperationalError as error:
            if (
                getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
                or getattr(error.orig, "sqlstate", None) == _POSTGRES_DISK_FULL
            ):
                raise DiskFullError from None
            cause = str(error.orig).partition("\n")[0]
            raise UnavailableError(f"The database cannot be used: {cause}") from None


def _postgres_url(text: str) -> URL:
    try:
        url = make_url(text)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        pass
    raise RetinakitError("database_url must look like postgresql://user:password@host/database.")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `read` and `write` begin their own transactions
    with closing(connection.cursor()) as cursor:
        for pragma in _SQLITE_PRAGMAS:
            cursor.execute(f"PRAGMA {pragma}")
