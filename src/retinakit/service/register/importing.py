"""Import a site's patients from the spreadsheet that it already keeps."""

import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import IO, NamedTuple

import pandas as pd
from sqlalchemy.orm import Session

from retinakit.clinical.identity import Identity
from retinakit.clinical.matching import different_people, id_key
from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.cases.lifecycle import update_patient
from retinakit.service.errors import RefusalError, TooLargeError
from retinakit.service.programme import Programme
from retinakit.service.register.patients import SEXES, Details, add_patient, find_patients
from retinakit.service.storage.schema import Patient, Site
from retinakit.service.storage.vault import disk_faults_named
from retinakit.service.text import phrase, searchable, tidied
from retinakit.tables.cells import is_unknown, read_dates
from retinakit.tables.faults import Faults
from retinakit.tables.reading import read_table, require_columns

FIELDS = {
    "identifier": phrase("Patient id"),
    "name": phrase("Name"),
    "birth_date": phrase("Birth date"),
    "sex": phrase("Sex"),
    "contact": phrase("Contact"),
    "doctor": phrase("Doctor"),
    "due": phrase("Due"),
}
MOST_ROWS = 100_000

# The likeliest heading comes first. A name or a contact may be spread over several columns.
_HEADINGS = {
    "identifier": "patient id, patient no, patient number, mrn, hospital no, hospital number, "
    "nhs number, record no, record number, file no, file number, id, identifier, patient",
    "name": "name, full name, patient name, first name, given name, forename, middle name, "
    "last name, surname, family name",
    "birth_date": "birth date, date of birth, dob, born, birthday",
    "sex": "sex, gender",
    "contact": "contact, contact number, phone, phone number, telephone, tel, mobile, "
    "email, address",
    "doctor": "doctor, gp, physician, family doctor, referring doctor",
    "due": "due, due date, recall, recall date, next visit",
}
_JOINED_BY = {"name": " ", "contact": ", "}
_SEX_SPELLINGS = {
    **dict.fromkeys(("f", "female", "woman", "w", "femenino", "feminino", "mujer", "女"), "F"),
    **dict.fromkeys(("m", "male", "man", "masculino", "hombre", "男"), "M"),
    **dict.fromkeys(("o", "other", "x"), "O"),
    **dict.fromkeys(("", "u"), ""),
}
_ROWS_A_TURN = 100  # uploads and signatures go on in between


@dataclass(frozen=True)
class Imported:
    """What an import did."""

    added: int
    updated: int
    unused_columns: list[str]


class _Row(NamedTuple):
    number: object
    details: Details
    due: date | None


def import_patients(
    programme: Programme, actor: Actor, name: str, content: IO[bytes], columns: Mapping[str, str]
) -> Imported:
    """Add or update every row, or none if any has a fault. `columns` names unusual headings."""
    source = Path(re.split(r"[/\\]", tidied(name))[-1] or "table.csv")
    table, chosen = _read(programme, source, content, columns)
    rows = _rows(programme, table, chosen, faults := Faults(source))
    batches = [rows[first : first + _ROWS_A_TURN] for first in range(0, len(rows), _ROWS_A_TURN)]
    for batch in batches:
        with programme.database.read() as session:
            for row, known in _with_patients(session, actor, batch):
                if known and different_people(_person(known), _person(row.details)):
                    who = ", ".join(str(x) for x in (known.name, known.birth_date, known.sex) if x)
                    fault = phrase(
                        "The id {id} is in the register as {who}. Correct one of the two"
                    )
                    faults.add(row.number, programme.words.say(fault, id=known.identifier, who=who))
    faults.raise_any()

    added = sum(_store(programme, actor, batch) for batch in batches)
    used = {column for names in chosen.values() for column in names}
    return Imported(added, len(rows) - added, [x for x in table.columns if x not in used])


def _with_patients(
    session: Session, actor: Actor, rows: Sequence[_Row]
) -> list[tuple[_Row, Patient | None]]:
    known = find_patients(session, str(actor.site_id), [row.details.identifier for row in rows])
    return list(zip(rows, known, strict=True))


def _store(programme: Programme, actor: Actor, rows: Sequence[_Row]) -> int:
    """Write some rows, and count those that are new. An empty cell erases nothing."""
    with programme.database.write() as session:
        site, pairs = session.get_one(Site, actor.site_id), _with_patients(session, actor, rows)
        for (_, details, due), known in pairs:
            patient = known or add_patient(session, site, details.identifier)
            for field, value in asdict(details).items():
                setattr(patient, field, value or getattr(patient, field))
            patient.registered, patient.first_due = True, due or patient.first_due
            update_patient(session, patient, programme.rules, None if known else ())
        record(session, actor, f"imported {len(rows)} patients", site.name)
    return sum(known is None for _, known in pairs)


def _read(
    programme: Programme, source: Path, content: IO[bytes], columns: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    given = {field: heading.strip() for field, heading in columns.items() if heading.strip()}
    headings = {
        field: [given[field]]
        if field in given
        else [programme.words.say(label), *_HEADINGS[field].split(", ")]
        for field, label in FIELDS.items()
    }
    with disk_faults_named(), tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, f"table{source.suffix}")).open("wb") as copy:
            shutil.copyfileobj(content, copy)
        try:
            names = [heading for each in headings.values() for heading in each]
            table = read_table(path, required=(), optional=names)
        except RetinakitError as error:
            raise RetinakitError(str(error).replace(str(path), str(source))) from None
    if len(table) > MOST_ROWS:
        raise TooLargeError("A register can have at most {count} rows.", count=MOST_ROWS)
    present = {_bare(column): column for column in table.columns}
    chosen = {
        field: list(dict.fromkeys(present[_bare(x)] for x in each if _bare(x) in present))
        for field, each in headings.items()
    }
    require_columns(source, list(table.columns), [given[x] for x in given if not chosen[x]])
    if not chosen["identifier"]:
        raise RefusalError(
            "Say which column holds the patient id. The columns are: {columns}.",
            columns=", ".join(table.columns),
        )
    return table, {f: names if f in _JOINED_BY else names[:1] for f, names in chosen.items()}


def _rows(
    programme: Programme, table: pd.DataFrame, chosen: Mapping[str, list[str]], faults: Faults
) -> list[_Row]:
    def texts(field: str) -> list[str]:
        cells = [table[name].mask(is_unknown(table[name]), "") for name in chosen[field]]
        parts = zip(*cells, strict=True) if cells else [()] * len(table)
        joined = (_JOINED_BY.get(field, "").join(filter(None, each)) for each in parts)
        return [" ".join(text.split()) for text in joined]

    def days(field: str) -> list[date | None]:
        if not chosen[field]:
            return [None] * len(table)
        read = read_dates(table[chosen[field][0]], faults)
        return [None if pd.isna(day) else day.date() for day in read]

    say = programme.words.say
    sexes = _SEX_SPELLINGS | {id_key(say(label)): code for code, label in SEXES.items() if code}
    cells = (table[chosen["identifier"][0]], texts("name"), days("birth_date"), texts("sex"))
    rows: dict[str, _Row] = {}
    for row, identifier, name, born, sex, contact, doctor, due in zip(
        table.index, *cells, texts("contact"), texts("doctor"), days("due"), strict=True
    ):
        try:
            details = Details(
                identifier, name, born, sexes.get(id_key(sex), sex), contact, doctor
            ).checked()
            first = rows.setdefault(id_key(details.identifier), _Row(row, details, due))
            if first.details != details:
                raise RefusalError(
                    "Row {row} has the same id, with other details", row=first.number
                )
        except RefusalError as error:
            faults.add(row, programme.words.refusal(error).removesuffix("."))
    return list(rows.values())


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", searchable(heading))


def _person(patient: Patient | Details) -> Identity:
    return Identity(name=patient.name, birth_date=str(patient.birth_date or ""), sex=patient.sex)
