"""Clinics, and the ways in that each is given: tokens and DICOM callers."""

import ipaddress
import re
import secrets
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from retinakit.clinical.matching import id_key
from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, digest
from retinakit.service.access.audit import record
from retinakit.service.config import AE_TITLE
from retinakit.service.errors import ConflictError, NotFoundError, NotLoggedInError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Caller, Site, Token, new_id, now
from retinakit.service.text import checked, checked_note, tidied

_NO_NAME = "The site's name is missing."


def all_sites(programme: Programme) -> Sequence[Site]:
    """List the sites with their tokens and DICOM callers, retired ones last."""
    query = select(Site).options(selectinload(Site.tokens), selectinload(Site.callers))
    with programme.database.read() as session:
        return session.scalars(query.order_by(Site.retired, Site.name)).all()


def site_named(session: Session, name: str, *, creator: Actor | None = None) -> Site:
    """Look up a site. With a `creator`, one that does not exist yet is made."""
    name = checked(name, _NO_NAME)
    site = session.scalar(select(Site).where(Site.name == name))
    if site is None:
        if creator is None:
            raise NotFoundError(f"There is no site named {name!r}.")
        session.add(site := Site(name=name))
        record(session, creator, "added site", name)
        session.flush()
    return site


def add_site(programme: Programme, actor: Actor, name: str) -> None:
    """Add a site, unless it exists."""
    with programme.database.write() as session:
        site_named(session, name, creator=actor)


def change_site(
    programme: Programme,
    actor: Actor,
    site: str,
    *,
    name: str | None = None,
    letterhead: str | None = None,
    retired: bool | None = None,
) -> None:
    """Change whichever are given. A retired site takes no photographs, but keeps its lists."""
    with programme.database.write() as session:
        row = site_named(session, site)
        if name is not None and (name := checked(name, _NO_NAME)) != row.name:
            others = session.scalars(select(Site.name).where(Site.id != row.id))
            if id_key(name) in map(id_key, others):
                raise ConflictError(f"There is already a site named {name!r}.")
            record(session, actor, f"renamed site from {row.name}", name)
            row.name = name
        if letterhead is not None:
            row.letterhead = checked_note(letterhead)
        if retired not in (None, row.retired):
            row.retired = bool(retired)
            record(session, actor, "retired site" if retired else "reopened site", row.name)


def issue_token(
    programme: Programme, actor: Actor, site: str, label: str = "", *, request: str = ""
) -> str:
    """Return a new token, which is never stored. The same `request` cannot have a second."""
    secret = f"rk_{secrets.token_urlsafe(32)}"
    token_id = digest(request)[:32] if request else new_id()
    token = Token(id=token_id, digest=digest(secret), label=tidied(label))
    with programme.database.write() as session:
        if session.get(Token, token.id):
            raise ConflictError(
                "That token has been issued, and cannot be shown again. If you did not copy it, "
                "revoke it and make another."
            )
        token.site_id = site_named(session, site, creator=actor).id
        session.add(token)
        record(session, actor, "issued token", token.id)
    return secret


def revoke(programme: Programme, actor: Actor, entry_id: str) -> None:
    """Revoke a token, or remove a DICOM caller."""
    with programme.database.write() as session:
        if token := session.get(Token, tidied(entry_id)):
            token.revoked_at = token.revoked_at or now()
            record(session, actor, "revoked token", token.id)
        elif caller := session.get(Caller, tidied(entry_id)):
            session.delete(caller)
            record(session, actor, "removed DICOM caller", f"{caller.title} at {caller.address}")
        else:
            raise NotFoundError("There is no token or DICOM caller with that id.")


def token_holder(programme: Programme, secret: str) -> Actor:
    """Return the actor that a bearer token stands for."""
    with programme.database.read() as session:
        token = session.scalar(select(Token).where(Token.digest == digest(secret)))
    if token is None or token.revoked_at:
        raise NotLoggedInError("Send a valid token as `Authorization: Bearer TOKEN`.")
    return Actor(f"(token {token.id})", token.site_id)


def add_caller(programme: Programme, actor: Actor, site: str, title: str, address: str) -> None:
    """Let an AE title at an IP address send DICOM for a site."""
    try:
        address = str(ipaddress.ip_address(address.strip()))
    except ValueError:
        raise RetinakitError(f"{address!r} is not an IP address, such as 192.168.1.20.") from None
    title = _ae_title(title)
    with programme.database.write() as session:
        site_id = site_named(session, site, creator=actor).id
        if listed := session.scalar(select(Caller).filter_by(title=title, address=address)):
            if listed.site_id != site_id:
                raise ConflictError(f"{title} at {address} already sends for another site.")
            return
        session.add(Caller(site_id=site_id, title=title, address=address))
        record(session, actor, "listed DICOM caller", f"{title} at {address}")


def listed_caller(programme: Programme, title: str, address: str) -> Actor | None:
    """Return the actor for a DICOM peer, or None if it is not listed."""
    with programme.database.read() as session:
        caller = session.scalar(select(Caller).filter_by(title=tidied(title), address=address))
    return Actor(f"(DICOM {caller.title} at {address})", caller.site_id) if caller else None


def set_pacs(
    programme: Programme,
    actor: Actor,
    site: str,
    *,
    title: str,
    host: str,
    port: int,
    tls: bool = False,
) -> None:
    """Set where the site's results go. With no `host`, they wait until there is one."""
    if host := checked(host):
        title = _ae_title(title)
        if not 0 < port < 2**16:
            raise RetinakitError("The PACS port must be between 1 and 65535.")
    else:
        title, port = "", 0
    with programme.database.write() as session:
        row = site_named(session, site)
        row.pacs_title, row.pacs_host, row.pacs_port, row.pacs_fault = title, host, port, ""
        row.pacs_tls = tls
        record(session, actor, f"set PACS to {title} at {host}" if host else "unset PACS", row.name)


def _ae_title(title: str) -> str:
    if not re.fullmatch(AE_TITLE, title := title.strip(), re.ASCII):
        raise RetinakitError("An AE title has 1 to 16 letters, digits, spaces, or any of . _ -")
    return title
