"""Predicted masks as PNG files."""

import hashlib
import io
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MASKS = "masks"
PROBABILITY_SUFFIX = "_probability"
_UNSAFE = re.compile(r"[^\w-]+")


def png(plane: NDArray[np.bool_] | NDArray[np.uint8]) -> bytes:
    """A mask as black and white, or 0..255 as grey, without metadata."""
    stream = io.BytesIO()
    grey = plane.astype(np.uint8) * np.uint8(255) if plane.dtype == bool else plane
    Image.fromarray(grey).save(stream, "PNG", compress_level=1)
    return stream.getvalue()


def mask_file(image: str, column: str) -> str:
    """The file under `--out` for a column of an image's row.

    The hash of the image's whole name keeps equal stems in different folders apart.
    """
    stem = PurePosixPath(image.replace("\\", "/")).stem
    mark = hashlib.sha256(ascii(image).encode()).hexdigest()[:10]
    return f"{MASKS}/{_UNSAFE.sub('_', stem)[:40]}-{mark}-{_UNSAFE.sub('_', column)}.png"


def write_masks(out: Path, image: str, files: Mapping[str, bytes]) -> dict[str, str]:
    """Write an image's PNG files, given by column, and return the cells that name them."""
    cells = {column: mask_file(image, column) for column in files}
    (out / MASKS).mkdir(exist_ok=True)
    for column, content in files.items():
        (out / cells[column]).write_bytes(content)
    return cells


def packed(files: Mapping[str, bytes]) -> bytes:
    """Several files as one result of a batch."""
    stream = io.BytesIO()
    with ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def unpacked(content: bytes) -> dict[str, bytes]:
    """The files that `packed` was given."""
    with ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
