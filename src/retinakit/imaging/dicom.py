"""Pixels and identity from a DICOM photograph."""

from typing import IO

import numpy as np
import pydicom
from pydicom.encaps import get_frame
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.uid import JPEGBaseline8Bit

from retinakit.clinical.identity import Eye, Identity
from retinakit.errors import UnreadableImageError
from retinakit.imaging.pixels import RGB, check_size, to_rgb


def read_dicom(stream: IO[bytes]) -> tuple[RGB | bytes, Identity]:
    """An ordinary JPEG inside is returned as it is, to be decoded at reduced size."""
    dataset = pydicom.dcmread(stream, defer_size="1 MB")  # type: ignore[arg-type]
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


def _pixels(dataset: pydicom.Dataset) -> RGB | bytes:
    photometric = dataset.PhotometricInterpretation
    if dataset.file_meta.TransferSyntaxUID == JPEGBaseline8Bit and photometric.startswith("YBR"):
        return get_frame(dataset.PixelData, 0, number_of_frames=1)
    samples = pixel_array(dataset)  # converts YBR to RGB, and nothing after it does
    if photometric == "PALETTE COLOR":
        samples = apply_color_lut(samples, dataset)
    rgb = to_rgb(samples)
    return np.invert(rgb) if photometric == "MONOCHROME1" else rgb
