"""Read whose photograph a file is from its name or its tags, for dropped and watched folders."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO

from retinakit.clinical.identity import Identity
from retinakit.clinical.matching import id_key
from retinakit.datasets.pattern import Pattern, suggest_pattern
from retinakit.service.access.actors import Actor
from retinakit.service.cases.lifecycle import cases_of
from retinakit.service.errors import RefusalError
from retinakit.service.intake.receiving import Cover, Receipt, joinable, receive
from retinakit.service.intake.uploads import Upload
from retinakit.service.programme import Programme
from retinakit.service.register.patients import find_patient
from retinakit.service.storage.schema import Case, Patient, Site
from retinakit.tables.locate import IMAGE_SUFFIXES

DEFAULT_PATTERN = "{patient}_{eye}"

# What Windows, macOS and browsers add to the name of a second file.
_SECOND_FILE = re.compile(
    r"(\s*\(\d+\)|\s(- )?copy( \d+)?)+(?=\.\w+$)|(?<![^/])copy of ", re.IGNORECASE
)
_NUMBERED = re.compile(r"[-_ ]?\d{1,3}(?=\.\w+$)")


@dataclass(frozen=True)
class NamedFile:
    """How one file's name was read, and what the site already knows of that id."""

    number: int
    """Its position among the names that were given."""
    path: str
    identity: Identity | None
    patient: Patient | None = None
    joins: Case | None = None

    @property
    def has_tags(self) -> bool:
        """Whether it looks like DICOM, whose tags can stand in for its name."""
        return _may_be_dicom(self.path)

    @property
    def group(self) -> str:
        """The same for files that are sent together, and empty for one that cannot be sent."""
        if self.identity:
            return f"{id_key(self.identity.patient)}/{self.identity.visit}"
        return f"/{self.number}" if self.has_tags else ""


def is_photograph(path: str) -> bool:
    """Tell by its name whether a file is worth taking: no hidden file, report or index."""
    file = PurePosixPath(path)
    hidden = any(part.startswith((".", "~")) for part in file.parts) or file.name == "DICOMDIR"
    return not hidden and (file.suffix.lower() in IMAGE_SUFFIXES or _may_be_dicom(path))


def site_pattern(programme: Programme, actor: Actor) -> str:
    """Return the pattern that the administrator has set for the site, or the usual one."""
    with programme.database.read() as session:
        return session.get_one(Site, actor.site_id).pattern or DEFAULT_PATTERN


def read_names(
    programme: Programme, actor: Actor, pattern: str, paths: Sequence[str]
) -> list[NamedFile]:
    """Say how each photograph would be filed. Those that cannot be come first."""
    files, reader = [], Pattern(pattern)
    with programme.database.read() as session:
        for number, path in enumerate(paths):
            if not is_photograph(path):
                continue
            file = NamedFile(number, path, identity := _identity(reader, path))
            if identity and (
                patient := find_patient(session, str(actor.site_id), identity.patient)
            ):
                cover = Cover(identity.patient, visit=identity.visit)
                cases = joinable(cases_of(session, patient), cover, programme.config)
                file = replace(file, patient=patient, joins=cases[-1] if cases else None)
            files.append(file)
    return sorted(files, key=lambda file: (file.group, file.path))


def better_pattern(files: Sequence[NamedFile]) -> str:
    """Suggest a pattern if fewer than half of the files could be read."""
    few = 2 * sum(bool(file.group) for file in files) < len(files)
    found = suggest_pattern([Path("/", file.path) for file in files]) if few else None
    return found.text if found else ""


def receive_files(
    programme: Programme,
    actor: Actor,
    pattern: str,
    files: Sequence[tuple[str, IO[bytes]]],
    *,
    day: str = "",
) -> Receipt:
    """Take in one visit's files by their paths. `day` is the visit if nothing else gives one."""
    reader, uploads, covers = Pattern(pattern), [], set()
    for path, content in files:
        named = _identity(reader, path) or Identity()
        upload = Upload.checked(path, content, programme.config, eye=named.eye or "")
        if not (patient := named.patient or upload.tags.patient):
            raise RefusalError(
                "The name {file} does not fit the pattern {pattern}.",
                file=upload.name,
                pattern=pattern,
            )
        uploads.append(replace(upload, field=named.field))
        covers.add((id_key(patient), named.visit))
        cover = Cover(patient, upload.patient_name, named.visit or upload.tags.visit or day)
    if len(covers) != 1:
        raise RefusalError("Send the files of one patient and visit at a time.")
    return receive(programme, actor, uploads, cover)


def _may_be_dicom(path: str) -> bool:
    """Cameras also name DICOM files by number or by UID, with no extension."""
    return bool(re.fullmatch(r"(\.(dcm|dicom|\d+))?", PurePosixPath(path).suffix.lower()))


def _identity(pattern: Pattern, path: str) -> Identity | None:
    path = _SECOND_FILE.sub("", path)
    # A second shot that was left out could be the one that shows disease.
    identity = pattern.match(PurePosixPath(path)) or pattern.match(
        PurePosixPath(_NUMBERED.sub("", path))
    )
    return identity if identity and identity.patient else None
