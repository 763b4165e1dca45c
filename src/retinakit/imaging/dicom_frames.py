"""One frame of a DICOM file as 8-bit RGB, with its colour converted exactly once."""

from typing import Any

import cv2
import imagecodecs
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import pixel_array

from retinakit.errors import UnreadableImageError
from retinakit.imaging.pixels import RGB, to_rgb

_PHOTOMETRIC = (
    *("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB"),
    *("YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"),
)
_YBR_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136286, -0.714136286], [1, 1.772, 0]])
_STRIP = 16  # rows that stay in the cache as floats
_RETIRED_LOSSY_JPEG = ("1.2.840.10008.1.2.4.53", "1.2.840.10008.1.2.4.55")
_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *_RETIRED_LOSSY_JPEG)
_JFIF, _ADOBE, _SCAN, _FRAME_MARKERS = 0xE0, 0xEE, 0xDA, (0xC0, 0xC1, 0xC2)


def frame_count(dataset: pydicom.Dataset) -> int:
    """The number of frames in a DICOM image."""
    return int(dataset.get("NumberOfFrames") or 1)


def ordinary_jpeg(dataset: pydicom.FileDataset) -> bytes | None:
    """The first frame, if it is a colour JPEG that any viewer would show rightly."""
    if dataset.file_meta.TransferSyntaxUID not in _LOSSY_JPEG or dataset.BitsStored != 8:
        return None
    frame = _encoded(dataset, 0)
    return frame if dataset.SamplesPerPixel == 3 and _jpeg_holds_ybr(frame, dataset) else None


def frame_rgb(dataset: pydicom.FileDataset, index: int) -> RGB:
    """Decode the frame at `index` to 8-bit RGB."""
    photometric, bits = dataset.PhotometricInterpretation, dataset.BitsStored
    if photometric not in _PHOTOMETRIC:
        raise UnreadableImageError(f"the DICOM colour space {photometric} is not supported")
    samples, is_ybr = _samples(dataset, index)
    if photometric == "PALETTE COLOR":
        return to_rgb(apply_color_lut(samples, dataset))
    if is_ybr:
        samples = _from_ybr(samples, bits)
    if frame_count(dataset) > 1:
        # By the declared depth and not the brightest pixel, so that all slices share one scale.
        rgb = to_rgb(samples.clip(0), bits)
    else:
        # A declared 16 is often only the size of the container.
        rgb = to_rgb(samples, bits if bits < 16 else None)
    inverted = (photometric == "MONOCHROME1") != (float(dataset.get("RescaleSlope") or 1) < 0)
    return np.invert(rgb) if inverted else rgb


def _samples(dataset: pydicom.FileDataset, index: int) -> tuple[NDArray[Any], bool]:
    """As stored, and whether that is as YBR."""
    syntax = dataset.file_meta.TransferSyntaxUID
    is_ybr = dataset.PhotometricInterpretation.startswith("YBR_FULL")
    if not syntax.is_compressed:
        # Given a path, pydicom reads this frame alone.
        path = dataset.filename if index and not syntax.is_deflated else None
        return pixel_array(
            path if isinstance(path, str) else dataset, index=index, raw=True
        ), is_ybr
    # pydicom's plug-ins are GPL or slow, or abort the whole process on a damaged file.
    frame, channels = _encoded(dataset, index), dataset.SamplesPerPixel
    kind = np.dtype(f"{'ui'[dataset.PixelRepresentation]}{dataset.BitsAllocated // 8}")
    planar = syntax == uid.RLELossless or (
        syntax in uid.JPEGLSTransferSyntaxes and _jpeg_segments(frame)[_SCAN][0] < channels
    )
    size = (dataset.Rows, dataset.Columns)
    # Decoding into an array of the declared shape refuses a stream that holds another.
    samples = np.empty((channels, *size) if planar else (*size, channels), kind)
    if syntax == uid.RLELossless:
        decoded = imagecodecs.dicomrle_decode(frame, kind, out=samples.nbytes)
        samples = np.frombuffer(decoded, kind).reshape(samples.shape)
    elif syntax in uid.JPEG2000TransferSyntaxes:
        imagecodecs.jpeg2k_decode(frame, out=samples)
        is_ybr = is_ybr and not _has_colour_transform(frame)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        imagecodecs.jpegls_decode(frame, out=samples)
    elif syntax in (*uid.JPEGTransferSyntaxes, *_LOSSY_JPEG):
        as_stored = "RGB" if channels == 3 else "GRAYSCALE"
        imagecodecs.jpeg8_decode(frame, colorspace=as_stored, outcolorspace=as_stored, out=samples)
        if syntax in _LOSSY_JPEG and channels == 3:
            is_ybr = _jpeg_holds_ybr(frame, dataset)
    else:
        raise UnreadableImageError(f"the DICOM compression {syntax.name} is not supported")
    if unused := dataset.BitsAllocated - dataset.BitsStored:
        samples = samples << unused >> unused  # they may hold anything, and must carry the sign
    if channels == 1:
        return samples.reshape(size), False
    return np.stack(list(samples), axis=-1) if planar else samples, is_ybr


def _encoded(dataset: pydicom.Dataset, index: int) -> bytes:
    return get_frame(dataset.PixelData, index, number_of_frames=frame_count(dataset))


def _from_ybr(samples: NDArray[Any], bits: int) -> NDArray[Any]:
    """pydicom's conversion takes only 8 bits, and three times as long."""
    offsets = 0.5 - (1 << bits - 1) * _YBR_TO_RGB[:, 1:].sum(axis=1)
    matrix, rgb = np.column_stack([_YBR_TO_RGB, offsets]), np.empty_like(samples)
    for top in range(0, len(rgb), _STRIP):
        strip = cv2.transform(samples[top : top + _STRIP].astype(np.float32), matrix)
        rgb[top : top + _STRIP] = strip.clip(0, (1 << bits) - 1)
    return rgb


def _jpeg_holds_ybr(frame: bytes, dataset: pydicom.Dataset) -> bool:
    """The stream outranks the tag, which exporters often leave as it was before compression."""
    segments = _jpeg_segments(frame)
    components = next(segments[marker] for marker in _FRAME_MARKERS if marker in segments)[6:]
    if components[::3].upper() == b"RGB":
        return False
    if segments.get(_ADOBE, b"").startswith(b"Adobe"):
        return segments[_ADOBE][11] != 0
    subsampled = len(set(components[1::3])) > 1
    tagged = dataset.PhotometricInterpretation.startswith("YBR")
    return bool(tagged or subsampled or segments.get(_JFIF, b"").startswith(b"JFIF"))


def _jpeg_segments(frame: bytes) -> dict[int, bytes]:
    """By marker, up to the first scan."""
    segments: dict[int, bytes] = {}
    start = 2
    while _SCAN not in segments:
        if len(frame) < start + 4 or frame[start] != 0xFF:
            raise UnreadableImageError("cannot be read: the JPEG inside is damaged")
        if frame[start + 1] == 0xFF:  # padding
            start += 1
            continue
        end = start + 2 + int.from_bytes(frame[start + 2 : start + 4])
        segments.setdefault(frame[start + 1], frame[start + 4 : end])
        start = end
    return segments


def _has_colour_transform(frame: bytes) -> bool:
    """Whether a JPEG 2000 stream's coding style has the decoder give RGB itself."""
    coding_style = frame.index(b"\xff\x52", frame.index(b"\xff\x4f\xff\x51"))
    return frame[coding_style + 8] != 0
