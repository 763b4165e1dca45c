"""The measures as columns of measurements.csv, in pixels, disc diameters and micrometres."""

from collections.abc import Mapping
from enum import Enum
from math import sqrt

from retinakit.imaging.window import Window
from retinakit.measuring.disc import RATIOS, RIMS
from retinakit.measuring.geometry import LESIONS, TREES
from retinakit.measuring.maps import Missing, Values
from retinakit.measuring.vessels import TREE_MEASURES


class Kind(Enum):
    """What a measure is. Its value is the power of a length that it holds."""

    NUMBER = 0
    LENGTH = 1
    AREA = 2


POSITIONS = ("disc_x", "disc_y", "fovea_x", "fovea_y")
DISC = {
    "disc_diameter": Kind.LENGTH,
    **dict.fromkeys(RATIOS, Kind.NUMBER),
    **dict.fromkeys(RIMS, Kind.LENGTH),
}
VESSELS = {
    f"{tree}_{name}": Kind.LENGTH if name == "width" else Kind.NUMBER
    for tree in TREES
    for name in TREE_MEASURES
}
# The ratio in zone C is left out, since a photograph and its copy disagree too much about it.
CALIBRES = {
    **dict.fromkeys(("crae", "crve"), Kind.LENGTH),
    "avr": Kind.NUMBER,
    **dict.fromkeys(("crae_zone_c", "crve_zone_c"), Kind.LENGTH),
}
LESION = {
    **{f"{kind}_count": Kind.NUMBER for kind in LESIONS},
    **{f"{kind}_area": Kind.AREA for kind in LESIONS},
    "fovea_to_exudate": Kind.LENGTH,
}
MEASURES = DISC | VESSELS | CALIBRES | LESION


def column(measure: str, unit: str) -> str:
    """The column of a measure in `px`, `dd` or `um`. A plain number has only one."""
    return measure + ("", f"_{unit}", f"_{unit}2")[MEASURES[measure].value]


_EVERY = (column(measure, unit) for measure in MEASURES for unit in ("px", "dd", "um"))
COLUMNS = (*POSITIONS, *(x for x in dict.fromkeys(_EVERY) if x != "disc_diameter_dd"))


def in_photograph(values: Values, field: Window, side: int, *, squashed: bool) -> dict[str, float]:
    """The cells that have a value, but for micrometres. `field` is where the maps of `side` lie.

    A `squashed` copy has no lengths in pixels, since they would depend on their direction.
    """
    known = {name: value for name, value in values.items() if not isinstance(value, Missing)}
    axes = {"x": (field.left, field.width), "y": (field.top, field.height)}
    cells = {}
    for name in known.keys() & POSITIONS:
        start, extent = axes[name[-1]]
        cells[name] = start + (known[name] + 0.5) / side * extent
    scales = {} if squashed else {"px": sqrt(field.width * field.height) / side}
    if "disc_diameter" in known:
        scales["dd"] = 1 / known["disc_diameter"]
    for name in known.keys() & MEASURES.keys():
        if MEASURES[name] is Kind.NUMBER:
            cells[name] = known[name]
        else:
            power = MEASURES[name].value
            cells |= {column(name, unit): known[name] * x**power for unit, x in scales.items()}
    return {name: cells[name] for name in COLUMNS if name in cells}


def in_micrometres(cells: Mapping[str, float], um_per_px: float) -> dict[str, float]:
    """The cells in micrometres that follow from those in pixels."""
    return {
        column(name, "um"): cells[column(name, "px")] * um_per_px**kind.value
        for name, kind in MEASURES.items()
        if kind is not Kind.NUMBER and column(name, "px") in cells
    }
