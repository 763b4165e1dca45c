"""What screening says of one photograph, and its row in results.csv."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from retinakit.clinical.conditions import CONDITION_BY_ID, CONDITION_IDS, Condition, Urgency
from retinakit.clinical.diabetic import Diabetic
from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Identity
from retinakit.imaging.pixels import RGB
from retinakit.screening.disc import Disc
from retinakit.screening.vessels import VesselPattern

_IDENTITY, _DIABETIC = TypeAdapter(Identity), TypeAdapter(Diabetic)


@dataclass(frozen=True, slots=True)
class Result:
    """One photograph's grade, with the scores and pictures behind it."""

    image: str
    identity: Identity
    grade: Grade
    error: str = ""
    """Why the file could not be read."""
    quality: int | None = None
    p_referable: float | None = None
    p_urgent: float | None = field(default=None, kw_only=True)
    """The chance that any urgent condition is present."""
    probabilities: dict[str, float] = field(default_factory=dict, repr=False)
    """By condition id. Kept for a retake; empty for an error or what is not a fundus."""
    diabetic: Diabetic = field(default_factory=Diabetic)
    eye_inferred: bool = False
    """Whether the picture alone told left from right."""
    disc: Disc | None = field(default=None, repr=False, compare=False)
    picture: RGB | None = field(default=None, repr=False, compare=False)
    """The cropped field, at the largest size that the model looks at."""
    heat: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    """Evidence of disease in 0..1, on a grid over `picture`; graded photographs only."""
    vessels: VesselPattern | None = field(default=None, repr=False, compare=False, kw_only=True)
    """By which copies are recognised. It is taken from `picture`, for graded photographs only."""
    screen_again: "Callable[[], Result] | None" = field(
        default=None, repr=False, compare=False, kw_only=True
    )
    """Gives back the pictures that a batch drops to save memory."""

    def __post_init__(self) -> None:
        if self.vessels is None and self.picture is not None and self.status is Status.GRADED:
            object.__setattr__(self, "vessels", VesselPattern.of(self.picture))

    @property
    def status(self) -> Status:
        """Whether the photograph was graded."""
        return self.grade.status

    @property
    def referable(self) -> bool | None:
        """Whether it shows a reason to refer; None unless graded."""
        return self.grade.referable

    @property
    def urgency(self) -> Urgency | None:
        """How soon the eye should be seen; None unless graded."""
        return self.grade.urgency

    @property
    def findings(self) -> tuple[Condition, ...]:
        """The conditions found, most urgent first."""
        return self.grade.findings

    @property
    def reason(self) -> str:
        """The error and the notes, in English."""
        return "; ".join(filter(None, (self.error, *self.grade.notes)))

    def noting(self, *notes: Note) -> Self:
        """A copy with more notes."""
        return replace(self, grade=replace(self.grade, notes=self.grade.notes + notes))

    def row(self) -> dict[str, str | float | bool | None]:
        """The cells of RESULT_COLUMNS as plain values; None is an empty cell."""
        return {
            "image": self.image,
            "patient": self.identity.patient,
            "eye": self.identity.eye,
            "status": self.status,
            "reason": self.reason,
            "quality": self.quality,
            "referable": self.referable,
            "p_referable": _rounded(self.p_referable),
            "urgency": self.urgency,
            "findings": ";".join(finding.id for finding in self.findings),
            **{f"p_{name}": _rounded(self.probabilities.get(name)) for name in CONDITION_IDS},
            **_diabetic_cells(self.diabetic),
            "eye_inferred": self.eye_inferred,
            "disc": str(self.disc or ""),
            "p_urgent": _rounded(self.p_urgent),
        }

    def record(self) -> dict[str, Any]:
        """The result as JSON can hold it: the row, and the rest but for picture, heat and disc."""
        return {
            "row": self.row(),
            "notes": [note.name for note in self.grade.notes],
            "error": self.error,
            "identity": asdict(self.identity),
            "diabetic": asdict(self.diabetic),
            "vessels": self.vessels and b64encode(self.vessels.bits).decode(),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """The reverse of `record`. Only `row` and `notes` are required."""
        row, vessels = record["row"], record.get("vessels")
        findings = tuple(CONDITION_BY_ID[name] for name in row["findings"].split(";") if name)
        return cls(
            row["image"],
            _IDENTITY.validate_python(record.get("identity", {})),
            Grade(Status(row["status"]), findings, tuple(Note[name] for name in record["notes"])),
            error=record.get("error", ""),
            quality=row["quality"],
            p_referable=row["p_referable"],
            p_urgent=row.get("p_urgent"),
            probabilities={x: row[f"p_{x}"] for x in CONDITION_IDS if row[f"p_{x}"] is not None},
            diabetic=_DIABETIC.validate_python(record.get("diabetic", {})),
            eye_inferred=row["eye_inferred"],
            vessels=VesselPattern(b64decode(vessels)) if vessels else None,
        )

    def _repr_html_(self) -> str:
        from retinakit.reports.screening.notebook import result_html

        return result_html(self)


def _diabetic_cells(diabetic: Diabetic) -> dict[str, str | float | bool | None]:
    """Each cell is followed by its score, if it has one: `referable_dr` by `referable_score`."""
    cells: dict[str, str | float | bool | None] = {}
    for name, cell in diabetic.cells().items():
        cells[name] = cell
        if hasattr(diabetic, score := f"{name.removesuffix('_dr')}_score"):
            cells[f"{name}_score"] = _rounded(getattr(diabetic, score))
    return cells


def _rounded(probability: float | None) -> float | None:
    # Significant digits, so that small probabilities keep their order for ROC curves.
    return None if probability is None else float(f"{probability:.5g}")


RESULT_COLUMNS = tuple(Result("", Identity(), Grade(Status.ERROR)).row())
