"""What screening says of one photograph, and its row in results.csv."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.conditions import CONDITION_IDS, Condition, Urgency
from retinakit.clinical.diabetic import Diabetic
from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Identity
from retinakit.imaging.pixels import RGB
from retinakit.screening.disc import Disc

RESULT_COLUMNS = (
    *("image", "patient", "eye", "status", "reason", "quality"),
    *("referable", "p_referable", "urgency", "findings"),
    *(f"p_{condition}" for condition in CONDITION_IDS),
    *("dr_level", "referable_dr", "referable_dr_score", "oedema", "oedema_score"),
    *("eye_inferred", "disc", "p_urgent"),
)


@dataclass(frozen=True, slots=True)
class Result:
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

    @property
    def status(self) -> Status:
        return self.grade.status

    @property
    def referable(self) -> bool | None:
        return self.grade.referable

    @property
    def urgency(self) -> Urgency | None:
        return self.grade.urgency

    @property
    def findings(self) -> tuple[Condition, ...]:
        return self.grade.findings

    @property
    def reason(self) -> str:
        return "; ".join(filter(None, (self.error, *self.grade.notes)))

    def noting(self, *notes: Note) -> Self:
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
            **self.diabetic.cells(),
            "referable_dr_score": _rounded(self.diabetic.referable_score),
            "oedema_score": _rounded(self.diabetic.oedema_score),
            "eye_inferred": self.eye_inferred,
            "disc": str(self.disc or ""),
            "p_urgent": _rounded(self.p_urgent),
        }


def _rounded(probability: float | None) -> float | None:
    # Significant digits, so that small probabilities keep their order for ROC curves.
    return None if probability is None else float(f"{probability:.5g}")
