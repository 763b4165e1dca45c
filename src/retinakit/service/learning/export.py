"""Signed cases as a dataset for `retinakit train --recipe screening`."""

import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from retinakit.errors import RetinakitError, UnreadableImageError
from retinakit.parallel import map_in_order
from retinakit.runs.output import Output
from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.grades import OTHER
from retinakit.service.learning.signed import graded_by_reader, signed_cases
from retinakit.service.programme import Programme
from retinakit.service.reporting.pictures import encoded, field_picture
from retinakit.service.storage.vault import disk_faults_named
from retinakit.tables.spreadsheet import write_table

_COLUMNS = ("image", "patient", "eye", "split", "label")
_SIDE = 1024


def export_dataset(
    programme: Programme, actor: Actor, out: Path, *, overwrite: bool = False
) -> int:
    """Write `images/` and `labels.csv`; returns the number of images.

    Patients get random ids, and images are cut to the retina, without metadata or captions.
    """
    rows = _rows(programme)
    if not rows:
        raise RetinakitError("There is nothing to export until a specialist has signed a case.")
    output = Output(out, ["labels.csv", "images"], overwrite=overwrite)
    with programme.database.write() as session:
        record(session, actor, "exported signed cases", f"{len(rows)} images")

    def write_image(row: dict[str, str]) -> dict[str, str] | None:
        try:
            picture = field_picture(programme, Path(row["image"]).stem, _SIDE)
        except UnreadableImageError:
            return None
        (folder / row["image"]).write_bytes(encoded(picture, "PNG"))
        return row

    with output.writing() as folder:
        (folder / "images").mkdir()
        written = list(filter(None, map_in_order(write_image, rows)))
        write_table(folder / "labels.csv", _COLUMNS, written)
    return len(written)


def export_archive(programme: Programme, actor: Actor) -> IO[bytes]:
    """Export the dataset as a ZIP file, which vanishes when it is closed."""
    with disk_faults_named(), tempfile.TemporaryDirectory() as folder:
        export_dataset(programme, actor, Path(folder))
        stream = tempfile.TemporaryFile()  # noqa: SIM115  the caller closes it
        with zipfile.ZipFile(stream, "w") as archive:
            for path in sorted(Path(folder).rglob("[!.]*.*")):
                archive.write(path, path.relative_to(folder))
    stream.seek(0)
    return stream


def _rows(programme: Programme) -> list[dict[str, str]]:
    # Held-out patients come first, so that a file sent under two ids is never trained on.
    by_checksum: dict[str, dict[str, str]] = {}
    for split in ("test", "val", "train"):
        for checksum, row in _labelled(programme, split):
            by_checksum.setdefault(checksum, row)
    return list(by_checksum.values())


def _labelled(programme: Programme, split: str) -> Iterator[tuple[str, dict[str, str]]]:
    for case in signed_cases(programme, split):
        for photograph, codes in graded_by_reader(case):
            if OTHER not in codes:  # the 39 conditions cannot describe it
                cells = (f"images/{photograph.id}.png", case.patient_id, photograph.eye or "")
                row = dict(zip(_COLUMNS, (*cells, split, ";".join(codes)), strict=True))
                yield photograph.picture, row
