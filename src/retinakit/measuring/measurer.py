"""From a photograph to its measurements and masks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod, sqrt

import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.grading import Note, Status
from retinakit.clinical.identity import Identity
from retinakit.clinical.probabilities import sigmoid
from retinakit.imaging.crop import lit_mask, load_field
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.pixels import RGB
from retinakit.imaging.window import Window
from retinakit.measuring import columns
from retinakit.measuring.geometry import Retina, measure_retina
from retinakit.measuring.lesions import confirmed
from retinakit.measuring.maps import LEVEL, Map, Mask, Missing, Points, Values, sampled
from retinakit.models.segmenter import Segmenter
from retinakit.screening.outputs import ScreenerOutputs
from retinakit.screening.result import Result
from retinakit.screening.screener import Screener

MASK_COLUMNS = tuple(f"{x}_mask" for x in ("vessel", "artery", "vein", "disc", "cup", "lesion"))
RED_LESION, BRIGHT_LESION = 255, 128

_POOR = {
    Note.TOO_DARK,
    Note.GLARE,
    Note.BLURRED,
    Note.CLOUDED,
    Note.FIELD_CUT_OFF,
    Note.DISC_HIDDEN,
    Note.TOO_SMALL,
}
# These speak of findings and of clearing a patient, which measuring does not.
_OF_SCREENING = {Note.UNCERTAIN, Note.URGENCY_UNLIKELY, Note.SERIOUS_UNLIKELY, Note.DISC_CENTRED}
_NARROWEST_FIELD = 384  # pixels; below it, most vessels are under two pixels wide


@dataclass(frozen=True)
class Segmented:
    """A photograph's cropped field, what was found in it, and where it lies."""

    picture: RGB
    retina: Retina
    window: Window
    size: tuple[int, int]
    """The upright photograph's width and height."""

    def masks(self) -> Iterator[tuple[str, Mask | NDArray[np.uint8]]]:
        """Each of `MASK_COLUMNS` with its mask, at the size of the upright photograph."""

        def placed(name: str) -> Mask:
            return self.window.put_back(self.retina.maps[name], self.size[::-1]) > LEVEL

        for column in MASK_COLUMNS[:-1]:
            yield column, placed(column.removesuffix("_mask"))
        red, bright = placed("red_lesion"), placed("bright_lesion")
        yield (
            "lesion_mask",
            np.maximum(red * np.uint8(RED_LESION), bright * np.uint8(BRIGHT_LESION)),
        )


@dataclass(frozen=True)
class Measurement:
    """One photograph's measures."""

    screened: Result
    cells: dict[str, float] = field(default_factory=dict)
    """Those of `columns.COLUMNS` that have a value, but for micrometres."""
    unmeasured: tuple[str, ...] = ()
    """Why the others have none."""
    um_per_px: float | None = None
    """As DICOM tags give it."""
    segmented: Segmented | None = None
    """None unless it is a photograph of the fundus."""

    @property
    def reasons(self) -> list[str]:
        """The screener's remarks on the photograph, and why any measure is missing."""
        notes = (note for note in self.screened.grade.notes if note not in _OF_SCREENING)
        return list(dict.fromkeys(filter(None, (self.screened.error, *notes, *self.unmeasured))))


class Measurer:
    """The bundled screener and measuring model. Safe to share between threads."""

    def __init__(self, *, concurrent: bool = False) -> None:
        """Set `concurrent` when several threads will call `measure`."""
        self.screener = Screener(concurrent=concurrent)
        self.segmenter = Segmenter(concurrent=concurrent)

    def measure(self, photograph: ImageSource, identity: Identity | None = None) -> Measurement:
        """Measure one photograph. Raises `UnreadableImageError` if it cannot be decoded."""
        side = self.segmenter.size
        cropped = load_field(photograph, side)
        picture = cropped.picture
        seen = self.screener.examine(picture, name="", identity=identity)
        if seen.outputs is None or cropped.field is None:
            return Measurement(seen.result)
        lit = lit_mask(cropped.square) > 0
        maps = _maps(self.segmenter.maps(cropped.square, seen.outputs.disc), seen.outputs, lit)
        retina = Retina(maps, lit, _fovea(seen.outputs.fovea, lit), seen.result.identity.eye)
        segmented = Segmented(cropped.square, retina, Window.of_field(cropped), picture.size)
        values, squashed = _trusted_measures(segmented, seen.result), cropped.field.squashed
        unmeasured = [value.reason for value in values.values() if isinstance(value, Missing)]
        unmeasured += ["a squashed copy has no lengths in pixels or micrometres"] * squashed
        return Measurement(
            seen.result,
            columns.in_photograph(values, segmented.window, side, squashed=squashed),
            tuple(unmeasured),
            1000 * sqrt(prod(picture.spacing)) if picture.spacing else None,
            segmented,
        )


def _maps(found: dict[str, Map], outputs: ScreenerOutputs, lit: Mask) -> dict[str, Map]:
    """The measuring model's maps within the field, with only the lesions that the screener sees."""
    maps = dict.fromkeys(("disc", "cup"), np.zeros(lit.shape, np.float32))
    maps |= {name: plane * lit for name, plane in found.items()}
    red, bright = sigmoid(outputs.lesions).astype(np.float32)
    for name, support in (("red_lesion", red), ("bright_lesion", bright), ("exudate", bright)):
        maps[name] = confirmed(maps[name], support, maps["disc"])
    return maps


def _fovea(shares: NDArray[np.floating] | None, lit: Mask) -> Points | Missing:
    point = None if shares is None else shares.astype(float) * len(lit) - 0.5
    if point is None or sampled(lit, point[None]).item() < LEVEL:
        return Missing("the fovea was not found")
    return np.asarray(point)


def _trusted_measures(segmented: Segmented, screened: Result) -> Values:
    """The measures, without those that the photograph is not good enough for."""
    notes, window = set(screened.grade.notes), segmented.window
    if notes & _POOR or (screened.status is Status.RETAKE and Note.MACULA_HIDDEN not in notes):
        return dict.fromkeys(columns.MEASURES, Missing("the photograph is too poor to measure"))
    values = measure_retina(segmented.retina)
    if min(window.width, window.height) < _NARROWEST_FIELD:
        reason = f"vessels and lesions need a field at least {_NARROWEST_FIELD} pixels wide"
        values |= dict.fromkeys(
            columns.VESSELS | columns.CALIBRES | columns.LESION, Missing(reason)
        )
    if Note.MACULA_HIDDEN in notes:
        whole_field = (*columns.VESSELS, *columns.LESION, "fovea_x", "fovea_y")
        values |= dict.fromkeys(whole_field, Missing("only the disc and its zones were measured"))
    return values
