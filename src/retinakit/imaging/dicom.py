"""Pixels and identity from a DICOM photograph."""

from typing import IO, Any

import imagecodecs
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut, convert_color_space
from pydicom.pixels.utils import pixel_array

from retinakit.clinical.identity import Eye, Identity
from retinakit.errors import UnreadableImageError
from retinakit.imaging.pixels import RGB, check_size, to_rgb


def read_dicom(stream: IO[bytes]) -> tuple[RGB | bytes, Identity]:
    """An ordinary JPEG inside is returned as it is, to be decoded at reduced size."""
    dataset = pydicom.dcmread(stream, defer_size="1 MB")
    if "PixelData" not in dataset:
        raise UnreadableImageError("the DICOM file holds no picture, or is truncated")
    check_size(dataset.Columns, dataset.Rows)
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise UnreadableImageError(f"the DICOM file holds {frames} frames, not one photograph")
    return _pixels(dataset), dicom_identity(dataset)


def dicom_identity(dataset: pydicom.Dataset) -> Identity:
    def first(*keywords: str) -> str:
        return next(filter(None, (str(dataset.get(k) or "").strip() for k in keywords)), "")

    position = dataset.get("RelativeImagePositionCodeSequence") or [{}]
    return Identity(
        patient=first("PatientID"),
        eye={"L": Eye.LEFT, "R": Eye.RIGHT}.get(first("ImageLaterality", "Laterality").upper()),
        site=first("InstitutionName", "IssuerOfPatientID"),
        visit=first("StudyDate", "ContentDate", "StudyInstanceUID"),
        field=str(position[0].get("CodeMeaning") or ""),
    )


def frame_samples(dataset: pydicom.FileDataset, index: int) -> NDArray[Any]:
    """One frame as stored, except that YBR becomes RGB: here, and nowhere after."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if not syntax.is_compressed or syntax in (uid.JPEGBaseline8Bit, uid.RLELossless):
        # Given a path, pydicom reads this frame alone.
        source = dataset.filename if isinstance(dataset.filename, str) and index else dataset
        return pixel_array(source, index=index)
    # pydicom's plug-ins for the rest are GPL, or abort the whole process on a damaged file.
    frames = int(dataset.get("NumberOfFrames") or 1)
    frame = get_frame(dataset.PixelData, index, number_of_frames=frames)
    shape = (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
    # Decoding into an array of the declared shape refuses a stream that holds another.
    samples = np.empty(shape, f"{'ui'[dataset.PixelRepresentation]}{dataset.BitsAllocated // 8}")
    if syntax in uid.JPEG2000TransferSyntaxes:
        imagecodecs.jpeg2k_decode(frame, out=samples)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        imagecodecs.jpegls_decode(frame, out=samples)
    elif syntax in uid.JPEGTransferSyntaxes:
        as_stored = "RGB" if dataset.SamplesPerPixel == 3 else "GRAYSCALE"
        imagecodecs.jpeg8_decode(frame, colorspace=as_stored, outcolorspace=as_stored, out=samples)
    else:
        raise UnreadableImageError(f"the DICOM compression {syntax.name} is not supported")
    if dataset.PhotometricInterpretation.startswith("YBR_FULL"):
        return convert_color_space(samples, "YBR_FULL", "RGB")
    return samples.reshape(shape[:2]) if dataset.SamplesPerPixel == 1 else samples


def _pixels(dataset: pydicom.FileDataset) -> RGB | bytes:
    photometric = dataset.PhotometricInterpretation
    if dataset.file_meta.TransferSyntaxUID == uid.JPEGBaseline8Bit and photometric.startswith(
        "YBR"
    ):
        return get_frame(dataset.PixelData, 0, number_of_frames=1)
    samples = frame_samples(dataset, 0)
    if photometric == "PALETTE COLOR":
        samples = apply_color_lut(samples, dataset)
    rgb = to_rgb(samples)
    return np.invert(rgb) if photometric == "MONOCHROME1" else rgb
