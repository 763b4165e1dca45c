"""Text from people and devices, made fit to store. Escaping is the job of whatever shows it."""

import re
import unicodedata

from retinakit.errors import RetinakitError

NAME_LIMIT = 120
NOTE_LIMIT = 4000

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def tidied(text: str, limit: int = NAME_LIMIT) -> str:
    """For labels that are not worth refusing a photograph over, such as a file's name."""
    return _CONTROL.sub(" ", unicodedata.normalize("NFC", text)).strip()[:limit]


def checked(text: str, what: str, *, required: bool = True) -> str:
    """For names and ids, where a silent change could make two people one."""
    text = unicodedata.normalize("NFC", text).strip()
    if required and not text:
        raise RetinakitError(f"The {what} is missing.")
    if len(text) > NAME_LIMIT or _CONTROL.search(text):
        raise RetinakitError(f"The {what} must be one line of at most {NAME_LIMIT} characters.")
    return text


def checked_note(text: str) -> str:
    note = "\n".join(tidied(line, len(line)) for line in text.splitlines()).strip()
    if len(note) > NOTE_LIMIT:
        raise RetinakitError(f"The note is past the limit of {NOTE_LIMIT} characters.")
    return note
