"""The `--out` folder: results are written aside, and moved in once all of them are ready."""

import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from retinakit.errors import RetinakitError
from retinakit.files import StrPath, checksum, file_id

# The checksum of each result, which tells an earlier run's files from the user's own.
RECORD = ".retinakit.json"


class Output:
    """The files and folders `names` that a command may write in `folder`, its main one first.

    Make it before the work begins, since it refuses what could not be written. `inputs` are the
    files and model folders that the command reads; whatever is not a path is ignored.
    """

    def __init__(
        self,
        folder: StrPath,
        names: Sequence[str],
        *,
        overwrite: bool,
        inputs: Iterable[object] = (),
    ) -> None:
        self.folder, self.names, self._overwrite = Path(folder), tuple(names), overwrite
        self._inputs = [path for path in inputs if isinstance(path, str | os.PathLike)]
        self.unfinished = self.folder / f".unfinished-{Path(names[0]).stem}"
        """A hidden place for a command's work in progress."""
        self._moving = self.folder / f"{self.unfinished.name}.json"
        with write_errors(self.folder):
            nearest = next(x for x in (self.folder, *self.folder.absolute().parents) if x.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                cause = "is read-only" if nearest.is_dir() else "is not a folder"
                raise RetinakitError(f"Cannot write to {self.folder}: {nearest} {cause}.")
            self._refuse_inputs([self.folder / name for name in names])
            self._refuse_taken()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """An empty folder to write in. Its files move to `folder` if the block ends without error.

        They replace only files of the same names. Other files that an earlier run wrote under
        `names` are removed, unless they were changed since or are inputs.
        """
        aside = self.folder / f"{self.unfinished.name}-{secrets.token_hex(4)}"
        new, old = aside / "new", aside / "old"
        with write_errors(self.folder):
            try:
                new.mkdir(parents=True)
                old.mkdir()
                yield new
                self._publish(new, old)
            finally:
                shutil.rmtree(aside, ignore_errors=True)
            for abandoned in self.folder.glob(f"{self.unfinished.name}-{'[0-9a-f]' * 8}"):
                shutil.rmtree(abandoned, ignore_errors=True)

    def _publish(self, new: Path, old: Path) -> None:
        (new / RECORD).unlink(missing_ok=True)  # that of a command which ran inside this one
        written = {name: _synced(new / name) for name in _files(new, os.listdir(new))}
        self._refuse_taken()
        self._refuse_inputs([self.folder / name for name in written])
        if blocked := [name for name in written if (self.folder / name).is_dir()]:
            raise RetinakitError(f"The folder {self.folder / blocked[0]} is in the way.")
        record = _read_record(self.folder / RECORD) | _read_record(self._moving)
        others = [name for name in _files(self.folder, self.names) if name not in written]
        recorded = [self.folder / name for name in others if self._unchanged(name, record)]
        stale = sorted(set(recorded) - self._inputs_among(recorded))
        kept = {name: sha for name, sha in record.items() if (self.folder / name).exists()}
        for path in stale:
            del kept[path.relative_to(self.folder).as_posix()]
        (new / RECORD).write_text(json.dumps(kept | written, indent=0, sort_keys=True))
        (old / RECORD).write_text(json.dumps(written))
        (old / RECORD).replace(self._moving)

        # The main file comes last and all old files go first, so two runs never lie side by side.
        arriving = [*sorted(written, key=lambda name: name == self.names[0]), RECORD]
        leaving = [*stale, *filter(os.path.lexists, (self.folder / name for name in arriving))]
        moves = [(path, old / str(number)) for number, path in enumerate(leaving)]
        moves += [(new / name, self.folder / name) for name in arriving]
        with ExitStack() as undo:
            undo.callback(self._moving.unlink)
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                _move(source, target)
                undo.callback(_move, target, source)
            undo.pop_all()
        self._moving.unlink()
        for folder in {path.parent for path in stale}:
            with suppress(OSError):
                os.removedirs(folder)  # only while empty, which `self.folder` is not

    def _refuse_taken(self) -> None:
        if self._overwrite:
            return
        # A run that was killed as it moved its files must not block its own repeat.
        half_moved = _read_record(self._moving)
        for name in _files(self.folder, self.names):
            if not self._unchanged(name, half_moved):
                taken = self.folder / name.partition("/")[0]
                raise RetinakitError(f"{taken} exists. Choose another --out, or add --overwrite.")

    def _refuse_inputs(self, targets: Sequence[Path]) -> None:
        if read := self._inputs_among(targets):
            raise RetinakitError(
                f"{min(read)} is an input, and the results would replace it. Choose another --out."
            )

    def _inputs_among(self, paths: Sequence[Path]) -> set[Path]:
        present = {path: key for path in paths if (key := file_id(path))}
        inputs = set(map(file_id, self._inputs)) if present else set()
        return {path for path, key in present.items() if key in inputs}

    def _unchanged(self, name: str, record: dict[str, str]) -> bool:
        path = self.folder / name
        return name in record and path.is_file() and checksum(path) == record[name]


@contextmanager
def write_errors(folder: Path) -> Iterator[None]:
    """Turn a full or read-only disk into an error of one line."""
    try:
        yield
    except OSError as error:
        raise RetinakitError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def _files(folder: Path, names: Iterable[str]) -> Iterator[str]:
    """The files that are, or lie in, `names`, as paths from `folder`."""
    for name in names:
        if (folder / name).is_dir():
            found = (path for path in (folder / name).rglob("*") if not path.is_dir())
            yield from (path.relative_to(folder).as_posix() for path in found)
        elif os.path.lexists(folder / name):
            yield name


def _synced(path: Path) -> str:
    """The file's checksum, once its content has reached the drive."""
    with path.open("ab") as stream:
        os.fsync(stream.fileno())
    return checksum(path)


def _move(source: Path, target: Path) -> None:
    if source.parent.stat().st_dev == target.parent.stat().st_dev:
        source.replace(target)
    else:  # a results folder that links to another drive
        shutil.move(source, target)


def _read_record(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
