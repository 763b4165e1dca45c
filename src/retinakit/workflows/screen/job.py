"""One photograph's screening as a batch's item, and back.

The content is two lines of JSON: the result's record, then the report's pictures.
"""

import json
import os
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from retinakit.clinical.grading import Grade, Note, Status
from retinakit.datasets.inputs import Input
from retinakit.models.card import BUNDLED, Card
from retinakit.reports.screening.report import Pictures, pictures_of
from retinakit.runs.job import BatchItem, ItemResult, Work
from retinakit.screening.result import Result
from retinakit.screening.screener import Screener

_RECORD_FORMAT = 2  # so that a run begun in an earlier format is done again, not misread


@dataclass(frozen=True)
class ScreeningJob:
    """Screens each photograph with the model folder given, or the bundled one."""

    model: Path | None
    with_pictures: bool

    @property
    def folder(self) -> Path:
        """The model folder."""
        return self.model or BUNDLED

    def load(self, *, concurrent: bool) -> Work:
        """Load the screener."""
        screener = Screener(self.folder, concurrent=concurrent)

        def run(item: BatchItem) -> ItemResult:
            result = screener.screen(item.path, name="", identity=item.identity)
            record = result.record()
            record["row"] |= screener.calibration_cells(result, item.path)
            lines = record, pictures_of(result) if self.with_pictures else None
            return ItemResult("\n".join(map(json.dumps, lines)).encode(), result.error)

        pictures = ", with pictures" * self.with_pictures
        deciding = f"model {screener.card.fingerprint}, format {_RECORD_FORMAT}{pictures}"
        return Work(run, deciding, screener.calibration_columns)


def read_result(item: Input, outcome: ItemResult, model: Path) -> tuple[Result, dict[str, Any]]:
    """The result, with only its findings' probabilities to save memory, and its whole row."""
    if outcome.content:
        record = json.loads(outcome.content.partition(b"\n")[0])
    else:
        record = Result("", item.identity, Grade(Status.ERROR), error=outcome.error).record()
    result = Result.from_record(record)
    kept = {finding.id: result.probabilities[finding.id] for finding in result.findings}
    again = partial(_screen_again, model, os.path.abspath(item.path))
    result = replace(result, image=item.name, probabilities=kept, screen_again=again)
    if item.unmatched:
        result = result.noting(Note.PATTERN_MISMATCH)
    return result, record["row"] | {"image": result.image, "reason": result.reason}


def pictures_in(outcome: ItemResult) -> Pictures | None:
    """The report's pictures of one photograph, if it has any."""
    return json.loads(outcome.content.partition(b"\n")[2]) if outcome.content else None


def _screen_again(model: Path, photograph: str) -> Result:
    return _screener(model, Card.read(model).fingerprint).screen(photograph)


@lru_cache(maxsize=1)
def _screener(model: Path, _fingerprint: str) -> Screener:
    return Screener(model)
