"""Recognise a retina by its vessels, cheaply enough to do for every photograph screened.

`audit`'s fingerprints also find mirrored and zoomed copies, at several times the time and memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from retinakit.imaging.pixels import RGB

_SIDE = 64
_TURNS = (0, -3, 3, -6, 6, -9, 9)  # degrees that the head may tilt between two shots
_REACH = 20  # cells that the gaze may move
_BLOCK = 3
_HASH_BYTES = 32
# Chosen on ODIR's training and validation rows, where a dirty lens brings fellow eyes up to 0.5.
_LEAST_AGREEMENT = 0.55
_NEAR_BITS = 72


@dataclass(frozen=True, slots=True)
class VesselPattern:
    """Where a cropped field is darker or lighter than its surroundings, in about 1 kB."""

    bits: bytes
    """A 256-bit hash, then two planes of 64 by 64 bits: darker and lighter."""

    @classmethod
    def of(cls, picture: RGB) -> Self:
        """`picture` is a cropped field, such as `Result.picture`."""
        small = cv2.resize(picture, (2 * _SIDE, 2 * _SIDE), interpolation=cv2.INTER_AREA)
        green = np.log(small[..., 1].astype(np.float32) + 8)
        detail = cv2.GaussianBlur(green, (0, 0), 1) - cv2.GaussianBlur(green, (0, 0), 2.5)
        # All of a camera's pictures share their rim.
        lit = cv2.erode(small[..., 0], np.ones((11, 11), np.uint8), borderValue=(0,)) > 8
        cells = cv2.resize(detail * lit, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        middle = cells[8:-8, 8:-8].reshape(16, _BLOCK, 16, _BLOCK).sum(axis=(1, 3))
        faint = np.percentile(np.abs(cells[16:-16, 16:-16]), 40)
        planes = middle > 0, cells < -faint, cells > faint
        return cls(b"".join(np.packbits(plane).tobytes() for plane in planes))

    @property
    def hash(self) -> bytes:
        """32 bytes that differ little between copies, for `HashIndex`."""
        return self.bits[:_HASH_BYTES]

    def same_picture(self, other: Self) -> bool:
        """Whether one is a copy of the other, in any format, size or brightness."""
        return self == other or self.agreement(other, reach=1, turns=(0,)) >= _LEAST_AGREEMENT

    def same_retina(self, other: Self) -> bool:
        """Whether both show one eye: copies, or two shots of about the same field."""
        return self.agreement(other) >= _LEAST_AGREEMENT

    def agreement(self, other: Self, reach: int = _REACH, turns: Sequence[int] = _TURNS) -> float:
        """The correlation of the two at their best alignment, from 0 to 1."""
        first, second = (each._cells() for each in sorted((self, other), key=lambda x: x.bits))
        padded, centre = np.pad(first, reach), ((_SIDE - 1) / 2,) * 2
        best = 0.0
        for degrees in turns:
            matrix = cv2.getRotationMatrix2D(centre, degrees, 1)
            turned = cv2.warpAffine(second, matrix, second.shape)
            overlap = cv2.matchTemplate(padded, turned, cv2.TM_CCORR).max()
            best = max(best, overlap / (np.linalg.norm(first) * np.linalg.norm(turned) + 1e-6))
        return float(best)

    def _cells(self) -> NDArray[np.float32]:
        planes = np.unpackbits(np.frombuffer(self.bits, np.uint8, offset=_HASH_BYTES))
        darker, lighter = planes.reshape(2, _SIDE, _SIDE).astype(np.float32)
        return np.asarray(lighter - darker)


class HashIndex:
    """Finds the few pictures among many that are worth comparing with `same_picture`."""

    def __init__(self, hashes: Sequence[bytes]) -> None:
        words = np.frombuffer(b"".join(hashes), np.uint64).reshape(-1, _HASH_BYTES // 8)
        self._words = np.ascontiguousarray(words.T)

    def near(self, wanted: bytes) -> Iterator[int]:
        """The positions of the hashes that are close to `wanted`, closest first."""
        differing = np.bitwise_count(self._words ^ np.frombuffer(wanted, np.uint64)[:, None])
        distances = differing.sum(axis=0, dtype=np.uint16)
        close = np.flatnonzero(distances <= _NEAR_BITS)
        return map(int, close[np.argsort(distances[close], kind="stable")])
