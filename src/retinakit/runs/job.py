"""What a command hands to the batch runner, and what comes back for each picture."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from retinakit.clinical.identity import Identity
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.oct import picture_of
from retinakit.models.card import model_folder

CRASHED = "cannot be read: it crashed every process that tried"

_DESCRIPTIONS = ("card.json", "backbone.json", "config.json")


@dataclass(frozen=True)
class BatchItem:
    """All that decides an outcome, besides the model and the file's content."""

    path: Path
    slice: str
    identity: Identity

    @property
    def source(self) -> ImageSource:
        return picture_of(self.path, int(self.slice)) if self.slice else self.path


@dataclass(frozen=True)
class ItemResult:
    content: bytes = b""
    """In the job's own format, which is never pickle: it is read back from the output folder."""
    error: str = ""


@dataclass(frozen=True)
class Work:
    """A job with its model loaded. Safe to share between threads."""

    run: Callable[[BatchItem], ItemResult]
    deciding: str
    """Differs between any two models or options that could give different outcomes."""
    columns: tuple[str, ...] = ()
    """Those that this model adds to the command's table."""

    @property
    def fingerprint(self) -> str:
        return f"retinakit {version('retinakit')}, {self.deciding}"

    def attempt(self, task: BatchItem) -> ItemResult:
        try:
            return self.run(task)
        except UnreadableImageError as error:
            return ItemResult(error=str(error))
        except RetinakitError:
            raise
        # Or one odd file would stop an archive at the same place on every attempt.
        except Exception as error:
            return ItemResult(error=f"could not be processed: {error!r}")


class BatchJob(Hashable, Protocol):
    """Small and frozen: it travels to a cluster's workers, and each loads the model itself."""

    def load(self, *, concurrent: bool) -> Work: ...


def portable(model: str) -> str:
    """A model's name that means the same from any working folder, as a worker's is another."""
    if model == "bundled":
        return model
    path = model_folder(model) or Path(model)
    # As for `model_folder`, a folder that merely shares a backbone's name is not meant.
    local = path.is_file() or any((path / name).is_file() for name in _DESCRIPTIONS)
    return str(path.absolute()) if local else model
