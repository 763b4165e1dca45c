"""Whoever is acting: a person, a clinic's software, or the service itself."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    OPERATOR = "operator"
    SPECIALIST = "specialist"
    ADMINISTRATOR = "administrator"


@dataclass(frozen=True)
class Actor:
    name: str
    """As the audit trail shows it."""
    site_id: str | None = None
    """The only site whose cases they may see. None means every site."""
    role: Role | None = None
    user_id: str | None = None


COMMAND_LINE = Actor("(command line)")
SERVICE = Actor("(service)")


def digest(secret: str) -> str:
    """How tokens are stored. They are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
