"""Take photographs from each site's watched folder. No file in it is ever changed or moved."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from sqlalchemy import delete, select, update

from retinakit.datasets.folders import images_in
from retinakit.datasets.pattern import Pattern
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.files import open_file
from retinakit.imaging.decode import decode
from retinakit.service.access.actors import Actor, digest
from retinakit.service.access.audit import record
from retinakit.service.access.sites import site_named
from retinakit.service.errors import ConflictError, UnavailableError
from retinakit.service.intake.folders import DEFAULT_PATTERN, receive_files
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Site, WatchedFile
from retinakit.service.text import NOTE_LIMIT, tidied

# A file that cannot be decoded may belong to a copy that has stalled.
_STALL_SECONDS = 600
_UNFINISHED_SUFFIXES = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_LOG = logging.getLogger(__name__)


def set_folder(programme: Programme, actor: Actor, site: str, folder: str, pattern: str) -> None:
    """Set the folder that is watched for a site, and how its names are read. Empty stops it."""
    Pattern(pattern := pattern.strip() or DEFAULT_PATTERN)
    path = Path(tidied(folder, NOTE_LIMIT)).resolve() if folder.strip() else None
    if path and not path.is_dir():
        raise RetinakitError(f"{path} is not a folder on the server.")
    with programme.database.write() as session:
        row = site_named(session, site)
        others = session.scalars(select(Site.folder).where(Site.id != row.id, Site.folder != ""))
        for taken in (programme.data.resolve(), *map(Path, others)):
            if path and (path.is_relative_to(taken) or taken.is_relative_to(path)):
                raise ConflictError(f"{path} overlaps the data folder, or another site's folder.")
        row.folder, row.pattern, row.folder_fault = str(path or ""), pattern, ""
        # Files that were refused may fit the new pattern.
        session.execute(
            delete(WatchedFile).where(WatchedFile.site_id == row.id, WatchedFile.fault != "")
        )
        record(session, actor, "set the watched folder", row.name)


def folder_faults(programme: Programme, actor: Actor) -> tuple[str, Sequence[WatchedFile]]:
    """Return why the site's folder cannot be read, if so, and the files that were refused."""
    query = select(WatchedFile).where(WatchedFile.site_id == actor.site_id, WatchedFile.fault != "")
    with programme.database.read() as session:
        site = session.get_one(Site, actor.site_id)
        return site.folder_fault, session.scalars(query.order_by(WatchedFile.name)).all()


@dataclass
class _Waiting:
    since: float
    undecodable: bool = False


class Watcher:
    """Lists the folders at each call. Every replica may run one, since a repeat adds nothing."""

    def __init__(self, programme: Programme) -> None:
        self._programme = programme
        self._waiting: dict[str, _Waiting] = {}

    def scan(self) -> None:
        """Take in the new files that have stopped changing."""
        with self._programme.database.read() as session:
            sites = session.scalars(select(Site).where(Site.folder != "", ~Site.retired)).all()
        earlier, self._waiting = self._waiting, {}
        for site in sites:
            fault = ""
            try:
                for key, path in self._new_files(site):
                    self._waiting[key] = earlier.get(key) or _Waiting(time.time())
                    if self._is_ready(path, self._waiting[key]):
                        self._take(site, key, path)
            except (OSError, RetinakitError) as error:
                fault = getattr(error, "strerror", None) or tidied(str(error), NOTE_LIMIT)
            if fault != site.folder_fault:
                with self._programme.database.write() as session:
                    session.execute(update(Site).filter_by(id=site.id).values(folder_fault=fault))

    def _new_files(self, site: Site) -> Iterator[tuple[str, Path]]:
        folder, present = Path(site.folder), {}
        folder.stat()  # a share that has gone is a fault, and not an empty folder
        for path in images_in(folder):
            if path.suffix.lower() not in _UNFINISHED_SUFFIXES and path.is_file():
                status = path.stat()
                present[digest(f"{site.id} {path} {status.st_size} {status.st_mtime_ns}")] = path
        query = select(WatchedFile.digest, WatchedFile.fault).filter_by(site_id=site.id)
        with self._programme.database.read() as session:
            done = dict(session.execute(query).all())
        if mended := [key for key, fault in done.items() if fault and key not in present]:
            with self._programme.database.write() as session:
                session.execute(delete(WatchedFile).where(WatchedFile.digest.in_(mended[:500])))
        return ((key, path) for key, path in present.items() if key not in done)

    def _is_ready(self, path: Path, waiting: _Waiting) -> bool:
        waited = time.time() - waiting.since
        if waited >= self._programme.config.watch_seconds and not waiting.undecodable:
            try:
                decode(path, min_side=64)
            except UnreadableImageError:
                waiting.undecodable = True
            else:
                return True
        return waited >= _STALL_SECONDS

    def _take(self, site: Site, key: str, path: Path) -> None:
        done, name = (
            WatchedFile(digest=key, site_id=site.id),
            path.relative_to(site.folder).as_posix(),
        )
        actor = Actor("(watched folder)", site.id)
        try:
            # Without the file's day, a folder that holds years would pool each patient's visits.
            day = date.fromtimestamp(path.stat().st_mtime).isoformat()
            with open_file(path) as content:
                receive_files(self._programme, actor, site.pattern, [(name, content)], day=day)
        except (FileNotFoundError, PermissionError):  # renamed, or still locked by its writer
            return
        except UnavailableError:
            raise
        except RetinakitError as error:
            _LOG.warning("A watched file was refused: %s", type(error).__name__)
            done.name = tidied(name, NOTE_LIMIT)
            done.fault = tidied(self._programme.words.refusal(error), NOTE_LIMIT)
        with self._programme.database.write() as session:
            session.merge(done)
