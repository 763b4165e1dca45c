"""Whose eye a photograph shows, and when and where it was taken."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Self


class Eye(StrEnum):
    LEFT = "left"
    RIGHT = "right"


EYE_SPELLINGS = {
    **dict.fromkeys(("left", "os", "l", "le"), Eye.LEFT),
    **dict.fromkeys(("right", "od", "r", "re"), Eye.RIGHT),
}


@dataclass(frozen=True)
class Identity:
    """Ids are text as typed, leading zeros included; what is not known is empty."""

    patient: str = ""
    eye: Eye | None = None
    site: str = ""
    visit: str = ""
    field: str = ""
    """Which view of the eye, such as `macula` or `disc`."""
    only_eye: Eye | None = None
    """Recorded for a patient who has one eye."""

    def completed_by(self, other: Self) -> Self:
        """This identity, with its gaps filled from `other`."""
        gaps = (field.name for field in fields(self) if not getattr(self, field.name))
        return replace(self, **{name: getattr(other, name) for name in gaps})
