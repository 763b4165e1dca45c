"""Files as they arrive, checked from their headers alone."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import IO, Any, Self

import pydicom
from PIL import ExifTags, Image
from pydicom.filereader import read_dataset, read_preamble
from pydicom.uid import DeflatedExplicitVRLittleEndian
from pydicom.valuerep import DT

from retinakit.clinical.identity import EYE_SPELLINGS, Eye, Identity
from retinakit.errors import UnreadableImageError
from retinakit.files import checksum
from retinakit.imaging.decode import is_dicom
from retinakit.imaging.dicom import dicom_identity
from retinakit.imaging.formats import day_taken, open_image
from retinakit.imaging.pixels import MAX_PIXELS
from retinakit.service.config import MEGABYTE, Config
from retinakit.service.errors import RefusalError, TooLargeError
from retinakit.service.text import tidied

_PERSON = ("name", "birth_date", "sex", "issuer", "taken")


@dataclass(frozen=True)
class Upload:
    """One file. Its content stays in a stream, so that many large ones cost no memory."""

    name: str
    content: IO[bytes]
    sha256: str
    eye: Eye | None
    tags: Identity = Identity()  # noqa: RUF009  it is frozen
    """From DICOM tags. Other formats give at most the day that they were taken."""
    instance: str = ""
    taken_at: datetime | None = None
    field: str = ""
    dicom: dict[str, Any] | None = None

    @classmethod
    def checked(cls, name: str, content: IO[bytes], config: Config, *, eye: str = "") -> Self:
        """Refuse a file that is past a limit. Without `eye`, the file's name may give it."""
        name = tidied(re.split(r"[/\\]", name)[-1])
        if content.seek(0, os.SEEK_END) > config.max_file_mb * MEGABYTE:
            raise TooLargeError(
                "{file} is past the limit of {size} MB a file.", file=name, size=config.max_file_mb
            )
        header = _read_header(name, content)
        return cls(name, content, checksum(content), parse_eye(eye) or _eye_in(name), **header)

    @property
    def person(self) -> dict[str, str] | None:
        """What the file says of whom it shows and when, to be compared with the case's others."""
        return {key: tidied(text) for key in _PERSON if (text := getattr(self.tags, key))} or None

    @property
    def patient_name(self) -> str:
        """The name in the DICOM tags, as people write it."""
        return tidied(" ".join(self.tags.name.replace("^", " ").split()))


def parse_eye(text: str) -> Eye | None:
    """Read an eye in any usual spelling. Empty text is no eye."""
    if (spelling := text.strip().casefold()) and spelling not in EYE_SPELLINGS:
        raise RefusalError("{text} is not an eye. Use left or right.", text=repr(text))
    return EYE_SPELLINGS.get(spelling)


def _eye_in(name: str) -> Eye | None:
    words = re.findall(r"[^\W\d_]+", name.rpartition(".")[0].casefold())
    # Earlier in a name, "L" or "Le" is more likely part of the patient's.
    telling = [word for word in words if word in ("left", "right", "os", "od")] + words[-1:]
    eyes = {EYE_SPELLINGS[word] for word in telling if word in EYE_SPELLINGS}
    return eyes.pop() if len(eyes) == 1 else None


def _read_header(name: str, stream: IO[bytes]) -> dict[str, Any]:
    header: dict[str, Any] = {}
    too_large = False
    stream.seek(0)
    head = stream.read(132)
    stream.seek(0)
    try:
        if not is_dicom(head):
            image = open_image(stream)
            header["tags"] = Identity(taken=day_taken(image))
            exif = image.getexif().get_ifd(ExifTags.IFD.Exif) if header["tags"].taken else {}
            stamp = str(exif.get(ExifTags.Base.DateTimeOriginal, ""))
            header["taken_at"] = _moment(stamp, str(exif.get(ExifTags.Base.OffsetTimeOriginal, "")))
        elif _is_deflated(stream):
            raise TooLargeError(
                "{file} is deflated DICOM, whose size cannot be checked.", file=name
            )
        else:
            dataset = pydicom.dcmread(stream, stop_before_pixels=True)
            header["tags"] = dicom_identity(dataset)
            header["instance"] = tidied(str(dataset.get("SOPInstanceUID") or ""))
            header["taken_at"] = _dicom_moment(dataset)
            too_large = dataset.Rows * dataset.Columns > MAX_PIXELS
    except TooLargeError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        too_large = True
    # Parsers raise nearly any type. Screening reports a damaged file beside the good ones.
    except Exception as error:
        too_large = isinstance(error, UnreadableImageError) and "megapixels" in str(error)
    if too_large:
        raise TooLargeError(
            "{file} is past the limit of {size} megapixels.", file=name, size=MAX_PIXELS // 10**6
        )
    return header


def _dicom_moment(dataset: pydicom.Dataset) -> datetime | None:
    stamps = [str(dataset.get("AcquisitionDateTime") or "")] + [
        f"{day}{dataset.get(f'{event}Time') or ''}"
        for event in ("Acquisition", "Content", "Study")
        if (day := dataset.get(f"{event}Date"))
    ]
    return _moment(next(filter(None, stamps), ""), str(dataset.get("TimezoneOffsetFromUTC") or ""))


def _moment(stamp: str, offset: str) -> datetime | None:
    """Read a DICOM or EXIF time as UTC. Without an offset it is in the server's zone."""
    text = re.sub("[: ]", "", stamp if re.search("[+-]", stamp) else stamp + offset)
    with suppress(ValueError, OverflowError, OSError):
        if moment := DT(text):
            plain = datetime.fromtimestamp(moment.timestamp(), UTC)
            return plain.replace(tzinfo=None)
    return None


def _is_deflated(stream: IO[bytes]) -> bool:
    read_preamble(stream, force=False)  # type: ignore[arg-type]
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)  # type: ignore[arg-type]
    stream.seek(0)
    return bool(meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian)
