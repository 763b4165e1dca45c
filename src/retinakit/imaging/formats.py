"""Read image files other than DICOM as they are meant to be seen."""

import datetime
import io
from contextlib import nullcontext, suppress
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from retinakit.errors import UnreadableImageError
from retinakit.imaging.pixels import RGB, check_size, to_rgb

SEVERAL_PICTURES = "the file holds several pictures: save each on its own"

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")
_MOST_FRAMES_CHECKED = 16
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


def open_image(stream: IO[bytes]) -> ImageFile:
    """Read only the header, and refuse a file past the size limit or with several pictures."""
    formats: tuple[str, ...] = _FORMATS
    if stream.read(8)[4:] == b"ftyp":
        from pi_heif import register_heif_opener  # loaded only for the files that need it

        register_heif_opener()
        formats = ("AVIF", "HEIF")
    image = Image.open(stream, formats=formats)
    check_size(*image.size)
    if getattr(image, "is_animated", False):
        _check_single(image)
        return Image.open(stream, formats=formats)
    return image


def read_image(image: ImageFile, stream: IO[bytes]) -> Image.Image:
    """Decode upright and in mode RGB. `image` is what `open_image` gave for `stream`."""
    if image.format == "PNG":
        shown = _png(image, stream)
    elif isinstance(image, TiffImageFile) and _is_deep(image):
        shown = Image.fromarray(_deep_tiff(image, stream))
    elif image.format == "PPM" and _is_deep_ppm(image):
        stream.seek(0)
        shown = _deep_by_opencv(stream.read())
    else:
        shown = _by_pillow(image)
    return _upright(shown, image)


def read_opened(image: Image.Image) -> Image.Image:
    """As `read_image`, for a caller's own PIL image."""
    check_size(*image.size)
    return _upright(_by_pillow(image), image)


def day_taken(image: Image.Image) -> str:
    """The ISO date on which EXIF says that a decoded image was taken, or ""."""
    with suppress(Exception):  # odd metadata must not cost a photograph
        stamp = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)[_Tag.DateTimeOriginal]
        return datetime.date.fromisoformat(stamp[:10].replace(":", "-")).isoformat()
    return ""


def lies_on_its_side(image: Image.Image) -> bool:
    """Whether turning a JPEG upright swaps its width and height."""
    return Image.Image.getexif(image).get(_Tag.Orientation) in (5, 6, 7, 8)


def _upright(shown: Image.Image, image: Image.Image) -> Image.Image:
    # Not PNG's own `getexif`, which decodes the picture. Loading a TIFF turns it and drops the tag.
    turn = _UPRIGHT.get(Image.Image.getexif(image).get(_Tag.Orientation, 1))
    return shown if turn is None else shown.transpose(turn)


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert from an ICC profile, since Adobe RGB's duller numbers would lower a grade."""
    with suppress(OSError, ImageCms.PyCMSError):  # damaged, or for another mode: viewers ignore it
        if profile and "sRGB" not in ImageCms.getProfileDescription(io.BytesIO(profile)):
            srgb = ImageCms.createProfile("sRGB")
            transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, image.mode, "RGB")
            return transform.apply(image)
    return image


def _check_single(image: Image.Image) -> None:
    """Refuse several pictures, since the first may be the healthy eye.

    Previews, and a phone's grey maps of depth or brightness, are not pictures of their own.
    """
    main, side, mode = image.tell(), max(image.size), image.mode
    entries = getattr(image, "mpinfo", {}).get(0xB002)  # those of an MPO
    for number in range(min(getattr(image, "n_frames", 1), _MOST_FRAMES_CHECKED)):
        if number == main or (entries and "Thumbnail" in entries[number]["Attribute"]["MPType"]):
            continue
        # An editor may drop an MPO's later pictures and keep their list.
        with suppress(ValueError, SyntaxError) if entries else nullcontext():
            image.seek(number)
            if 2 * max(image.size) > side and not (entries and image.mode == "L" != mode):
                raise UnreadableImageError(SEVERAL_PICTURES)


def _by_pillow(image: Image.Image) -> Image.Image:
    image.load()
    if image.format in ("JPEG", "MPO") and image.mode == "RGB":
        # When the data ends early, libjpeg fills the rest with grey and Pillow says nothing.
        first, last = image.getpixel((0, 0)), image.getpixel((image.width - 1, image.height - 1))
        if last == _FILLER and first != _FILLER and _has_grey_end(image):
            raise UnreadableImageError("cannot be read: the end of the picture is missing")
    if image.mode[0] in "IF":  # `convert` would clip these
        return Image.fromarray(to_rgb(np.asarray(image)))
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
    return _deep_by_opencv(content)


def _is_deep_ppm(image: ImageFile) -> bool:
    args = image.tile[0].args
    return isinstance(args, tuple) and isinstance(args[-1], int) and args[-1] > 255


def _deep_by_opencv(content: bytes) -> Image.Image:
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
