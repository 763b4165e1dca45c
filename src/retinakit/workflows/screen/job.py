"""One photograph's screening as a batch's outcome, and back.

The content is two lines of JSON: the result with its row, then the report's pictures.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from retinakit.clinical.conditions import CONDITION_BY_ID
from retinakit.clinical.diabetic import Diabetic, DrLevel
from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.datasets.inputs import Input
from retinakit.models.card import BUNDLED
from retinakit.reports.screening.report import Pictures, pictures_of
from retinakit.runs.job import BatchItem, ItemResult, Work
from retinakit.screening.result import Result
from retinakit.screening.screener import Screener


@dataclass(frozen=True)
class ScreeningJob:
    model: Path | None
    with_pictures: bool

    @property
    def folder(self) -> Path:
        return self.model or BUNDLED

    def load(self, *, concurrent: bool) -> Work:
        screener = Screener(self.folder, concurrent=concurrent)

        def run(task: BatchItem) -> ItemResult:
            result = screener.screen(task.path, name="", identity=task.identity)
            row = {**result.row(), **screener.calibration_cells(result, task.path)}
            lines = [_fields_of(result), row], pictures_of(result) if self.with_pictures else None
            return ItemResult("\n".join(map(json.dumps, lines)).encode(), result.error)

        deciding = f"model {screener.card.fingerprint}{', with pictures' * self.with_pictures}"
        return Work(run, deciding, screener.calibration_columns)


def read_outcome(item: Input, outcome: ItemResult) -> tuple[Result, dict[str, Any]]:
    """The row, and a result small enough to keep: it has only its findings' probabilities."""
    if outcome.content:
        fields, row = json.loads(outcome.content.partition(b"\n")[0])
        result = _result_from(fields, item.name, outcome.error)
    else:
        result = Result(item.name, item.identity, Grade(Status.ERROR), error=outcome.error)
        row = result.row()
    if item.unmatched:
        result = result.noting(Note.PATTERN_MISMATCH)
    return result, row | {"image": result.image, "reason": result.reason}


def pictures_in(outcome: ItemResult) -> Pictures | None:
    return json.loads(outcome.content.partition(b"\n")[2]) if outcome.content else None


def _fields_of(result: Result) -> dict[str, object]:
    return {
        "identity": asdict(result.identity),
        "status": result.status,
        "findings": {finding.id: result.probabilities[finding.id] for finding in result.findings},
        "notes": [note.name for note in result.grade.notes],
        "quality": result.quality,
        "p_referable": result.p_referable,
        "diabetic": asdict(result.diabetic),
        "eye_inferred": result.eye_inferred,
    }


def _result_from(fields: dict[str, Any], name: str, error: str) -> Result:
    who, diabetic = fields["identity"], fields["diabetic"]
    findings = tuple(CONDITION_BY_ID[condition] for condition in fields["findings"])
    return Result(
        name,
        Identity(**who | {key: who[key] and Eye(who[key]) for key in ("eye", "only_eye")}),
        Grade(Status(fields["status"]), findings, tuple(Note[note] for note in fields["notes"])),
        error=error,
        quality=fields["quality"],
        p_referable=fields["p_referable"],
        probabilities=fields["findings"],
        diabetic=Diabetic(**diabetic | {"level": diabetic["level"] and DrLevel(diabetic["level"])}),
        eye_inferred=fields["eye_inferred"],
    )
