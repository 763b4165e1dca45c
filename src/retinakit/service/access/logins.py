"""Logging in. Sessions and failed attempts live in the database, so replicas share them."""

import secrets
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import delete, func, select, update

from retinakit.service.access.actors import Actor, Role, digest
from retinakit.service.access.audit import record
from retinakit.service.access.users import (
    THROTTLE_MINUTES,
    TRIES_FROM_ONE_ADDRESS,
    find_user,
    login_digest,
    password_matches,
    set_password,
)
from retinakit.service.errors import DiskFullError, NotLoggedInError, RefusalError, ThrottledError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Login, LoginAttempt, User, now
from retinakit.service.text import tidied

_SEARCHES_KEPT = 30


def log_in(programme: Programme, login: str, password: str, address: str) -> str:
    """Start a session, and return its secret."""
    user = _verified(programme, login, password, address)
    secret = secrets.token_urlsafe(32)
    oldest = now() - timedelta(hours=programme.config.session_hours)
    with programme.database.write() as session:
        session.execute(delete(Login).where(Login.created_at < oldest))
        session.add(Login(digest=digest(secret), user_id=user.id))
        record(session, _actor(user), "logged in", tidied(address))
    return secret


def log_out(programme: Programme, actor: Actor, secret: str) -> None:
    """End a session."""
    with programme.database.write() as session:
        session.execute(delete(Login).where(Login.digest == digest(secret)))
        record(session, actor, "logged out")


def change_password(programme: Programme, actor: Actor, old: str, new: str, address: str) -> None:
    """Change a user's own password, if they know the old one."""
    try:
        _verified(programme, actor.name, old, address)
    except NotLoggedInError:
        raise RefusalError("The current password is wrong.") from None
    set_password(programme, actor, actor.name, new)


def logged_in(programme: Programme, secret: str) -> Actor:
    """Return the user of a session, and keep the session from going idle."""
    with programme.database.read() as session:
        login = session.get(Login, digest(secret))
    config, moment = programme.config, now()
    if (
        login is None
        or login.user.disabled
        or moment - login.created_at > timedelta(hours=config.session_hours)
        or moment - login.seen_at > timedelta(minutes=config.idle_minutes)
    ):
        raise NotLoggedInError("You are not logged in, or your session has ended. Log in again.")
    if moment - login.seen_at > timedelta(minutes=config.idle_minutes) / 60:
        with suppress(DiskFullError), programme.database.write() as session:
            session.execute(update(Login).filter_by(digest=login.digest).values(seen_at=moment))
    return _actor(login.user)


def keep_search(programme: Programme, actor: Actor, secret: str, text: str) -> str:
    """Keep a search's text with the session, and return a key that a URL can hold."""
    key = secrets.token_hex(8)
    with programme.database.write() as session:
        record(session, actor, "searched for a patient")
        if login := session.get(Login, digest(secret)):
            latest = list((login.searches or {}).items())[-_SEARCHES_KEPT:]
            login.searches = dict([*latest, (key, tidied(text))])
    return key


def kept_search(programme: Programme, secret: str, key: str) -> str:
    """Return the text that `keep_search` kept, or nothing if the key is another session's."""
    with programme.database.read() as session:
        searches = session.scalar(select(Login.searches).filter_by(digest=digest(secret)))
    return str((searches or {}).get(key, ""))


def _verified(programme: Programme, login: str, password: str, address: str) -> User:
    attempt = LoginAttempt(login_digest=login_digest(login), address=tidied(address))
    same_login = LoginAttempt.login_digest == attempt.login_digest
    same_address = LoginAttempt.address == attempt.address
    with programme.database.write() as session:
        since = now() - timedelta(minutes=THROTTLE_MINUTES)
        session.execute(delete(LoginAttempt).where(LoginAttempt.at < since))
        # One stranger's guesses lock out that stranger, and not the account's owner.
        limits = (
            (same_login & same_address, TRIES_FROM_ONE_ADDRESS),
            (same_login, 25),
            (same_address, 50),
        )
        for attempts, limit in limits:
            if session.execute(select(func.count()).where(attempts)).scalar_one() >= limit:
                raise ThrottledError(
                    "Too many attempts. Try again in {minutes} minutes, or ask your administrator.",
                    minutes=THROTTLE_MINUTES,
                )
        # Counted before the slow check, so that guesses sent together count too.
        session.add(attempt)
        user = find_user(session, login)

    matches = password_matches(user, password)
    with programme.database.write() as session:
        if user and matches and not user.disabled:
            session.execute(delete(LoginAttempt).where(same_login & same_address))
            return user
        record(session, Actor(user.login if user else "(unknown)"), "failed login", attempt.address)
    raise NotLoggedInError("The user name or password is wrong.")


def _actor(user: User) -> Actor:
    return Actor(user.login, user.site_id, Role(user.role), user.id)
