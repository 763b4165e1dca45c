"""Who may call a route. It is settled before the body is read, so a stranger can upload nothing."""

import hmac
from collections.abc import Callable, Coroutine
from enum import StrEnum
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.types import Message

from retinakit.service.access.actors import Actor, Role
from retinakit.service.access.logins import logged_in
from retinakit.service.access.sites import token_holder
from retinakit.service.config import MEGABYTE
from retinakit.service.errors import ForbiddenError, RefusalError, TooLargeError
from retinakit.service.programme import Programme
from retinakit.service.storage.vault import disk_faults_named

COOKIE = "retinakit_session"


class Access(StrEnum):
    """Who may call a route, besides the roles."""

    ANYONE = "anyone"
    TOKEN = "token"


def guarded_router(*allowed: Role | Access, **options: Any) -> APIRouter:
    """Make a router whose pages need a session and a CSRF token, or whose API needs a token."""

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
    """Derive a form's token from the cookie, which another site cannot read."""
    return hmac.new(cookie.encode(), b"csrf", "sha256").hexdigest()


def client_address(request: Request) -> str:
    """Return the caller's IP address."""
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
        raise ForbiddenError("This page is not for your role.")


def _check_csrf(request: Request, sent: str) -> None:
    cookie = request.cookies.get(COOKIE)
    if not cookie or not hmac.compare_digest(sent.encode(), csrf_token(cookie).encode()):
        raise ForbiddenError("This form is out of date. Reload the page and try again.")


def _limited(request: Request, megabytes: int) -> Request:
    """Refuse a body that is too long, or that ends inside a part, which the parser would drop."""
    boundary = parse_options_header(request.headers.get("content-type"))[1].get(b"boundary")
    closing = b"\r\n--%b--" % boundary if boundary else b""
    received, closed, tail = 0, False, b"\r\n"

    def check(size: int) -> None:
        if size > megabytes * MEGABYTE:
            raise TooLargeError("This upload is past the limit of {size} MB.", size=megabytes)

    async def receive() -> Message:
        nonlocal received, closed, tail
        message = await request.receive()
        check(received := received + len(body := message.get("body", b"")))
        tail = tail[-len(closing) :] + body if closing else b""
        closed = closed or closing in tail
        if message["type"] == "http.request" and not (closed or message.get("more_body")):
            raise RefusalError("The upload was cut short, so nothing was stored. Send it again.")
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)
