"""Whether a photograph can be graded, measured on the cropped field so that size does not count.

The limits were set by looking at the extremes of the training photographs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.grading import Note
from retinakit.imaging.crop import CroppedField, lit_mask
from retinakit.imaging.field import aperture, brightest_channel
from retinakit.imaging.pixels import RGB

_Plane: TypeAlias = NDArray[np.float32]

_SIDE = 160
_SMALLEST_FIELD = 112  # pixels across, as in a 224 px copy of a 16:9 frame
_FULL_SIZE_FIELD = 512
_PASS = 50

# The values of each measure that score 0, the pass mark and 100.
_SCALES = {
    Note.TOO_DARK: (0, 22, 70),
    Note.GLARE: (0.3, 0.75, 1),
    Note.BLURRED: (0, 1.1, 4.5),
    Note.FIELD_CUT_OFF: (0.2, 0.6, 0.82),
}


@dataclass(frozen=True)
class Quality:
    """How fit a photograph is to be graded."""

    score: int
    """0 to 100: the worst of exposure, glare, detail and coverage. Under 50 is a fault."""
    faults: tuple[Note, ...]
    """Reasons to retake."""
    remarks: tuple[Note, ...]
    """Worth knowing, but no bar to grading."""
    fundus_like: bool

    def with_faults(self, chances: Mapping[Note, float]) -> Self:
        """Add a network's probabilities of faults. Even odds score the pass mark."""
        scores = {note: int(2 * _PASS * (1 - chance)) for note, chance in chances.items()}
        faults = dict.fromkeys([*self.faults, *(x for x in scores if scores[x] < _PASS)])
        return replace(self, score=min([self.score, *scores.values()]), faults=tuple(faults))


def assess(cropped: CroppedField) -> Quality:
    """Measure a cropped field's exposure, glare, detail, coverage and size."""
    field = cropped.field
    assert field is not None
    small = np.asarray(
        cv2.resize(cropped.square, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), np.uint8
    )
    lit = lit_mask(small)
    if not _inner(lit).any():
        return Quality(0, (), (), fundus_like=False)
    coverage = np.count_nonzero(lit) / np.count_nonzero(aperture(_SIDE))
    measures = {
        Note.TOO_DARK: np.percentile(brightest_channel(small)[lit > 0].astype(float), 30),
        Note.GLARE: (small[..., 1][lit > 0] < 240).mean(),
        Note.BLURRED: _sharpness(small, lit),
        # A frame that the retina fills covers at most 2 / pi of the circle drawn round it.
        Note.FIELD_CUT_OFF: coverage if field.has_rim else coverage * np.pi / 2,
    }
    scores = {
        note: float(np.interp(value, _SCALES[note], (0, _PASS, 100)))
        for note, value in measures.items()
    }
    remarks = [Note.SQUASHED] if field.squashed else []
    diameter = field.diameter * cropped.reduction
    if diameter < _SMALLEST_FIELD:
        scores[Note.TOO_SMALL] = _PASS * diameter / _SMALLEST_FIELD
    elif diameter < _FULL_SIZE_FIELD:
        remarks.append(Note.REDUCED)
    faults = tuple(note for note, score in scores.items() if score < _PASS)
    fundus_like = _fundus_like(small, lit, has_rim=field.has_rim)
    return Quality(int(min(scores.values())), faults, tuple(remarks), fundus_like)


def _sharpness(small: RGB, lit: NDArray[np.uint8]) -> float:
    """The contrast of the finest vessels, which are darkest in green."""
    green = small[..., 1].astype(np.float32)
    fine = green - _blurred(green, 1.0)
    return float(np.percentile(_contrast(fine - _blurred(fine, 1.5), green, lit), 90))


def _busyness(small: RGB, lit: NDArray[np.uint8]) -> float:
    """Texture in red, where a retina is smooth."""
    red = small[..., 0].astype(np.float32)
    return float(_contrast(_blurred(red, 0.8) - _blurred(red, 1.6), red, lit).mean())


def _blurred(plane: _Plane, sigma: float) -> _Plane:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma), dtype=np.float32)


def _contrast(detail: _Plane, plane: _Plane, lit: NDArray[np.uint8]) -> _Plane:
    """Per cent of the brightness, at each pixel away from the field's edge."""
    return np.asarray(100 * np.abs(detail[_inner(lit)]) / (cv2.mean(plane, lit)[0] + 10))


def _inner(lit: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.asarray(cv2.erode(lit, np.ones((9, 9), np.uint8)) > 0)


def _fundus_like(small: RGB, lit: NDArray[np.uint8], *, has_rim: bool) -> bool:
    """Rules out grey scans, colours that no fundus camera gives, and busy everyday scenes."""
    red, green, blue = cv2.mean(small, lit)[:3]
    total = red + green + blue
    return (
        max(red, green, blue) - min(red, green, blue) > 0.012 * total
        and red - blue > -0.1 * total
        and red - green > -0.25 * total
        and green - blue > -0.15 * total
        # Wide-field scanners have red and green lasers. A camera's picture with no blue is orange.
        and (blue > 0.03 * green or green < 0.75 * red)
        # A round field earns a scarred retina the benefit of the doubt.
        and _busyness(small, lit) < (4.5 if has_rim else 2.0)
    )
