"""Read whose eye a photograph shows from its row, under the column names that clinics use."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from pathlib import PureWindowsPath

from retinakit.clinical.dates import day_in
from retinakit.clinical.identity import EYE_SPELLINGS, Eye, Identity
from retinakit.clinical.matching import id_key
from retinakit.clinical.missing import is_rounded
from retinakit.errors import RetinakitError
from retinakit.tables.days import day_of, visit_of

_EVENT = "(exam(ination)?|visit|study|screening|capture|acquisition|photo(graph)?|image|scan)"
# Other names for each column, in lower case and without spaces or punctuation.
_OTHER_NAMES = {
    "patient": "patient(no|number)|mrn",
    "eye": "laterality",
    "site": "(site|clinic|cent(re|er)|hospital|facility|institution|practice)(name|id|code)?",
    "date": f"{_EVENT}?(date(time)?|day)|date(of{_EVENT}|taken)",
    "visit": "visit(id|no|number)",
    "field": "fieldname",
    "only_eye": "onlyeye",
    "eye_confirmed": "eyeconfirmed",
    "name": "(patient|full)?name",
    "birth_date": "(patient)?(dob|birthdate|birthday|dateofbirth)",
    "sex": "(patient)?(sex|gender)",
}
ID_COLUMNS = ("site", "visit", "date", "field", "only_eye", "eye_confirmed")

_DATED = re.compile("dat[eau]|fecha|日期", re.IGNORECASE)
_SERIAL, _SERIAL_ZERO = re.compile(r"([1-5]\d{4})([.,]\d+)?"), date(1899, 12, 30)
_YES, _NO = ("yes", "y", "true", "1", "x"), ("", "no", "n", "false", "0")


class IdColumns:
    """Which of a table's columns give ids and personal details."""

    def __init__(self, columns: Iterable[str]) -> None:
        bare = {column: re.sub(r"[\W_]", "", column.casefold()) for column in columns}
        self._columns = {
            role: role if role in bare else found[0]
            for role, names in _OTHER_NAMES.items()
            if (found := [x for x in bare if x == role or re.fullmatch(names, bare[x])])
        }
        self.others = [x for x in bare if x not in ("image", *self._columns.values())]
        """The columns that give neither."""

    def identity(self, cells: Mapping[str, str], where: str) -> Identity:
        """The identity in one row. `where` names the row in errors."""
        row = {role: cells.get(self._columns.get(role, ""), "") for role in _OTHER_NAMES}
        for role in ("patient", "site", "visit", "date"):
            if is_rounded(row[role]):
                raise RetinakitError(
                    f"{where}: a spreadsheet has rounded the {role} to {row[role]}, so different "
                    "ones look alike. Format the column as text, and enter them again."
                )
        if (confirmed := row["eye_confirmed"].casefold()) not in (*_YES, *_NO):
            raise RetinakitError(f"{where}: eye_confirmed is {confirmed!r}. Use yes or no.")
        file = PureWindowsPath(cells["image"])
        # Some other column of dates may be the only sign that two rows are different visits.
        dated = [] if row["date"] else [x for x in self.others if _DATED.search(x)]
        return Identity(
            patient=row["patient"],
            eye=_eye(row["eye"], where),
            site=row["site"],
            visit=visit_of(_as_date(row["date"]), row["visit"]),
            field=row["field"],
            only_eye=_eye(row["only_eye"], where),
            eye_confirmed=confirmed in _YES and bool(row["eye"]),
            name="" if row["name"] in (file.name, file.stem) else row["name"],
            birth_date=_as_date(row["birth_date"]),
            sex=row["sex"],
            taken=max((str(day_in(day_of(cells[x])) or "") for x in dated), default=""),
        )


def _as_date(cell: str) -> str:
    """The cell, or the ISO date for a spreadsheet's count of days."""
    serial = _SERIAL.fullmatch(cell)
    return str(_SERIAL_ZERO + timedelta(int(serial[1]))) if serial else cell


def _eye(text: str, where: str) -> Eye | None:
    if text and id_key(text) not in EYE_SPELLINGS:
        raise RetinakitError(f"{where}: {text!r} is not an eye. Use left, right, L, R, OS or OD.")
    return EYE_SPELLINGS.get(id_key(text))
