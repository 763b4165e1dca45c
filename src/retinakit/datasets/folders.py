"""The image files in a folder and its subfolders."""

import os
from collections.abc import Iterator
from pathlib import Path

from retinakit.errors import RetinakitError
from retinakit.files import file_id
from retinakit.imaging.oct import is_dicom_document
from retinakit.tables.locate import IMAGE_SUFFIXES
from retinakit.tables.spreadsheet import TABLE_SUFFIXES

MAX_DEPTH = 100

# Anything else is taken for an image, so that one we cannot read is reported and not passed over.
_NOT_IMAGES = {*TABLE_SUFFIXES, ".json", ".xml", ".toml", ".md", ".html", ".log", ".ini", ".db"}
_NOT_IMAGES |= {".pdf", ".doc", ".docx", ".zip", ".parquet"}
_NOT_DICOM = set(IMAGE_SUFFIXES) - {".dcm"}


def images_in(folder: Path) -> Iterator[Path]:
    """The images at any depth, in order, without hidden files, tables, documents and pipes."""
    seen, waiting = set(), [(folder, 0)]
    while waiting:
        parent, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise RetinakitError(f"{folder} has folders nested past the limit of {MAX_DEPTH}.")
        if (key := file_id(parent)) in seen:  # a link back up the tree
            continue
        seen.add(key)
        try:
            with os.scandir(parent) as listed:
                entries = sorted((x for x in listed if not _hidden(x.name)), key=lambda x: x.name)
        except OSError as error:
            raise RetinakitError(f"Cannot list {parent}: {error.strerror}.") from None
        subfolders = []
        for entry in entries:
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                subfolders.append((parent / entry.name, depth + 1))
            elif _may_be_image(entry):
                yield parent / entry.name
        waiting += reversed(subfolders)


def _hidden(name: str) -> bool:
    return name.startswith(".") or name in ("DICOMDIR", "__MACOSX")


def _may_be_image(entry: os.DirEntry[str]) -> bool:
    suffix = os.path.splitext(entry.name)[1].lower()
    # A broken link stays, so that its photograph is reported as missing.
    if suffix in _NOT_IMAGES or not (entry.is_symlink() or entry.is_file()):
        return False
    return suffix in _NOT_DICOM or not is_dicom_document(Path(entry))
