"""B-scans from OCT volumes: multi-frame DICOM, and Heidelberg's files through eyepy."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

from retinakit.errors import MissingExtraError, RetinakitError, UnreadableImageError
from retinakit.files import open_file
from retinakit.imaging.decode import ImageSource, is_dicom, unreadable_on_failure
from retinakit.imaging.pixels import RGB, check_size, to_rgb

Slices: TypeAlias = Literal["middle", "all"]

_HEIDELBERG = (".vol", ".e2e")


def slice_numbers(path: Path, which: Slices = "middle") -> list[int | None]:
    """The wanted slices of a volume, counted from 0; `[None]` for a file that is one picture."""
    if which not in ("middle", "all"):
        raise RetinakitError(f"Slices must be 'middle' or 'all', not {which!r}.")
    count = slice_count(path)
    if count is None:
        return [None]
    return [count // 2] if which == "middle" else list(range(count))


def picture_of(path: Path, number: int | None = None) -> ImageSource:
    """What `decode` takes: a volume's slice (the middle one by default), or else `path` itself."""
    count = slice_count(path)
    if number is not None and not 0 <= number < (count or 1):
        raise UnreadableImageError(f"there is no slice {number} among {count or 1}, counted from 0")
    if count is None:
        return path
    number = count // 2 if number is None else number
    with unreadable_on_failure():
        if path.suffix.lower() in _HEIDELBERG:
            return to_rgb(_heidelberg(path, path.stat().st_mtime_ns)[number])
        return _dicom_slice(path, number)


def slice_count(path: Path) -> int | None:
    """The number of slices in a volume; None for a file that is one picture."""
    with unreadable_on_failure():
        if path.suffix.lower() in _HEIDELBERG:
            return len(_heidelberg(path, path.stat().st_mtime_ns))
        frames = int(_dicom_tag(path, "NumberOfFrames") or 1)
        return frames if frames > 1 else None


def dicom_patient(path: Path) -> str:
    """The patient's id in a DICOM volume or photograph; empty for any other file."""
    with suppress(UnreadableImageError), unreadable_on_failure():
        return _dicom_tag(path, "PatientID")
    return ""


def is_dicom_document(path: Path) -> bool:
    """Whether the file is DICOM but no image: a PDF, a report or a list of measurements."""
    with suppress(UnreadableImageError), unreadable_on_failure():
        if _is_dicom_file(path):
            from retinakit.imaging.dicom import is_document  # pydicom is slow to import

            return is_document(path)
    return False


def _is_dicom_file(path: Path) -> bool:
    with open_file(path) as stream:
        return is_dicom(stream.read(132))


def _dicom_tag(path: Path, keyword: str) -> str:
    if not _is_dicom_file(path):
        return ""
    from pydicom import dcmread  # slow to import

    header = dcmread(path, stop_before_pixels=True, specific_tags=[keyword])
    return str(header.get(keyword) or "").strip()


def _dicom_slice(path: Path, number: int) -> RGB:
    from pydicom import dcmread

    from retinakit.imaging.dicom_frames import frame_rgb

    header = dcmread(path, defer_size="1 MB")
    check_size(header.Columns, header.Rows)
    return frame_rgb(header, number)


# A whole file is parsed for any one slice, and callers ask for its slices in turn.
@lru_cache(maxsize=2)
def _heidelberg(path: Path, _modified: int) -> NDArray[Any]:
    try:
        from retinakit.imaging.heidelberg import read_e2e, read_vol
    except ImportError:
        raise MissingExtraError.needed_by(f"The Heidelberg file {path}", "oct") from None
    return read_vol(path) if path.suffix.lower() == ".vol" else read_e2e(path)
