"""Every measure of one field, from its maps."""

from collections.abc import Mapping
from dataclasses import dataclass

from retinakit.clinical.identity import Eye
from retinakit.measuring.calibre import ZONES, calibres
from retinakit.measuring.centrelines import trace
from retinakit.measuring.disc import (
    DISC_MEASURES,
    RATIOS,
    RIMS,
    Shape,
    cup_measures,
    find_cup,
    find_disc,
)
from retinakit.measuring.lesions import distance_to_nearest, lesion_measures
from retinakit.measuring.maps import LEVEL, Map, Mask, Missing, Points, Values
from retinakit.measuring.vessels import tree_measures

TREES = ("vessel", "artery", "vein")
LESIONS = ("red_lesion", "bright_lesion")

# In experts' masks of the training photographs, arteries are 0.41 to 0.56 of the two trees' area.
_ARTERY_SHARE = (0.28, 0.62)
_HIGHEST_AVR = 1.1


@dataclass(frozen=True)
class Retina:
    """What was found in one cropped field."""

    maps: Mapping[str, Map]
    """Those of `TREES` and `LESIONS`, `exudate`, `disc` and `cup`."""
    lit: Mask
    """Where the field shows retina."""
    fovea: Points | Missing
    eye: Eye | None = None
    """Tells nasal from temporal when there is no fovea to go by."""


def measure_retina(retina: Retina) -> Values:
    """All measures, in the maps' pixels."""
    disc = find_disc(retina.maps["disc"], retina.lit)
    return _of_disc(retina, disc) | _of_vessels(retina, disc) | _of_macula(retina)


def _of_disc(retina: Retina, disc: Shape | Missing) -> Values:
    if isinstance(disc, Missing):
        return dict.fromkeys((*DISC_MEASURES, *RATIOS, *RIMS), disc)
    values: Values = dict(zip(DISC_MEASURES, (*disc.centre.tolist(), disc.diameter), strict=True))
    cup = find_cup(retina.maps["cup"], retina.maps["disc"], disc)
    if isinstance(cup, Missing):
        return values | dict.fromkeys((*RATIOS, *RIMS), cup)
    if isinstance(retina.fovea, Missing):
        nose_on_right = None if retina.eye is None else retina.eye is Eye.RIGHT
    else:
        nose_on_right = bool(disc.centre[0] > retina.fovea[0])
    return values | cup_measures(disc, cup, nose_on_right=nose_on_right)


def _of_vessels(retina: Retina, disc: Shape | Missing) -> Values:
    lines = {kind: trace(retina.maps[kind], retina.lit) for kind in TREES}
    values: Values = {}
    for kind in TREES:
        values |= tree_measures(kind, retina.maps[kind], lines[kind], retina.lit)
    for zone in ZONES:
        if isinstance(disc, Missing):
            values |= dict.fromkeys(zone.measures, disc)
        else:
            values |= calibres(lines["artery"], lines["vein"], disc, zone, retina.lit)
    if _confused(values):
        confusion = Missing("arteries and veins could not be told apart")
        values |= {name: confusion for name in values if not name.startswith("vessel")}
    return values


def _confused(values: Values) -> bool:
    """Whether arteries outweigh veins, or veins arteries, further than is credible."""
    arteries, veins = values["artery_density"], values["vein_density"]
    if isinstance(arteries, Missing) or isinstance(veins, Missing):
        return isinstance(arteries, Missing) != isinstance(veins, Missing)
    ratios = (values[zone.measures[-1]] for zone in ZONES)
    too_wide = any(not isinstance(ratio, Missing) and ratio > _HIGHEST_AVR for ratio in ratios)
    return too_wide or not _ARTERY_SHARE[0] < arteries / (arteries + veins) < _ARTERY_SHARE[1]


def _of_macula(retina: Retina) -> Values:
    values: Values = {}
    for kind in LESIONS:
        values |= lesion_measures(kind, retina.maps[kind] > LEVEL)
    if isinstance(fovea := retina.fovea, Missing):
        return values | dict.fromkeys(("fovea_x", "fovea_y", "fovea_to_exudate"), fovea)
    nearest = distance_to_nearest(retina.maps["exudate"] > LEVEL, fovea)
    return values | {
        "fovea_x": fovea.item(0),
        "fovea_y": fovea.item(1),
        "fovea_to_exudate": nearest,
    }
