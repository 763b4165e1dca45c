"""The B-scans in Heidelberg's .vol and .e2e files. Needs the `oct` extra."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from eyepy.core.utils import from_e2e_intensity
from eyepy.io import HeVolReader
from eyepy.io.he.e2e_format import type10004_format, type1073741824_format
from numpy.typing import NDArray

from retinakit.errors import UnreadableImageError
from retinakit.files import StrPath, open_file

_MAIN_HEADER, _FIRST_DIRECTORY = 36, 88
_DIRECTORY = struct.Struct(
    "<36xIII4x"
)  # entries; where this one (or the last) and the previous lie
_ENTRY = struct.Struct("<II36x")  # where the entry and its record lie
_RECORD = struct.Struct("<7s17xI4x4i4xI4x")  # marker, size, patient, study, series, slice, type
_IMAGE, _BSCAN, _BSCAN_DETAILS = 0x40000000, 0x02200201, 10004
_CIRCULAR_OR_RADIAL = (2, 5)
_DAMAGED = "the Heidelberg file cannot be parsed: it is damaged or cut short"


def read_vol(path: StrPath) -> NDArray[Any]:
    """The (slices, height, width) B-scans, in the intensities that Heidelberg's viewer shows."""
    with open_file(path):
        return np.asarray(HeVolReader(path).volume.data)


def read_e2e(path: StrPath) -> NDArray[Any]:
    """As `read_vol`, for an export that holds one raster scan.

    eyepy's own reader leaves out whatever it cannot parse, so only its records' formats are used.
    """
    with open_file(path) as stream:
        content = stream.read()
    scans: dict[tuple[int, ...], dict[int, bytes]] = defaultdict(dict)
    details = {}
    try:
        for start in _record_starts(content):
            marker, size, *series, number, kind = _RECORD.unpack_from(content, start)
            body = content[start + _RECORD.size : start + _RECORD.size + size]
            if marker != b"MDbData":
                raise UnreadableImageError(_DAMAGED)
            if kind == _IMAGE and struct.unpack_from("<4xI", body) == (_BSCAN,):
                if len(body) < size:
                    raise UnreadableImageError(_DAMAGED)
                scans[tuple(series)].setdefault(number, body)
            elif kind == _BSCAN_DETAILS:
                details[tuple(series)] = type10004_format.parse(body)
    except struct.error:
        raise UnreadableImageError(_DAMAGED) from None
    for key, found in details.items():
        if found.scan_pattern in _CIRCULAR_OR_RADIAL:
            scans.pop(key, None)
        elif (count := len(scans[key])) < found.n_bscans:
            raise UnreadableImageError(f"{_DAMAGED}, with {count} of {found.n_bscans} B-scans")
    # Taking the first of several could put one eye's label on the other.
    if len(scans) != 1:
        raise UnreadableImageError(
            f"the E2E file holds {len(scans)} raster scans; export one scan to a file"
        )
    [slices] = scans.values()
    parsed = (type1073741824_format.parse(slices[number]).data for number in sorted(slices))
    return np.stack([from_e2e_intensity(np.array(each, np.float32)) for each in parsed])


def _record_starts(content: bytes) -> Iterator[int]:
    """From the chain of directories, or from the records' markers in a file that has none."""
    if content.startswith(b"MDbData", _FIRST_DIRECTORY):
        yield from (marker.start() for marker in re.finditer(b"MDbData", content))
        return
    _, place, _ = _DIRECTORY.unpack_from(content, _MAIN_HEADER)
    seen: set[int] = set()
    while place or not seen:
        if place in seen or not content.startswith(b"MDbDir", place):
            raise UnreadableImageError(_DAMAGED)
        seen.add(place)
        entries, _, previous = _DIRECTORY.unpack_from(content, place)
        for number in range(entries):
            own, start = _ENTRY.unpack_from(content, place + _DIRECTORY.size + number * _ENTRY.size)
            if start > own:  # the rest are unused
                yield start
        place = previous
