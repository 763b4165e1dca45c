"""A B-scan without its layers, which look alike in everyone: what is left tells eyes apart."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

_REACH = 6  # pixels over which a layer keeps its direction
_LEAST_COHERENCE = 0.55  # B-scans have about 0.9, and fundus photographs in grey up to 0.5


@dataclass(frozen=True)
class Layers:
    """A B-scan, with the direction of its layers at each pixel."""

    plane: NDArray[np.float32]
    across: NDArray[np.float32]
    """(2, H, W) the cosine and sine of twice the angle in which the layers are crossed."""

    @classmethod
    def of(cls, plane: NDArray[np.float32], lit: NDArray[np.uint8]) -> Self | None:
        """Find the layers. None if edges run every way, as a photograph's vessels do."""
        smooth = cv2.GaussianBlur(plane, (0, 0), 1.5)
        x, y = (cv2.Sobel(smooth, -1, *order) * lit for order in ((1, 0), (0, 1)))
        # Angles are doubled, so that a layer's upper and lower edges add up and do not cancel.
        doubled = np.array([x * x - y * y, 2 * x * y])
        if np.hypot(*doubled.sum(axis=(1, 2))) <= _LEAST_COHERENCE * (x * x + y * y).sum():
            return None
        local = np.array([cv2.GaussianBlur(each, (0, 0), _REACH) for each in doubled])
        return cls(plane, local / (np.hypot(*local) + 1e-9))

    def spots(self, sigma: float) -> NDArray[np.float32]:
        """How the brightness curves along the layers: choroidal vessels, shadows and speckle."""
        smooth = cv2.GaussianBlur(self.plane, (0, 0), sigma)
        xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
        cosine, sine = self.across
        return np.asarray(cosine * (xx - yy) / 2 + sine * xy - (xx + yy) / 2, np.float32)
