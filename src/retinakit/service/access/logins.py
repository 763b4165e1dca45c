"""Logging in. Sessions and failed attempts live in the database, so replicas share them."""

import secrets
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import delete, func, select, update

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, Role, digest
from retinakit.service.access.audit import record
from retinakit.service.access.users import find_user, password_matches, set_password
from retinakit.service.errors import DiskFullError, NotLoggedInError, ThrottledError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Login, LoginAttempt, User, now
from retinakit.service.text import tidied

THROTTLE_MINUTES = 15


def log_in(programme: Programme, login: str, password: str, address: str) -> str:
    """Returns the new session's secret."""
    user = _verified(programme, login, password, address)
    secret = secrets.token_urlsafe(32)
    oldest = now() - timedelta(hours=programme.config.session_hours)
    with programme.database.write() as session:
        session.execute(delete(Login).where(Login.created_at < oldest))
        session.add(Login(digest=digest(secret), user_id=user.id))
        record(session, _actor(user), "logged in", tidied(address))
    return secret


def log_out(programme: Programme, actor: Actor, secret: str) -> None:
    with programme.database.write() as session:
        session.execute(delete(Login).where(Login.digest == digest(secret)))
        record(session, actor, "logged out")


def change_password(programme: Programme, actor: Actor, old: str, new: str, address: str) -> None:
    try:
        _verified(programme, actor.name, old, address)
    except NotLoggedInError:
        raise RetinakitError("The current password is wrong.") from None
    set_password(programme, actor, actor.name, new)


def logged_in(programme: Programme, secret: str) -> Actor:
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


def _verified(programme: Programme, login: str, password: str, address: str) -> User:
    # Hashed, because people type their password into the wrong box.
    attempt = LoginAttempt(login_digest=digest(tidied(login).casefold()), address=tidied(address))
    same_login = LoginAttempt.login_digest == attempt.login_digest
    same_address = LoginAttempt.address == attempt.address
    with programme.database.write() as session:
        since = now() - timedelta(minutes=THROTTLE_MINUTES)
        session.execute(delete(LoginAttempt).where(LoginAttempt.at < since))
        # One stranger's guesses lock out that stranger, and not the account's owner.
        for attempts, limit in (same_login & same_address, 5), (same_login, 25), (same_address, 50):
            if session.execute(select(func.count()).where(attempts)).scalar_one() >= limit:
                raise ThrottledError(f"Too many attempts. Try again in {THROTTLE_MINUTES} minutes.")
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
