"""The central retinal artery and vein equivalents, by Knudtson's revised formulas."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import hypot

import numpy as np
from scipy import ndimage

from retinakit.measuring.centrelines import Centrelines
from retinakit.measuring.disc import Shape
from retinakit.measuring.maps import LEVEL, Mask, Missing, Values, circle, sampled

ARTERY_BRANCHING, VEIN_BRANCHING = 0.88, 0.95
_LARGEST, _FEWEST = 6, 4
_CIRCLES = 11
_LEAST_IN_VIEW = 0.8


@dataclass(frozen=True)
class Zone:
    """A ring round the disc. Its radii are from the disc's centre, in disc diameters."""

    name: str
    inner: float
    outer: float
    suffix: str
    """Of its measures' names."""

    @property
    def measures(self) -> tuple[str, str, str]:
        """The names of its CRAE, its CRVE and their ratio."""
        return f"crae{self.suffix}", f"crve{self.suffix}", f"avr{self.suffix}"


ZONES = (Zone("B", 1, 1.5, ""), Zone("C", 1, 2.5, "_zone_c"))


def knudtson(widths: Iterable[float], branching: float) -> float:
    """The trunk that the six widest vessels would join into, pairing widest with narrowest."""
    left = sorted(widths)[-_LARGEST:]
    while len(left) > 1:
        pairs, odd = divmod(len(left), 2)
        joined = [branching * hypot(left[n], left[-1 - n]) for n in range(pairs)]
        left = sorted(joined + left[pairs : pairs + odd])
    return float(left[0])


def calibres(
    arteries: Centrelines, veins: Centrelines, disc: Shape, zone: Zone, lit: Mask
) -> Values:
    """CRAE, CRVE and their ratio in one zone.

    Each is the median over circles in the zone. A circle meets a vessel or its branches, but
    never both, so nothing is counted twice.
    """
    radii = np.linspace(zone.inner, zone.outer, _CIRCLES) * disc.diameter
    in_view = [(sampled(lit, circle(disc.centre, r)) > LEVEL).mean() for r in radii]
    seen = radii[np.array(in_view) >= _LEAST_IN_VIEW].tolist()
    if 2 * len(seen) < _CIRCLES:
        return dict.fromkeys(zone.measures, Missing(f"zone {zone.name} runs out of the field"))

    def equivalent(lines: Centrelines, branching: float, kind: str) -> float | Missing:
        crossing = [x for x in _widths_on_circles(lines, disc, seen) if len(x) >= _FEWEST]
        if 2 * len(crossing) < len(seen):
            return Missing(f"fewer than {_FEWEST} {kind} were found in zone {zone.name}")
        return float(np.median([knudtson(widths, branching) for widths in crossing]))

    crae = equivalent(arteries, ARTERY_BRANCHING, "arteries")
    crve = equivalent(veins, VEIN_BRANCHING, "veins")
    ratio = (
        crae if isinstance(crae, Missing) else crve if isinstance(crve, Missing) else crae / crve
    )
    return dict(zip(zone.measures, (crae, crve, ratio), strict=True))


def _widths_on_circles(lines: Centrelines, disc: Shape, radii: list[float]) -> list[list[float]]:
    """For each circle, the median width in the zone of each segment that crosses it."""
    distances, gap = np.hypot(*(lines.points - disc.centre).T), 1.5  # a junction's own pixels
    near = (distances > radii[0] - 2 * gap) & (distances < radii[-1] + 2 * gap)
    if not near.any():
        return []
    segments = lines.segments[near]
    numbers = np.unique(segments)
    widths = ndimage.median(lines.widths[near], segments, numbers)
    inner = ndimage.minimum(distances[near], segments, numbers) - gap
    outer = ndimage.maximum(distances[near], segments, numbers) + gap
    return [widths[(inner <= radius) & (radius < outer)].tolist() for radius in radii]
