"""Whoever is acting: a person, a clinic's software, or the service itself."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    """What a user may do."""

    OPERATOR = "operator"
    SPECIALIST = "specialist"
    ADMINISTRATOR = "administrator"


@dataclass(frozen=True)
class Actor:
    """Who an action is recorded under, and what they may see."""

    name: str
    """As the audit trail shows it."""
    site_id: str | None = None
    """The only site whose cases they may see. None means every site."""
    role: Role | None = None
    user_id: str | None = None


COMMAND_LINE = Actor("(command line)")
SERVICE = Actor("(service)")


def digest(secret: str) -> str:
    """Hash a token for storage. Tokens are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
