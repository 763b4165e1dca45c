"""What every measurement is made from: square maps of the cropped field."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Map: TypeAlias = NDArray[np.float32]
"""(side, side) probabilities. A structure's edge is where they cross `LEVEL`."""
Mask: TypeAlias = NDArray[np.bool_]
Points: TypeAlias = NDArray[np.float64]
"""(..., 2) x and y, in the map's pixels. The centre of the first pixel is (0, 0)."""

LEVEL = 0.5


@dataclass(frozen=True)
class Missing:
    """Stands in for something that cannot be measured."""

    reason: str


Values: TypeAlias = dict[str, float | Missing]
"""Measures by name, with lengths and areas in the map's pixels."""


def sampled(plane: Map | Mask, points: Points) -> NDArray[np.float32]:
    """The plane's values at `points`, interpolated linearly; 0 beyond its edges."""
    rows_and_columns = np.moveaxis(points, -1, 0)[::-1]
    return np.asarray(ndimage.map_coordinates(plane, rows_and_columns, np.float32, order=1))


def distance_to_edge(
    plane: Map, origins: Points, directions: Points, reach: float
) -> NDArray[np.float64]:
    """How far each of (N, 2) rays runs before the map falls below `LEVEL`; at most `reach`."""
    distances, inside = np.zeros(len(origins)), sampled(plane, origins)
    running, step = np.flatnonzero(inside > LEVEL), 0.5
    for travelled in np.arange(step, reach + step, step):
        if not len(running):
            break
        last, ahead = inside[running], origins[running] + travelled * directions[running]
        inside[running] = now = sampled(plane, ahead)
        # The last step counts only as far as the crossing.
        distances[running] += step * (last - LEVEL) / (last - np.minimum(now, LEVEL))
        running = running[now > LEVEL]
    return distances


def circle(centre: Points, radius: float) -> Points:
    """(180, 2) points, evenly spaced round a circle."""
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    return np.asarray(centre + radius * np.column_stack([np.cos(angles), np.sin(angles)]))
