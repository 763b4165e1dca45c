"""Where the evidence for a verdict lies."""

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.conditions import HEALTHY_CLASS
from retinakit.clinical.grading import Grade, Status
from retinakit.clinical.probabilities import sigmoid
from retinakit.screening.outputs import ScreenerOutputs

_SIDE = 64
# Classes that show as bleeds or deposits, which the lesion masks mark far more finely.
_WITH_LESIONS = {1, 2, 6, 11, 20, 21, 22}
_BACKDROP = 0.4


def heat_of(
    outputs: ScreenerOutputs, verdict: Grade, p_referable: float
) -> NDArray[np.float32] | None:
    """A graded photograph's heatmap: (64, 64) in 0..1, over the cropped field."""
    if verdict.status is not Status.GRADED:
        return None
    classes = [finding.class_index for finding in verdict.findings]
    if not verdict.referable:
        if verdict.findings[0].id == "0.3":
            return _marks(outputs.lesions[:1])
        # Faint, in proportion: a healthy eye must not look as alarming as a diseased one.
        return np.float32(p_referable) * _peaked(-outputs.maps[[HEALTHY_CLASS]])
    broad = _peaked(outputs.maps[classes])
    if not _WITH_LESIONS.intersection(classes):
        return broad
    both = _BACKDROP * broad + _marks(outputs.lesions)
    return np.asarray(both / (both.max() + 1e-6), dtype=np.float32)


def _peaked(maps: NDArray[np.float32]) -> NDArray[np.float32]:
    above = (maps - np.median(maps, axis=(1, 2), keepdims=True)).clip(min=0)
    scaled = (above / (above.max(axis=(1, 2), keepdims=True) + 1e-6)).max(axis=0)
    smooth = cv2.resize(scaled, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC).clip(min=0)
    return np.asarray(smooth / (smooth.max() + 1e-6), dtype=np.float32)


def _marks(lesions: NDArray[np.float32]) -> NDArray[np.float32]:
    chances = sigmoid(lesions.max(axis=0))
    small = cv2.resize(chances, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    # The root keeps a lone microaneurysm visible.
    return np.asarray(np.sqrt(small), dtype=np.float32)
