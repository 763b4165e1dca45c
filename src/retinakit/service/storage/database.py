"""Transactions that mean the same on SQLite and PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
from sqlalchemy import URL, create_engine, event, exc, func, make_url, select
from sqlalchemy.orm import Session

from retinakit.errors import RetinakitError
from retinakit.service.errors import DiskFullError, UnavailableError
from retinakit.service.text import phrase

SQLITE_FILE = "service.sqlite"

_WRITE_LOCK = 0x7265_7469_6E61  # any number that the replicas agree on
_POSTGRES_DISK_FULL, _POSTGRES_LOCK_TIMEOUT, _POSTGRES_IDLE_TIMEOUT = "53100", "55P03", "25P03"
_PATIENCE_SECONDS = 30
_BUSY = phrase("The database is busy. Try again in a minute.")
_NETWORK_FILE_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "fuse.sshfs"}
_SQLITE_PRAGMAS = (
    "synchronous = FULL",  # an acknowledged upload outlives a power cut
    "fullfsync = ON",  # on macOS, a plain fsync stops short of the drive
    "foreign_keys = ON",
    "secure_delete = ON",
)


class Database:
    """SQLite in the data folder, or PostgreSQL if there is a `url`."""

    def __init__(self, data: Path, url: str) -> None:
        self._sqlite = not url
        self._writer = threading.Lock()
        if self._sqlite and _on_network_drive(data):
            # Its write-ahead log needs shared memory, so a second machine would corrupt it.
            raise RetinakitError(
                f"{data} is on a network drive, where SQLite is not safe. "
                "Choose a local folder, or set database_url to use PostgreSQL."
            )
        self.engine = create_engine(
            _postgres_url(url) if url else URL.create("sqlite", database=str(data / SQLITE_FILE)),
            hide_parameters=True,  # they would put patients' names in the log
            pool_pre_ping=bool(url),
            pool_timeout=_PATIENCE_SECONDS,
            connect_args={} if url else {"timeout": _PATIENCE_SECONDS},
        )
        if self._sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent snapshot. What it loads stays usable afterwards.

        Never write in it: SQLite refuses, without waiting, if the snapshot has gone stale.
        """
        with self._session() as session:
            if self._sqlite:
                session.connection().exec_driver_sql("BEGIN")
            else:
                session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
            yield session

    @contextmanager
    def write(self, *, slow: bool = False) -> Iterator[Session]:
        """Commits on success. Writers take turns across all replicas, so do nothing slow here.

        Each is done in milliseconds, and in return no check can go stale before its write.
        PostgreSQL cuts off a replica that freezes in its turn, unless the work is marked `slow`.
        """
        with self._turn(), self._session() as session:
            if self._sqlite:
                session.connection().exec_driver_sql("BEGIN IMMEDIATE")
            else:
                waiting, idle = (
                    str(int(ms * _PATIENCE_SECONDS)) for ms in (1000, 0 if slow else 500)
                )
                session.execute(
                    select(
                        func.set_config("lock_timeout", waiting, True),
                        func.set_config("idle_in_transaction_session_timeout", idle, True),
                    )
                )
                session.execute(select(func.pg_advisory_xact_lock(_WRITE_LOCK)))
            yield session
            session.commit()

    def forget_deleted(self) -> bool:
        """Empty SQLite's write-ahead log, where old pages linger. False if a reader holds on."""

        def emptied() -> bool:
            with self._turn(), self._session() as session:
                connection = session.connection()
                # Waiting here, as for a backup, would hold up every writer.
                connection.detach()
                connection.exec_driver_sql("PRAGMA busy_timeout = 0")
                busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            return not busy

        return not self._sqlite or _patiently(emptied)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Threads queue here, where SQLite would have them sleep and poll."""
        if not self._writer.acquire(timeout=_PATIENCE_SECONDS):
            raise UnavailableError(_BUSY)
        try:
            yield
        finally:
            self._writer.release()

    @contextmanager
    def _session(self) -> Iterator[Session]:
        try:
            with Session(self.engine, expire_on_commit=False) as session:
                yield session
        except exc.TimeoutError:  # every connection is in use
            raise UnavailableError(_BUSY) from None
        except exc.DatabaseError as error:
            state = getattr(error.orig, "sqlstate", None)
            if state in (_POSTGRES_LOCK_TIMEOUT, _POSTGRES_IDLE_TIMEOUT):
                raise UnavailableError(_BUSY) from None
            # SQLite reports a damaged file as the bare class. Its other subclasses are our bugs.
            if type(error) not in (exc.OperationalError, exc.DatabaseError):
                raise
            if (
                getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
                or state == _POSTGRES_DISK_FULL
            ):
                raise DiskFullError from None
            cause = str(error.orig).partition("\n")[0]
            raise UnavailableError("The database cannot be used: {cause}", cause=cause) from None


def _postgres_url(text: str) -> URL:
    try:
        url = make_url(text)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
    except (exc.ArgumentError, ValueError):
        pass
    raise RetinakitError("database_url must look like postgresql://user:password@host/database.")


def _on_network_drive(data: Path) -> bool:
    folder = data.resolve()
    mounts = [x for x in psutil.disk_partitions(all=True) if folder.is_relative_to(x.mountpoint)]
    if not mounts:
        return folder.drive.startswith("\\\\")  # a share that Windows has given no letter
    # The last, since one mount can cover another.
    mount = sorted(mounts, key=lambda x: len(x.mountpoint))[-1]
    return mount.fstype in _NETWORK_FILE_SYSTEMS or "remote" in mount.opts.split(",")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `read` and `write` begin their own transactions
    with closing(connection.cursor()) as cursor:

        def in_wal_mode() -> bool:
            try:
                cursor.execute("PRAGMA journal_mode = WAL")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                return False
            return True

        # SQLite does not wait for this lock, which two commands on a new folder both want.
        if not _patiently(in_wal_mode):
            raise UnavailableError(_BUSY)
        for pragma in _SQLITE_PRAGMAS:
            cursor.execute(f"PRAGMA {pragma}")


def _patiently(attempt: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (done := attempt()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return done
