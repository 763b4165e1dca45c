"""People's accounts. There is none until an administrator makes one."""

import re
import secrets
import threading
from collections.abc import Sequence
from datetime import timedelta
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, Role, digest
from retinakit.service.access.audit import record
from retinakit.service.access.sites import site_named
from retinakit.service.errors import ConflictError, NotFoundError, RefusalError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Login, LoginAttempt, User, now
from retinakit.service.text import checked, tidied

SHORTEST_PASSWORD = 12
THROTTLE_MINUTES = 15
TRIES_FROM_ONE_ADDRESS = 5

_HASHER = PasswordHasher()
_HASHING = threading.Semaphore(2)  # each hash takes 64 MB


def all_users(programme: Programme) -> Sequence[User]:
    """List the users, disabled ones last."""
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
    only_if_first: bool = False,
) -> None:
    """Add a user. An operator works at one site; a specialist reads for all, unless given one."""
    login = checked(login, "The user name is missing.").casefold()
    if not re.fullmatch(r"[\w.@+-]+", login):
        raise RetinakitError("A user name has letters, digits, or any of . _ @ + -")
    _check_site(role, site)
    user = User(
        login=login,
        full_name=checked(full_name) or login,
        role=role,
        password_hash=_hashed(password),
    )
    with programme.database.write() as session:
        if only_if_first and session.scalar(select(User.id).limit(1)):
            raise ConflictError("This link has been used. Log in instead.")
        if find_user(session, login):
            raise ConflictError(f"There is already a user named {login!r}.")
        user.site_id = site_named(session, site, creator=actor).id if site else None
        session.add(user)
        record(session, actor, f"added {role}", login)


def change_user(
    programme: Programme,
    actor: Actor,
    login: str,
    *,
    role: Role | None = None,
    site: str | None = None,
    full_name: str | None = None,
) -> None:
    """Change whichever of a user's role, site and full name are given. An empty site is all."""
    with programme.database.write() as session:
        user = _existing(session, login)
        role = role or Role(user.role)
        if site is None:
            site = user.site.name if user.site and role is not Role.ADMINISTRATOR else ""
        _check_site(role, site)
        if user.id == actor.user_id and role != user.role:
            raise ConflictError("You cannot change your own role.")
        before = f"{user.full_name}, {user.role}, {user.site.name if user.site else 'all sites'}"
        user.role, user.site = role, site_named(session, site) if site else None
        if full_name is not None:
            user.full_name = checked(full_name) or user.login
        session.execute(update(Case).filter_by(claimed_by=user.id).values(claimed_by=None))
        after = f"{user.full_name}, {role}, {site or 'all sites'}"
        record(session, actor, f"changed user from ({before}) to ({after})", user.login)


def locked_out(programme: Programme) -> set[str]:
    """Return the names of the users whose failed logins have reached a limit."""
    recent = LoginAttempt.at > now() - timedelta(minutes=THROTTLE_MINUTES)
    query = select(LoginAttempt.login_digest).where(recent).group_by(LoginAttempt.login_digest)
    with programme.database.read() as session:
        locked = set(session.scalars(query.having(func.count() >= TRIES_FROM_ONE_ADDRESS)))
        return {
            login for login in session.scalars(select(User.login)) if login_digest(login) in locked
        }


def unlock(programme: Programme, actor: Actor, login: str) -> None:
    """Forget a user's failed logins."""
    with programme.database.write() as session:
        user = _existing(session, login)
        session.execute(delete(LoginAttempt).filter_by(login_digest=login_digest(user.login)))
        record(session, actor, "lifted a lock-out", user.login)


def set_password(programme: Programme, actor: Actor, login: str, password: str) -> None:
    """Set a password, end the user's sessions and lift any lock-out."""
    password_hash = _hashed(password)
    with programme.database.write() as session:
        user = _logged_out(session, login)
        user.password_hash = password_hash
        session.execute(delete(LoginAttempt).filter_by(login_digest=login_digest(user.login)))
        record(session, actor, "set password", user.login)


def set_disabled(programme: Programme, actor: Actor, login: str, *, disabled: bool) -> None:
    """Disable or enable an account. None is ever deleted, since signatures point to them."""
    with programme.database.write() as session:
        user = _logged_out(session, login)
        if user.id == actor.user_id:
            raise ConflictError("You cannot disable your own account.")
        user.disabled = disabled
        record(session, actor, "disabled user" if disabled else "enabled user", user.login)


def find_user(session: Session, login: str) -> User | None:
    """Look up a user by name, in any letter case."""
    return session.scalar(select(User).where(User.login == tidied(login).casefold()))


def login_digest(login: str) -> str:
    """Hash a typed user name, because people type their password into the wrong box."""
    return digest(tidied(login).casefold())


def password_matches(user: User | None, password: str) -> bool:
    """Check a password. It is as slow for an unknown user, which hides who exists."""
    expected = user.password_hash if user else _decoy_hash()
    with _HASHING:
        try:
            return _HASHER.verify(expected, password)
        except VerificationError:
            return False


def _check_site(role: Role, site: str) -> None:
    if role is Role.OPERATOR and not site:
        raise RetinakitError("An operator needs a site.")
    if role is Role.ADMINISTRATOR and site:
        raise RetinakitError("An administrator manages every site, so leave the site empty.")


def _existing(session: Session, login: str) -> User:
    if not (user := find_user(session, login)):
        raise NotFoundError(f"There is no user named {login!r}.")
    return user


def _logged_out(session: Session, login: str) -> User:
    user = _existing(session, login)
    session.execute(delete(Login).where(Login.user_id == user.id))
    return user


def _hashed(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise RefusalError("A password needs at least {count} characters.", count=SHORTEST_PASSWORD)
    with _HASHING:
        return _HASHER.hash(password)


@cache
def _decoy_hash() -> str:
    return _hashed(secrets.token_urlsafe())
