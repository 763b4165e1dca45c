"""What a DICOM photograph holds, and what its tags say of it."""

import datetime
import math
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pydicom
from pydicom import uid

from retinakit.clinical.identity import Eye, Identity
from retinakit.errors import UnreadableImageError
from retinakit.imaging.dicom_frames import frame_count, frame_rgb, ordinary_jpeg
from retinakit.imaging.pixels import RGB, check_size

_WIDEST_FIELD = 75  # degrees; fundus cameras take 30 to 60, and wide-field ones over 100
_OTHER_VIEWS = (
    uid.OphthalmicTomographyImageStorage,
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
)


@dataclass(frozen=True)
class DicomImage:
    """The picture in a DICOM file, and what its tags say."""

    content: RGB | bytes
    """An ordinary JPEG is left as it is, to be decoded at reduced size."""
    profile: bytes | None
    identity: Identity
    other_view: bool
    spacing: tuple[float, float] | None


def read_dicom(stream: IO[bytes]) -> DicomImage:
    """Read a DICOM file that holds one picture."""
    dataset = pydicom.dcmread(stream, defer_size="1 MB")
    if "PixelData" not in dataset:
        raise UnreadableImageError("the DICOM file holds no picture, or is truncated")
    check_size(dataset.Columns, dataset.Rows)
    if (frames := frame_count(dataset)) > 1:
        raise UnreadableImageError(f"the DICOM file holds {frames} frames, not one photograph")
    other_view = (
        dataset.get("SOPClassUID") in _OTHER_VIEWS
        or dataset.get("SamplesPerPixelUsed") == 2  # red and green lasers
        or (dataset.get("HorizontalFieldOfView") or 0) > _WIDEST_FIELD
    )
    content = ordinary_jpeg(dataset) or frame_rgb(dataset, 0)
    profile, identity = dataset.get("ICCProfile"), dicom_identity(dataset)
    return DicomImage(content, profile, identity, other_view, _spacing(dataset))


def _spacing(dataset: pydicom.Dataset) -> tuple[float, float] | None:
    try:
        down, across = map(float, dataset.get("PixelSpacing"))
    except (TypeError, ValueError):  # absent or malformed, which must not cost a photograph
        return None
    return (down, across) if 0 < down < math.inf and 0 < across < math.inf else None


def is_document(file: Path | IO[bytes]) -> bool:
    """Whether a DICOM file is of a class that holds no image. A truncated image is not."""
    header = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=["SOPClassUID", "Rows"])
    kind = uid.UID(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID", ""))
    if not kind or "Image" in kind.name:
        return False
    # A maker's private class may be a picture, and then it gives its size.
    return "Rows" not in header or kind.name.startswith("Encapsulated") or " SR " in kind.name


def dicom_identity(dataset: pydicom.Dataset) -> Identity:
    """Whose eye the tags say that it is, and when and where it was photographed."""

    def first(*keywords: str) -> str:
        return next(filter(None, (str(dataset.get(k) or "").strip() for k in keywords)), "")

    position = dataset.get("RelativeImagePositionCodeSequence") or [{}]
    return Identity(
        patient=first("PatientID"),
        eye={"L": Eye.LEFT, "R": Eye.RIGHT}.get(first("ImageLaterality", "Laterality").upper()),
        site=first("InstitutionName", "IssuerOfPatientID"),
        visit=first("StudyDate", "ContentDate", "StudyInstanceUID"),
        field=str(position[0].get("CodeMeaning") or ""),
        name=first("PatientName"),
        birth_date=_iso_day(first("PatientBirthDate")),
        sex=first("PatientSex"),
        issuer=first("IssuerOfPatientID"),
        taken=_iso_day(first("AcquisitionDateTime", "AcquisitionDate", "ContentDate", "StudyDate")),
    )


def _iso_day(stamp: str) -> str:
    try:
        return datetime.date.fromisoformat(stamp.replace(".", "").replace("-", "")[:8]).isoformat()
    except ValueError:
        return ""
