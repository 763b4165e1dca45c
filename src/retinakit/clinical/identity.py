"""Whose eye a photograph shows, and when and where it was taken."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Self

from retinakit.clinical.missing import known_id


class Eye(StrEnum):
    """The patient's own left or right."""

    LEFT = "left"
    RIGHT = "right"


EYE_SPELLINGS = {
    **dict.fromkeys(("left", "os", "l", "le"), Eye.LEFT),
    **dict.fromkeys(("right", "od", "r", "re"), Eye.RIGHT),
}


@dataclass(frozen=True)
class Identity:
    """The patient, eye and visit of a photograph. Ids are text as typed, or empty if unknown."""

    patient: str = ""
    """Never a placeholder such as `NA`, under which different people would be pooled."""
    eye: Eye | None = None
    site: str = ""
    visit: str = ""
    field: str = ""
    """Which view of the eye, such as `macula` or `disc`."""
    only_eye: Eye | None = None
    """Recorded for a patient who has one eye."""
    eye_confirmed: bool = False
    """A person has checked `eye`, so it stands even if the picture looks like the other one."""
    name: str = ""
    birth_date: str = ""
    sex: str = ""
    issuer: str = ""
    """Who gave out the patient's id."""
    taken: str = ""
    """The day on which the camera says that it took the photograph, as an ISO date."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "patient", known_id(self.patient))

    def completed_by(self, other: Self) -> Self:
        """This identity, with its gaps filled from `other`."""
        gaps = (field.name for field in fields(self) if not getattr(self, field.name))
        return replace(self, **{name: getattr(other, name) for name in gaps})
