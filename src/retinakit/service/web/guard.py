"""Who may call a route. It is settled before the body is read, so a stranger can upload nothing."""

import hmac
from collections.abc import Callable, Coroutine
from enum import StrEnum
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.types import Message

from retinakit.service.access.actors import Actor, Role
from retinakit.service.access.logins import logged_in
from retinakit.service.access.sites import token_holder
from retinakit.service.config import MEGABYTE
from retinakit.service.errors import ForbiddenError, TooLargeError
from retinakit.service.programme import Programme
from retinakit.service.storage.vault import disk_faults_named

COOKIE = "retinakit_session"


class Access(StrEnum):
    ANYONE = "anyone"
    TOKEN = "token"


def guarded_router(*allowed: Role | Access, **options: Any) -> APIRouter:
    """Pages take the session cookie and a CSRF token; the API takes only a bearer token."""

    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guard(request: Request) -> Response:
                if Access.ANYONE not in allowed:
                    await run_in_threadpool(_identify, request, allowed)
                if request.method != "POST":
                    return await handle(request)
                config = request.app.state.programme.config
                request = _limited(request, 1 if Access.ANYONE in allowed else config.max_upload_mb)
                try:
                    with disk_faults_named():  # large files wait in the temporary folder
                        form = await request.form()
                    if Access.TOKEN not in allowed:
                        _check_csrf(request, str(form.get("csrf", "")))
                    return await handle(request)
                finally:
                    await request.close()

            return guard

    return APIRouter(route_class=GuardedRoute, include_in_schema=Access.TOKEN in allowed, **options)


def csrf_token(cookie: str) -> str:
    """Only a page of ours can know it, since another site cannot read the cookie."""
    return hmac.new(cookie.encode(), b"csrf", "sha256").hexdigest()


def client_address(request: Request) -> str:
    return request.client.host if request.client else ""


async def _programme(request: Request) -> Programme:
    programme: Programme = request.app.state.programme
    return programme


async def _actor(request: Request) -> Actor:
    actor: Actor = request.state.actor
    return actor


TheProgramme = Annotated[Programme, Depends(_programme)]
TheActor = Annotated[Actor, Depends(_actor)]


def _identify(request: Request, allowed: tuple[Role | Access, ...]) -> None:
    programme = request.app.state.programme
    if Access.TOKEN in allowed:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        secret = secret.strip() if scheme.casefold() == "bearer" else ""
        request.state.actor = token_holder(programme, secret)
        return
    request.state.actor = logged_in(programme, request.cookies.get(COOKIE, ""))
    if request.state.actor.role not in allowed:
        raise ForbiddenError(f"This page is for the {' or '.join(allowed)} role.")


def _check_csrf(request: Request, sent: str) -> None:
    cookie = request.cookies.get(COOKIE)
    if not cookie or not hmac.compare_digest(sent.encode(), csrf_token(cookie).encode()):
        raise ForbiddenError("This form is out of date. Reload the page and try again.")


def _limited(request: Request, megabytes: int) -> Request:
    """Refuses by the declared length at once, and by the bytes that come in any case."""
    received = 0

    def check(size: int) -> None:
        if size > megabytes * MEGABYTE:
            raise TooLargeError(f"This upload is past the limit of {megabytes} MB.")

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)
