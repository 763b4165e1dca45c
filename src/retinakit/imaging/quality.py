"""Whether a photograph can be graded, measured on the cropped field so that size does not count."""

from dataclasses import dataclass

import cv2
import numpy as np

from retinakit.clinical.grading import Note
from retinakit.imaging.field import aperture
from retinakit.imaging.pixels import RGB
from retinakit.imaging.preprocess import CroppedField, lit_mask

_SIDE = 160
_SMALLEST_FIELD = 140  # pixels across, as in a 224 px copy of a wide frame
_FULL_SIZE_FIELD = 512
_PASS = 50

# The values of each measure that score 0, the pass mark and 100.
_SCALES = {
    Note.TOO_DARK: (0, 20, 70),
    Note.GLARE: (0.3, 0.75, 1),
    Note.BLURRED: (0, 0.35, 1.5),
    Note.FIELD_CUT_OFF: (0.2, 0.55, 0.85),
}


@dataclass(frozen=True)
class Quality:
    score: int
    """0 to 100: the worst of exposure, glare, detail and coverage. Under 50 is a fault."""
    faults: tuple[Note, ...]
    """Reasons to retake."""
    remarks: tuple[Note, ...]
    """Worth knowing, but no bar to grading."""
    fundus_colours: bool


def assess(cropped: CroppedField) -> Quality:
    assert cropped.field is not None
    small = np.asarray(cv2.resize(cropped.square, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))
    scores = {
        note: float(np.interp(value, _SCALES[note], (0, _PASS, 100)))
        for note, value in measure(small).items()
    }
    remarks = [Note.SQUASHED] if cropped.field.squashed else []
    diameter = cropped.field.diameter * cropped.reduction
    if diameter < _SMALLEST_FIELD:
        scores[Note.TOO_SMALL] = _PASS * diameter / _SMALLEST_FIELD
    elif diameter < _FULL_SIZE_FIELD:
        remarks.append(Note.REDUCED)
    faults = tuple(note for note, score in scores.items() if score < _PASS)
    return Quality(int(min(scores.values())), faults, tuple(remarks), _fundus_colours(small))


def measure(small: RGB) -> dict[Note, float]:
    """Higher is better in each."""
    lit = lit_mask(small)
    pixels = small[lit > 0]
    if not len(pixels):
        return dict.fromkeys(_SCALES, 0.0)
    # Vessels are darkest in green, and a few pixels wide at this size.
    green = small[..., 1].astype(np.float32)
    vessels = np.abs(cv2.GaussianBlur(green, (0, 0), 0.8) - cv2.GaussianBlur(green, (0, 0), 1.6))
    inner = cv2.erode(lit, np.ones((9, 9), np.uint8))
    return {
        Note.TOO_DARK: float(np.median(pixels[:, 0])),
        Note.GLARE: float((pixels[:, 1] < 240).mean()),
        Note.BLURRED: 100 * cv2.mean(vessels, inner)[0] / (cv2.mean(green, lit)[0] + 10),
        Note.FIELD_CUT_OFF: len(pixels) / np.count_nonzero(aperture(_SIDE)),
    }


def _fundus_colours(small: RGB) -> bool:
    red, green, blue = cv2.mean(small, lit_mask(small))[:3]
    return max(red, green, blue) - min(red, green, blue) > 1
