"""What a command hands to the batch runner, and what comes back for each picture."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from retinakit.clinical.identity import Identity
from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.oct import picture_of
from retinakit.models.card import NAMED_MODELS, model_folder
from retinakit.runs.scans import attempted

CRASHED = "cannot be read: it crashed every process that tried"

_DESCRIPTIONS = ("card.json", "backbone.json", "config.json")


@dataclass(frozen=True)
class BatchItem:
    """One picture of a batch, with all that decides its result besides the model."""

    path: Path
    slice: str
    identity: Identity
    checksum: str | None
    """That of the file; None if it cannot be read."""

    @property
    def source(self) -> ImageSource:
        """What `decode` takes."""
        return picture_of(self.path, int(self.slice)) if self.slice else self.path


@dataclass(frozen=True)
class ItemResult:
    """What a job gives for one picture, or why it could not."""

    content: bytes = b""
    """In the job's own format, which is never pickle: it is read back from the output folder."""
    error: str = ""


@dataclass(frozen=True)
class Work:
    """A job with its model loaded. Safe to share between threads."""

    run: Callable[[BatchItem], ItemResult]
    deciding: str
    """Differs between any two models or options that could give different results."""
    columns: tuple[str, ...] = ()
    """Those that this model adds to the command's table."""

    @property
    def fingerprint(self) -> str:
        """Text that differs between any two versions, models or options."""
        return f"retinakit {version('retinakit')}, {self.deciding}"

    def attempt(self, item: BatchItem) -> ItemResult:
        """Run on one picture. A fault of that picture becomes its result's error."""
        result = attempted(lambda: self.run(item))
        return ItemResult(error=str(result)) if isinstance(result, UnreadableImageError) else result


class BatchJob(Hashable, Protocol):
    """A command's model and options. It travels to a cluster's workers, so it must be small."""

    def load(self, *, concurrent: bool) -> Work:
        """Load the model. `concurrent` says that several threads will share it."""


def portable(model: str) -> str:
    """A name for the model that means the same from any working folder, such as a worker's."""
    if model in NAMED_MODELS:
        return model
    path = model_folder(model) or Path(model)
    # As for `model_folder`, a folder that merely shares a backbone's name is not meant.
    local = path.is_file() or any((path / name).is_file() for name in _DESCRIPTIONS)
    return str(path.absolute()) if local else model
