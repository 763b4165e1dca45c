"""What people, spreadsheets and devices write for a value that they do not have."""

import re
import unicodedata

UNKNOWN = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "unknown"})

_PUNCTUATION = re.compile(r"[\W_]+")
# These may be labels, as "none" is, but never ids.
_NO_ID = """
    none nil nat nd nk unk missing blank empty undefined unspecified unidentified default tbd tbc
    noid noname nopatient nopatientid notavailable notapplicable notknown notrecorded unknownpatient
    anon anonym anonymous anonymised anonymized anonymouspatient deidentified redacted removed
    id patient patientid test xx xxx xxxx desconocido desconhecido inconnu unbekannt anonimo anonyme
"""
_PLACEHOLDERS = {_PUNCTUATION.sub("", text) for text in (*UNKNOWN, *_NO_ID.split())}
_FORMULA_ERRORS = {"#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"}
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+|\d[.,]\d+E\d\d", re.IGNORECASE)


def known_id(text: str) -> str:
    """`text`, or "" for a placeholder, which different people would share."""
    bare = _PUNCTUATION.sub("", unicodedata.normalize("NFKD", text).casefold())
    return "" if bare in _PLACEHOLDERS or text in _FORMULA_ERRORS else text


def is_rounded(text: str) -> bool:
    """Whether a spreadsheet has rounded this id, as in `1.23457E+11`, so that people share it."""
    return bool(_ROUNDED.fullmatch(text))
