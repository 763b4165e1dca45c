"""Micrometres to a pixel, from a table's column or from DICOM tags."""

import re
from functools import cache

from retinakit.clinical.missing import UNKNOWN
from retinakit.datasets.inputs import Input
from retinakit.errors import RetinakitError
from retinakit.tables.cells import number

SCALE = "um_per_px"

# Case folding turns the micro sign into the Greek letter.
_NAMES = re.compile("([u\N{GREEK SMALL LETTER MU}]m|microns?|micromet(re|er)s?)(per)?(px|pixel)")
# A 15 degree field is about 4 mm wide, and a 60 degree one 18 mm.
_NARROWEST_MM, _WIDEST_MM = 3, 25


@cache
def is_scale_column(name: str) -> bool:
    """Whether a column gives the scale, as `um_per_px` or `Microns per pixel` does."""
    return bool(_NAMES.fullmatch(re.sub(r"[\W_]", "", name.casefold())))


def listed_scale(item: Input) -> float | None:
    """The scale in the input's row, if it has one."""
    for name, text in item.cells.items():
        if is_scale_column(name) and text.lower() not in UNKNOWN:
            if (scale := number(text)) is None or scale <= 0:
                raise RetinakitError(
                    f"{item.name}: {name} is {text!r}. Give a positive number, or leave it empty."
                )
            return scale
    return None


def fault_of_scale(um_per_px: float, field_px: float) -> str:
    """Why the scale cannot be right, as when it is in millimetres or a printer's; or nothing."""
    if _NARROWEST_MM <= (width := um_per_px * field_px / 1000) <= _WIDEST_MM:
        return ""
    return (
        f"the scale of {um_per_px:g} um a pixel is not used: the field would be {width:.3g} mm wide"
    )
