"""Text from people and devices, made fit to store. Escaping is the job of whatever shows it."""

import re
import unicodedata

from retinakit.clinical.matching import id_key
from retinakit.service.errors import RefusalError

NAME_LIMIT = 120
NOTE_LIMIT = 4000

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def phrase(english: str) -> str:
    """Mark English text that is translated later, so that `admin wording` lists it."""
    return english


def tidied(text: str, limit: int = NAME_LIMIT) -> str:
    """Cut text to one short line, for labels that are not worth refusing a photograph over."""
    return _CONTROL.sub(" ", unicodedata.normalize("NFC", text)).strip()[:limit]


def checked(text: str, missing: str = "") -> str:
    """Return a name or an id, or refuse it: a silent change could make two people one.

    With `missing`, empty text is refused with that message.
    """
    text = unicodedata.normalize("NFC", text).strip()
    if missing and not text:
        raise RefusalError(missing)
    if len(text) > NAME_LIMIT or _CONTROL.search(text):
        raise RefusalError(
            "{text} must be one line of at most {limit} characters.",
            text=repr(text[:20] + "…" * (len(text) > 20)),
            limit=NAME_LIMIT,
        )
    return text


def checked_note(text: str) -> str:
    """Return text of several lines without control characters, or refuse it as too long."""
    note = "\n".join(tidied(line, len(line)) for line in text.splitlines()).strip()
    if len(note) > NOTE_LIMIT:
        raise RefusalError("The note is past the limit of {limit} characters.", limit=NOTE_LIMIT)
    return note


def checked_reason(text: str) -> str:
    """Return the reason for a correction, which may not be empty."""
    if not (reason := checked_note(text)):
        raise RefusalError("Give the reason for this correction.")
    return reason


def searchable(text: str) -> str:
    """Return the form in which text is searched: without letter case, letter width or accents."""
    letters = unicodedata.normalize(
        "NFKD", id_key(text).replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
    )
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
