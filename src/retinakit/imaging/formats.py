"""An opened JPEG, PNG, TIFF, BMP or WebP file as it is meant to be seen."""

import io
from contextlib import suppress
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from retinakit.errors import UnreadableImageError
from retinakit.imaging.pixels import RGB, to_rgb

SEVERAL_PICTURES = "the file holds several pictures: save each on its own"

_Tag, _Turn = ExifTags.Base, Image.Transpose
# ImageOps.exif_transpose also rewrites the metadata, which fails on some cameras' odd tags.
_UPRIGHT = {
    2: _Turn.FLIP_LEFT_RIGHT,
    3: _Turn.ROTATE_180,
    4: _Turn.FLIP_TOP_BOTTOM,
    5: _Turn.TRANSPOSE,
    6: _Turn.ROTATE_270,
    7: _Turn.TRANSVERSE,
    8: _Turn.ROTATE_90,
}
_FILLER = (128, 128, 128)


def read_image(image: ImageFile, stream: IO[bytes]) -> Image.Image:
    """Upright and in mode RGB. `image` was opened from `stream`, and is not loaded yet."""
    _check_single(image)
    if image.format == "PNG":
        shown = _png(image, stream)
    elif isinstance(image, TiffImageFile) and _is_deep(image):
        shown = Image.fromarray(_deep_tiff(image, stream))
    else:
        shown = _by_pillow(image)
    # Not PNG's own `getexif`, which decodes the picture. Loading a TIFF turns it and drops the tag.
    turn = _UPRIGHT.get(Image.Image.getexif(image).get(_Tag.Orientation, 1))
    return shown if turn is None else shown.transpose(turn)


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Read as sRGB, the duller numbers of Adobe RGB or Display P3 would lower a grade."""
    with suppress(OSError, ImageCms.PyCMSError):  # damaged, or for another mode: viewers ignore it
        if profile and "sRGB" not in ImageCms.getProfileDescription(io.BytesIO(profile)):
            srgb = ImageCms.createProfile("sRGB")
            transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, image.mode, "RGB")
            return transform.apply(image)
    return image


def _check_single(image: Image.Image) -> None:
    """The first of several may be the healthy eye. A much smaller one is only a preview."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        size = image.size
        image.seek(1)
        if 2 * max(image.size) > max(size):
            raise UnreadableImageError(SEVERAL_PICTURES)
        image.seek(0)


def _by_pillow(image: Image.Image) -> Image.Image:
    image.load()
    if image.format in ("JPEG", "MPO") and image.mode == "RGB":
        # When the data ends early, libjpeg fills the rest with grey and Pillow says nothing.
        first, last = image.getpixel((0, 0)), image.getpixel((image.width - 1, image.height - 1))
        if last == _FILLER and first != _FILLER and _has_grey_end(image):
            raise UnreadableImageError("cannot be read: the end of the picture is missing")
    if image.mode == "CMYK":
        image = in_srgb(image, image.info.get("icc_profile"))
    if image.has_transparency_data:
        return Image.fromarray(to_rgb(np.asarray(image.convert("RGBA"))))
    return image if image.mode == "RGB" else image.convert("RGB")


def _has_grey_end(image: Image.Image) -> bool:
    last_row = image.crop((0, image.height - 1, image.width, image.height))
    return bool((np.asarray(last_row) == _FILLER).all())


def _png(image: ImageFile, stream: IO[bytes]) -> Image.Image:
    deep = ";16" in str(image.tile[0].args)
    if not deep and (image.mode not in ("RGB", "RGBA") or "transparency" in image.info):
        return _by_pillow(image)
    stream.seek(0)
    content = stream.read()
    if "exif" not in image.info and (b"eXIf" in content or b"Raw profile type exif" in content):
        image.load()  # the orientation may follow the pixels
    if not deep:
        from imagecodecs import spng_decode  # takes three fifths of Pillow's time

        return Image.fromarray(to_rgb(spng_decode(content)))
    # Pillow keeps only the high byte of 16-bit colour, which blacks out 12-bit sensors.
    samples = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise UnreadableImageError("cannot be read: the 16-bit image is damaged or truncated")
    return Image.fromarray(cv2.cvtColor(to_rgb(samples), cv2.COLOR_BGR2RGB))


def _is_deep(image: TiffImageFile) -> bool:
    return image.mode != "CMYK" and max(image.tag_v2.get(_Tag.BitsPerSample, (1,))) > 8


def _deep_tiff(image: TiffImageFile, stream: IO[bytes]) -> RGB:
    from imagecodecs import tiff_decode  # OpenCV scrambles separate colour planes

    stream.seek(0)
    samples = tiff_decode(stream.read())
    if samples.ndim == 3 and image.tag_v2.get(_Tag.PlanarConfiguration) == 2:
        samples = np.moveaxis(samples, 0, -1)
    rgb = to_rgb(samples[..., :3] if image.mode == "RGB" else samples)
    white_is_zero = image.tag_v2.get(_Tag.PhotometricInterpretation) == 0
    return np.invert(rgb) if white_is_zero else rgb
