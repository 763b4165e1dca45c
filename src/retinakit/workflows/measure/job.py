"""One photograph's measuring as a batch's item, and back."""

import json
from dataclasses import asdict, dataclass, field

from pydantic import TypeAdapter

from retinakit.clinical.grading import Status
from retinakit.clinical.identity import Identity
from retinakit.measuring.measurer import MASK_COLUMNS, Measurer
from retinakit.predictions.masks import packed, png, unpacked
from retinakit.reports.measuring.overlay import pictures_of
from retinakit.runs.job import BatchItem, ItemResult, Work


@dataclass(frozen=True)
class Record:
    """What is kept of one photograph, besides its pictures."""

    status: Status
    reasons: list[str]
    identity: Identity
    quality: int | None = None
    cells: dict[str, float] = field(default_factory=dict)
    um_per_px: float | None = None
    field_px: float | None = None
    """The width of the field."""


_RECORD = TypeAdapter(Record)


@dataclass(frozen=True)
class MeasuringJob:
    """Measures each photograph with the bundled models."""

    with_masks: bool
    with_pictures: bool

    def load(self, *, concurrent: bool) -> Work:
        """Load the screener and the measuring model."""
        measurer = Measurer(concurrent=concurrent)

        def run(task: BatchItem) -> ItemResult:
            found = measurer.measure(task.source, task.identity)
            screened, segmented = found.screened, found.segmented
            record = Record(
                screened.status,
                found.reasons,
                screened.identity,
                screened.quality,
                found.cells,
                found.um_per_px,
                segmented.window.width if segmented else None,
            )
            files = {"record": json.dumps(asdict(record)).encode()}
            if segmented and self.with_pictures:
                files["pictures"] = json.dumps(pictures_of(segmented)).encode()
            if segmented and self.with_masks:
                files |= {column: png(mask) for column, mask in segmented.masks()}
            return ItemResult(packed(files), screened.error)

        cards = measurer.screener.card, measurer.segmenter.card
        return Work(run, f"models {[card.fingerprint for card in cards]}, {self}")


def read_outcome(outcome: ItemResult, identity: Identity) -> tuple[Record, dict[str, bytes]]:
    """A photograph's record, and its masks as PNG files by column."""
    if not outcome.content:
        return Record(Status.ERROR, [outcome.error], identity), {}
    files = unpacked(outcome.content)
    masks = {column: files[column] for column in MASK_COLUMNS if column in files}
    return _RECORD.validate_python(json.loads(files["record"])), masks


def pictures_in(outcome: ItemResult) -> list[str]:
    """The report's pictures of one photograph; none unless it is of the fundus."""
    files = unpacked(outcome.content) if outcome.content else {}
    return list(json.loads(files.get("pictures", "[]")))
