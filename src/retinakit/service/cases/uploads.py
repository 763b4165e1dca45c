"""Files as they arrive, checked from their headers alone."""

import hashlib
import io
import re
from dataclasses import dataclass, field
from typing import Any, Self

import pydicom
from PIL import Image
from pydicom.filereader import read_dataset, read_preamble
from pydicom.uid import DeflatedExplicitVRLittleEndian

from retinakit.clinical.identity import EYE_SPELLINGS, Eye, Identity
from retinakit.errors import RetinakitError
from retinakit.imaging.decode import is_dicom
from retinakit.imaging.dicom import dicom_identity
from retinakit.imaging.pixels import MAX_PIXELS
from retinakit.service.config import MEGABYTE, Config
from retinakit.service.errors import TooLargeError
from retinakit.service.text import tidied


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes = field(repr=False)
    sha256: str
    eye: Eye | None
    tags: Identity
    """From DICOM tags; empty for other formats."""
    dicom: dict[str, Any] | None = None

    @classmethod
    def checked(cls, name: str, content: bytes, config: Config, *, eye: str = "") -> Self:
        """Without `eye`, the file's name may give it."""
        name = tidied(re.split(r"[/\\]", name)[-1])
        if len(content) > config.max_file_mb * MEGABYTE:
            raise TooLargeError(f"{name} is past the limit of {config.max_file_mb} MB a file.")
        tags = _header_identity(name, content)
        sha256 = hashlib.sha256(content).hexdigest()
        return cls(name, content, sha256, parse_eye(eye) or _eye_in(name), tags)


def parse_eye(text: str) -> Eye | None:
    if (spelling := text.strip().casefold()) and spelling not in EYE_SPELLINGS:
        raise RetinakitError(f"{text!r} is not an eye. Use left or right.")
    return EYE_SPELLINGS.get(spelling)


def _eye_in(name: str) -> Eye | None:
    words = re.findall(r"[^\W\d_]+", name.rpartition(".")[0].casefold())
    # Earlier in a name, "L" or "Le" is more likely part of the patient's.
    telling = [word for word in words if word in ("left", "right", "os", "od")] + words[-1:]
    eyes = {EYE_SPELLINGS[word] for word in telling if word in EYE_SPELLINGS}
    return eyes.pop() if len(eyes) == 1 else None


def _header_identity(name: str, content: bytes) -> Identity:
    stream, identity = io.BytesIO(content), Identity()
    try:
        if is_dicom(content):
            if _is_deflated(stream):
                raise TooLargeError(f"{name} is deflated DICOM, whose size cannot be checked.")
            dataset = pydicom.dcmread(stream, stop_before_pixels=True)
            identity = dicom_identity(dataset)
            pixels = dataset.Rows * dataset.Columns
        else:
            with Image.open(stream, formats=("JPEG", "PNG", "TIFF", "BMP", "WEBP")) as image:
                pixels = image.width * image.height
    except TooLargeError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        pixels = MAX_PIXELS + 1
    # Parsers raise nearly any type. Screening reports a damaged file beside the good ones.
    except Exception:
        return identity
    if pixels > MAX_PIXELS:
        raise TooLargeError(f"{name} is past the limit of {MAX_PIXELS // 10**6} megapixels.")
    return identity


def _is_deflated(stream: io.BytesIO) -> bool:
    read_preamble(stream, force=False)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    stream.seek(0)
    return bool(meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian)
