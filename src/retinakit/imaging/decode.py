"""Decode files, bytes, arrays and PIL images to RGB, at no more resolution than is needed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from retinakit.clinical.identity import Identity
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.files import StrPath, open_file
from retinakit.imaging.formats import (
    day_taken,
    in_srgb,
    lies_on_its_side,
    open_image,
    read_image,
    read_opened,
)
from retinakit.imaging.pixels import MAX_PIXELS, RGB, to_rgb

_DICOM_MAGIC = slice(128, 132)


@dataclass(frozen=True)
class Picture:
    """A decoded image, and what its file says of it."""

    rgb: RGB
    size: tuple[int, int]
    """The upright picture's width and height before it was reduced."""
    reduction: int = 1
    """Pixels of the file along each side of one pixel of `rgb`."""
    identity: Identity = field(default_factory=Identity)
    """From DICOM tags. Other formats give at most the day on which it was taken."""
    other_view: bool = False
    """DICOM tags say that it is OCT, wide-field or in two colours."""
    spacing: tuple[float, float] | None = None
    """From DICOM tags: millimetres between the file's rows, and between its columns."""


ImageSource: TypeAlias = StrPath | bytes | NDArray[Any] | Image.Image | Picture


def decode(source: ImageSource, *, min_side: int | None = None) -> Picture:
    """Decode upright and in sRGB, halving up to three times while both sides keep `min_side`."""
    if isinstance(source, np.ndarray):
        return _reduced(to_rgb(source), min_side)
    if isinstance(source, Picture):
        smaller = _reduced(source.rgb, min_side)
        return replace(source, rgb=smaller.rgb, reduction=source.reduction * smaller.reduction)
    with unreadable_on_failure():
        if isinstance(source, Image.Image):
            picture = _dated(_reduced(read_opened(source), min_side), source)
            profile = source.info.get("icc_profile")
        else:
            with io.BytesIO(source) if isinstance(source, bytes) else open_file(source) as stream:
                picture, profile = _decode_stream(stream, min_side)
        if not profile:
            return picture
        # After reducing, which makes it cheap.
        return replace(picture, rgb=np.asarray(in_srgb(Image.fromarray(picture.rgb), profile)))


@contextmanager
def unreadable_on_failure() -> Iterator[None]:
    """Turn whatever a decoder raises into the reason that one image cannot be read."""
    try:
        yield
    except RetinakitError:
        raise
    except UnidentifiedImageError:
        raise UnreadableImageError(
            "not a JPEG, PNG, TIFF, BMP, WebP, HEIC, AVIF, PPM or DICOM image"
        ) from None
    except Image.DecompressionBombError:
        raise UnreadableImageError(f"past the limit of {MAX_PIXELS // 10**6} megapixels") from None
    # Decoders raise nearly any type on a damaged file, and one file must not end a batch.
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UnreadableImageError(f"cannot be read: {cause}") from error


def is_dicom(head: bytes) -> bool:
    """Whether a file that starts with these bytes (132 are enough) is DICOM."""
    return head[_DICOM_MAGIC] == b"DICM"


def _decode_stream(stream: IO[bytes], min_side: int | None) -> tuple[Picture, bytes | None]:
    """The picture in the file's own colours, and their ICC profile."""
    head = stream.read(_DICOM_MAGIC.stop)
    stream.seek(0)
    if not head:
        raise UnreadableImageError("the file is empty")
    if is_dicom(head):
        from retinakit.imaging.dicom import read_dicom  # pydicom is slow to import

        found = read_dicom(stream)
        if isinstance(found.content, bytes):
            picture, profile = _decode_image(io.BytesIO(found.content), min_side)
        else:
            picture, profile = _reduced(found.content, min_side), None
        tagged = replace(
            picture, identity=found.identity, other_view=found.other_view, spacing=found.spacing
        )
        return tagged, found.profile or profile
    return _decode_image(stream, min_side)


def _decode_image(stream: IO[bytes], min_side: int | None) -> tuple[Picture, bytes | None]:
    image = open_image(stream)
    reduction, profile = _reduction(min(image.size), min_side), image.info.get("icc_profile")
    width, height = image.size
    if image.draft(None, (width // reduction, height // reduction)):
        size = (height, width) if lies_on_its_side(image) else (width, height)
        picture = Picture(np.asarray(read_image(image, stream)), size, reduction)
    else:
        picture = _reduced(read_image(image, stream), min_side)
    return _dated(picture, image), profile


def _dated(picture: Picture, image: Image.Image) -> Picture:
    return replace(picture, identity=Identity(taken=day_taken(image)))


def _reduction(short_side: int, min_side: int | None) -> int:
    # The steps that JPEG offers, for every format, so that the format cannot change a result.
    return next((step for step in (8, 4, 2) if min_side and short_side // step >= min_side), 1)


def _reduced(whole: RGB | Image.Image, min_side: int | None) -> Picture:
    size = whole.size if isinstance(whole, Image.Image) else (whole.shape[1], whole.shape[0])
    reduction = _reduction(min(size), min_side)
    if reduction == 1:
        return Picture(np.asarray(whole), size)
    image = whole if isinstance(whole, Image.Image) else Image.fromarray(whole)
    return Picture(np.asarray(image.reduce(reduction)), size, reduction)
