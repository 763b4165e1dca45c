"""A hospital's scans and dated diagnoses, read and checked for building a cohort."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from retinakit.clinical.identity import EYE_SPELLINGS
from retinakit.clinical.missing import known_id
from retinakit.datasets.cohorts.codes import Codes
from retinakit.datasets.listing import refuse_rounded
from retinakit.errors import RetinakitError
from retinakit.progress import say
from retinakit.tables.cells import by_value, folded, read_dates, read_numbers
from retinakit.tables.faults import Faults
from retinakit.tables.images import read_image_table
from retinakit.tables.reading import read_table
from retinakit.tables.source import Source

BOTH = "both"

_EYES = {text: eye.value for text, eye in EYE_SPELLINGS.items()} | {"": ""}
_EVENT_EYES = _EYES | dict.fromkeys(("both", "b", "ou", "bilateral"), BOTH)
_MODALITIES = {
    **dict.fromkeys(("fundus", "cfp", "photo", "op"), "fundus"),
    **dict.fromkeys(("oct", "opt"), "oct"),
}
_NO_PATIENT = "the patient cell is empty or a placeholder"
_DAYS_A_YEAR = 365.25


def read_scans(path: Source) -> tuple[pd.DataFrame, pd.DataFrame, Path]:
    """The table as typed, its known columns as values, and the folder of its images."""
    optional = ("modality", "age", "birth_date", "follow_up_end")
    table, folder = read_image_table(path, required=("patient", "date"), optional=optional)
    if table.empty:
        raise RetinakitError(f"{path} lists no scans.")
    faults = Faults(path)
    cells = table.reindex(columns=["patient", "date", "eye", *optional], fill_value="").astype(str)
    scans = pd.DataFrame(
        {
            "patient": _patients(cells, faults),
            "date": read_dates(cells["date"], faults),
            "eye": _spelled(cells["eye"], _EYES, faults),
            "modality": _spelled(cells["modality"], _MODALITIES, faults)
            if "modality" in table
            else "",
            "follow_up_end": read_dates(cells["follow_up_end"], faults),
        }
    )
    lived = (scans["date"] - read_dates(cells["birth_date"], faults)).dt.days / _DAYS_A_YEAR
    scans["age"] = read_numbers(cells["age"], faults).fillna(lived)
    faults.add_all(table["image"] == "", "the image cell is empty")
    faults.add_all(scans["patient"] == "", _NO_PATIENT)
    faults.add_all(scans["follow_up_end"] < scans["date"], "follow_up_end is before the scan")
    faults.raise_any()
    faults.add_all(scans["date"].isna(), "the date is missing")
    faults.raise_any()
    return table, scans, folder


def read_events(
    path: Source, scans: pd.DataFrame, codes: Codes, excluded: Codes, *, by_eye: bool
) -> pd.DataFrame:
    """Each diagnosis's patient, date and eye, and whether it is the `outcome` or `excluding`."""
    table = read_table(path, required=("patient", "code", "date", *["eye"] * by_eye))
    faults = Faults(path)
    distinct = table["code"].unique().tolist()
    events = pd.DataFrame(
        {
            "patient": _patients(table, faults),
            "date": read_dates(table["date"], faults),
            "outcome": table["code"].isin(list(filter(codes.match, distinct))),
            "excluding": table["code"].isin(list(filter(excluded.match, distinct))),
        }
    )
    if any(map(str.isdigit, codes.text)) and (words := list(filter(_has_no_code, distinct))):
        say(f"{path}: cells such as {words[0]!r} hold no code, and count as another diagnosis.")
    if by_eye:
        eyes = {text: eye for text, eye in _EVENT_EYES.items() if eye}
        events["eye"] = _spelled(table["eye"][events["outcome"]], eyes, faults)
    # Passing over any of these would turn a case into a control.
    relevant = events["outcome"] | events["excluding"]
    faults.add_all(relevant & (events["patient"] == ""), _NO_PATIENT)
    scanned = set(scans["patient"].tolist())
    unrecorded = {_unpadded(id_): id_ for id_ in scanned - set(events["patient"].tolist())}
    for row, patient in events["patient"][relevant].items():
        if patient and patient not in scanned and (other := unrecorded.get(_unpadded(patient))):
            faults.add(row, f"patient {patient!r} is {other!r} among the scans; write both alike")
    faults.raise_any()
    faults.add_all(relevant & events["date"].isna(), "the date is missing")
    faults.raise_any()
    return events


def _has_no_code(cell: str) -> bool:
    return bool(known_id(cell)) and not any(map(str.isdigit, cell))


def _patients(table: pd.DataFrame, faults: Faults) -> pd.Series:
    refuse_rounded(table["patient"], faults)
    return by_value(table["patient"], known_id).astype(str).str.casefold()


def _unpadded(patient: str) -> str:
    """Equal for 007, and the 7 or 7.0 that a spreadsheet or a script makes of it."""
    return patient.removesuffix(".0").lstrip("0")


def _spelled(cells: pd.Series, spellings: Mapping[str, str], faults: Faults) -> pd.Series:
    values = by_value(cells, lambda text: spellings.get(folded(text)))
    allowed = " or ".join(filter(None, dict.fromkeys(spellings.values())))
    for row, text in cells[values.isna()].items():
        faults.add(row, f"{cells.name} {text!r} is not {allowed}")
    return values
