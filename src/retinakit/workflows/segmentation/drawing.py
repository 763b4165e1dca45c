"""From a picture to its masks, for `train` and `predict` alike."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.grading import Note, Status
from retinakit.datasets.segmentation import SUFFIX
from retinakit.errors import UnreadableImageError
from retinakit.imaging.crop import load_field, resized
from retinakit.imaging.decode import ImageSource, decode
from retinakit.imaging.formats import SEVERAL_PICTURES
from retinakit.imaging.pixels import RGB
from retinakit.imaging.preprocessing import is_blank
from retinakit.imaging.window import Window
from retinakit.models.card import Card
from retinakit.models.segmenter import Segmenter
from retinakit.predictions.masks import PROBABILITY_SUFFIX, png
from retinakit.predictions.writing import failed
from retinakit.screening.outputs import ScreenerOutputs
from retinakit.screening.screener import Screener

NO_DISC = "no optic disc was found"


@dataclass(frozen=True)
class Framed:
    """The square that a segmentation model sees of a picture."""

    square: RGB
    window: Window
    """Where the square lies in the upright picture."""
    shape: tuple[int, int]
    """The upright picture's height and width."""


def framed(source: ImageSource, size: int, *, fundus: bool) -> Framed:
    """A photograph's field, or else the whole picture, as a square. A blank one is refused."""
    picture = decode(source, min_side=2 * size)
    width, height = picture.size
    if fundus:
        cropped = load_field(picture, size)
        if cropped.field and not cropped.field.alone:
            raise UnreadableImageError(SEVERAL_PICTURES)
        square, window = cropped.square, Window.of_field(cropped) if cropped.field else None
    else:
        square, window = resized(picture.rgb, size), Window(0, 0, width, height)
    if window is None or is_blank(square):
        raise UnreadableImageError(Note.BLANK)
    return Framed(square, window, (height, width))


def screened(screener: Screener, square: RGB) -> ScreenerOutputs:
    """The screener's outputs, with its outline of the disc, for a cropped field of any size."""
    return screener.network(resized(square, screener.network.size))


@dataclass(frozen=True)
class Drawing:
    """A model's answer for one picture."""

    levels: dict[str, NDArray[np.uint8]]
    """By class, probabilities as 0..255 at the picture's size. The mask is what lies above 127."""
    status: Status = Status.GRADED
    reason: str = ""

    def files(self) -> dict[str, bytes]:
        """The masks and probability maps as PNG files, by their columns in predictions.csv."""
        masks = {name + SUFFIX: png(levels > 127) for name, levels in self.levels.items()}
        return masks | {name + PROBABILITY_SUFFIX: png(x) for name, x in self.levels.items()}


def drawn_cells(card: Card, status: Status, reason: str) -> dict[str, object]:
    """A row of predictions.csv, before the names of its files are added."""
    return failed(card, reason) | {"status": status}


class MaskPredictor:
    """A segmentation model, with the screener if it needs the disc. Threads may share it."""

    def __init__(self, folder: Path, *, concurrent: bool = False) -> None:
        self._segmenter = Segmenter(folder, concurrent=concurrent)
        self.card, self._layout = self._segmenter.card, self._segmenter.layout
        self._screener = Screener(concurrent=concurrent) if self._layout.round_disc else None

    def __call__(self, source: ImageSource) -> Drawing:
        frame = framed(source, self._layout.size, fundus=self._layout.fundus)
        seen = self._screener and screened(self._screener, frame.square)
        if seen and seen.refusal:
            return Drawing({}, Status.NOT_FUNDUS, seen.refusal)
        maps = self._segmenter.maps(frame.square, seen.disc if seen else None)
        levels = {
            name: frame.window.put_back(255 * plane + 0.5, frame.shape).astype(np.uint8)
            for name, plane in maps.items()
        }
        return Drawing(levels, reason=NO_DISC if seen and seen.disc is None else "")
