"""Image files, bytes and arrays to RGB, at no more resolution than the caller needs."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from retinakit.clinical.identity import Identity
from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.imaging.pixels import MAX_PIXELS, RGB, check_size, to_rgb

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | NDArray[Any]

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_DICOM_MAGIC = slice(128, 132)


@dataclass(frozen=True)
class Picture:
    rgb: RGB
    reduction: int = 1
    """Pixels of the file along each side of one pixel of `rgb`."""
    identity: Identity = field(default_factory=Identity)
    """From DICOM tags; empty for other formats."""


def decode(source: ImageSource, *, min_side: int | None = None) -> Picture:
    """Decode upright and in RGB, halving up to three times while both sides keep `min_side`."""
    if isinstance(source, np.ndarray):
        return _reduced(to_rgb(source), min_side)
    with (
        unreadable_on_failure(),
        io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as stream,
    ):
        return _decode_stream(stream, min_side)


@contextmanager
def unreadable_on_failure() -> Iterator[None]:
    """Turn whatever a decoder raises into the reason that one image cannot be read."""
    try:
        yield
    except RetinakitError:
        raise
    except UnidentifiedImageError:
        raise UnreadableImageError("not a JPEG, PNG, TIFF, BMP, WebP or DICOM image") from None
    except Image.DecompressionBombError:
        raise UnreadableImageError(f"past the limit of {MAX_PIXELS // 10**6} megapixels") from None
    # Decoders raise nearly any type on a damaged file, and one file must not end a batch.
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UnreadableImageError(f"cannot be read: {cause}") from error


def is_dicom(head: bytes) -> bool:
    """Whether a file that starts with these bytes (132 are enough) is DICOM."""
    return head[_DICOM_MAGIC] == b"DICM"


def _decode_stream(stream: IO[bytes], min_side: int | None) -> Picture:
    head = stream.read(_DICOM_MAGIC.stop)
    stream.seek(0)
    if not head:
        raise UnreadableImageError("the file is empty")
    if is_dicom(head):
        from retinakit.imaging.dicom import read_dicom  # pydicom is slow to import

        content, identity = read_dicom(stream)
        return replace(decode(content, min_side=min_side), identity=identity)

    image = Image.open(stream, formats=_FORMATS)
    check_size(*image.size)
    if any(";16" in str(tile.args) for tile in image.tile) and image.format != "BMP":
        return _reduced(_deep_samples(stream), min_side)
    reduction = _reduction(min(image.size), min_side)
    if image.draft(None, (image.width // reduction, image.height // reduction)):
        return Picture(_upright_rgb(image), reduction)
    return _reduced(_upright_rgb(image), min_side)


def _deep_samples(stream: IO[bytes]) -> RGB:
    # Pillow keeps only the high byte of 16-bit colour, which blacks out 12-bit sensors.
    stream.seek(0)
    samples = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise UnreadableImageError("cannot be read: the 16-bit image is damaged or truncated")
    return np.ascontiguousarray(to_rgb(samples)[..., ::-1])


def _upright_rgb(image: Image.Image) -> RGB:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, "CMYK", "RGB")
        image = transform.apply(image)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return to_rgb(np.asarray(image if image.mode == mode else image.convert(mode)))


def _reduction(short_side: int, min_side: int | None) -> int:
    # The steps that JPEG offers, for every format, so that the format cannot change a result.
    return next((step for step in (8, 4, 2) if min_side and short_side // step >= min_side), 1)


def _reduced(rgb: RGB, min_side: int | None) -> Picture:
    reduction = _reduction(min(rgb.shape[:2]), min_side)
    if reduction == 1:
        return Picture(rgb)
    return Picture(np.asarray(Image.fromarray(rgb).reduce(reduction)), reduction)
