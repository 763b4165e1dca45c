"""People's accounts. There is none until an administrator makes one."""

import re
import secrets
import threading
from collections.abc import Sequence
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, Role
from retinakit.service.access.audit import record
from retinakit.service.access.sites import site_named
from retinakit.service.errors import ConflictError, NotFoundError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Login, User
from retinakit.service.text import checked, tidied

SHORTEST_PASSWORD = 12

_HASHER = PasswordHasher()
_HASHING = threading.Semaphore(2)  # each hash takes 64 MB


def all_users(programme: Programme) -> Sequence[User]:
    with programme.database.read() as session:
        return session.scalars(select(User).order_by(User.disabled, User.login)).all()


def add_user(
    programme: Programme,
    actor: Actor,
    login: str,
    password: str,
    *,
    role: Role,
    site: str = "",
    full_name: str = "",
) -> None:
    """An operator works at one site; a specialist reads for all, unless given one."""
    login = checked(login, "user name").casefold()
    if not re.fullmatch(r"[\w.@+-]+", login):
        raise RetinakitError("A user name has letters, digits, or any of . _ @ + -")
    if role is Role.OPERATOR and not site:
        raise RetinakitError("An operator needs a site.")
    if role is Role.ADMINISTRATOR and site:
        raise RetinakitError("An administrator manages every site, so leave the site empty.")
    user = User(
        login=login,
        full_name=checked(full_name, "full name", required=False) or login,
        role=role,
        password_hash=_hashed(password),
    )
    with programme.database.write() as session:
        if find_user(session, login):
            raise ConflictError(f"There is already a user named {login!r}.")
        user.site_id = site_named(session, site, creator=actor).id if site else None
        session.add(user)
        record(session, actor, f"added {role}", login)


def set_password(programme: Programme, actor: Actor, login: str, password: str) -> None:
    password_hash = _hashed(password)
    with programme.database.write() as session:
        user = _logged_out(session, login)
        user.password_hash = password_hash
        record(session, actor, "set password", user.login)


def set_disabled(programme: Programme, actor: Actor, login: str, *, disabled: bool) -> None:
    """Accounts are never deleted, since signatures point to them."""
    with programme.database.write() as session:
        user = _logged_out(session, login)
        if user.id == actor.user_id:
            raise ConflictError("You cannot disable your own account.")
        user.disabled = disabled
        record(session, actor, "disabled user" if disabled else "enabled user", user.login)


def find_user(session: Session, login: str) -> User | None:
    return session.scalar(select(User).where(User.login == tidied(login).casefold()))


def password_matches(user: User | None, password: str) -> bool:
    """As slow for an unknown user, so that the time taken does not reveal who exists."""
    expected = user.password_hash if user else _decoy_hash()
    with _HASHING:
        try:
            return _HASHER.verify(expected, password)
        except VerificationError:
            return False


def _logged_out(session: Session, login: str) -> User:
    if not (user := find_user(session, login)):
        raise NotFoundError(f"There is no user named {login!r}.")
    session.execute(delete(Login).where(Login.user_id == user.id))
    return user


def _hashed(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise RetinakitError(f"A password needs at least {SHORTEST_PASSWORD} characters.")
    with _HASHING:
        return _HASHER.hash(password)


@cache
def _decoy_hash() -> str:
    return _hashed(secrets.token_urlsafe())
