"""A model's declared way from an image to its inputs, shared by training and inference."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from retinakit.errors import UnreadableImageError
from retinakit.imaging.contrast import enhance, local_contrast
from retinakit.imaging.crop import load_field, resized
from retinakit.imaging.decode import ImageSource, decode
from retinakit.imaging.field import brightest_channel, crop_to_field, find_field
from retinakit.imaging.oct import picture_of
from retinakit.imaging.pixels import RGB
from retinakit.settings import Settings

PreprocessingMethod: TypeAlias = Literal[
    "field-contrast", "field-local", "field", "whole", "whole-clahe"
]
InferenceViews: TypeAlias = Literal["single", "mirror", "flips", "six"]

_SAMPLE = 15
_SAMPLE_SIDE = 128


class Preprocessing(Settings):
    """How a model turns a picture into its inputs."""

    size: PositiveInt
    method: PreprocessingMethod = "field-contrast"
    """`field` cuts out a fundus photograph's circle; `whole` squeezes any picture into a square."""
    zoom: float = Field(default=1.0, ge=1, le=2)
    """The square is this much larger than the views that are cut from it."""
    views: InferenceViews = "single"

    @property
    def side(self) -> int:
        """The side of the square from which views are cut."""
        return round(self.size * self.zoom)

    @property
    def crops_field(self) -> bool:
        """Whether the method cuts out a fundus photograph's field."""
        return self.method.startswith("field")

    def without_field(self) -> Self:
        """A copy for pictures that have no round field, such as OCT B-scans."""
        return self.model_copy(update={"method": "whole"}) if self.crops_field else self

    def square(self, source: ImageSource) -> RGB:
        """Decode and crop to (side, side, 3). This is the slow step, which training caches."""
        if self.crops_field:
            return load_field(source, self.side).square
        square = resized(decode(source, min_side=2 * self.side).rgb, self.side)
        return _equalised(square) if self.method == "whole-clahe" else square

    def pixels(self, view: RGB) -> NDArray[np.float32]:
        """One view as the network's float32 input."""
        view = np.ascontiguousarray(view)
        prepare = {"field-contrast": enhance, "field-local": local_contrast}.get(self.method)
        return prepare(view) if prepare else view.astype(np.float32)

    def inputs(self, square: RGB) -> NDArray[np.float32]:
        """The (views, size, size, 3) inputs for a square. The first is the plain centre."""
        size, spare = self.size, self.side - self.size
        centre = square[spare // 2 :, spare // 2 :][:size, :size]
        views = [centre] if self.views == "single" else [centre, centre[:, ::-1]]
        if self.views == "flips":
            views += [view[::-1] for view in views]
        elif self.views == "six":
            views += [square[y : y + size, x : x + size] for y in (0, spare) for x in (0, spare)]
        return np.stack([self.pixels(view) for view in views])


def is_blank(square: RGB) -> bool:
    """Whether the square is of one colour."""
    return bool((square == square[0, 0]).all())


def mostly_fundus(paths: Sequence[Path]) -> bool:
    """Whether a collection is of colour fundus photographs, judged on a few of them."""
    votes = []
    for path in paths[:: max(1, len(paths) // _SAMPLE)]:
        with suppress(UnreadableImageError):  # named later, with the rest
            votes.append(_is_fundus(decode(picture_of(path), min_side=2 * _SAMPLE_SIDE).rgb))
    return 2 * sum(votes) > len(votes)


def _is_fundus(rgb: RGB) -> bool:
    """Reddish, and lit across its field; a B-scan is grey, or a band of false colour on black."""
    field = find_field(rgb)
    if field is None:
        return False
    quarter = _SAMPLE_SIDE // 4
    middle = crop_to_field(rgb, field, _SAMPLE_SIDE)[quarter:-quarter, quarter:-quarter]
    red, _, blue = np.median(middle, axis=(0, 1))
    brightness = brightest_channel(middle)
    return bool(red > 1.1 * blue and np.percentile(brightness, 10) > 0.25 * np.median(brightness))


def _equalised(square: RGB) -> RGB:
    lab = cv2.cvtColor(square, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(clipLimit=2.0, tileGridSize=(8, 8)).apply(lab[..., 0])
    return np.asarray(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB), dtype=np.uint8)
