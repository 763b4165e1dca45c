"""The part of a picture that a square shows, for carrying masks from one to the other."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retinakit.imaging.crop import CroppedField

_DISC_WIDTHS = 2.0


@dataclass(frozen=True)
class Window:
    """An upright rectangle in a picture's pixels. It may reach past the picture's edges."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def of_field(cls, cropped: CroppedField) -> Self:
        """Where a cropped field lies in the upright photograph."""
        low, high = cropped.in_photograph(np.array([[0, 0], [1, 1]], np.float32))
        return cls(*low.tolist(), *(high - low).tolist())

    @classmethod
    def round_disc(cls, outline: NDArray[np.floating]) -> Self:
        """The square, two disc widths across, that is centred on an (N, 2) outline."""
        low, high = outline.min(axis=0), outline.max(axis=0)
        side = _DISC_WIDTHS * float((high - low).max())
        left, top = ((low + high - side) / 2).tolist()
        return cls(left, top, side, side)

    def cut(self, picture: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
        """The window's contents as a square of `side`, black beyond the picture."""
        left, top = int(self.left // 1), int(self.top // 1)
        right, bottom = self.left + self.width, self.top + self.height
        padded = Image.fromarray(picture).crop((left, top, int(right) + 2, int(bottom) + 2))
        box = (self.left - left, self.top - top, right - left, bottom - top)
        return np.asarray(padded.resize((side, side), Image.Resampling.BICUBIC, box))

    def put_back(self, square: NDArray[np.float32], shape: tuple[int, int]) -> NDArray[np.float32]:
        """A square map in a picture of (height, width), which is 0 outside the window."""
        across, down = self.width / len(square), self.height / len(square)
        # OpenCV counts from the centre of the first pixel, and a window from its corner.
        matrix = [[across, 0, self.left + (across - 1) / 2], [0, down, self.top + (down - 1) / 2]]
        # The border repeats the outermost cells, which would otherwise fade when enlarged.
        placed = cv2.warpAffine(
            square, np.array(matrix), shape[::-1], borderMode=cv2.BORDER_REPLICATE
        )
        top, left = max(0, round(self.top)), max(0, round(self.left))
        placed[:top] = placed[max(0, round(self.top + self.height)) :] = 0
        placed[:, :left] = placed[:, max(0, round(self.left + self.width)) :] = 0
        return np.asarray(placed, dtype=np.float32)
