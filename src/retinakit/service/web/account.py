"""Logging in and out."""

import secrets

from fastapi import Request, Response

from retinakit.service.access.actors import Role
from retinakit.service.access.logins import change_password, log_in, log_out
from retinakit.service.errors import NotLoggedInError, ThrottledError
from retinakit.service.storage.migrations import revision_of
from retinakit.service.web.forms import Text
from retinakit.service.web.guard import (
    COOKIE,
    Access,
    TheActor,
    TheProgramme,
    client_address,
    guarded_router,
)
from retinakit.service.web.responses import page, redirect

_HOMES = {Role.OPERATOR: "/upload", Role.SPECIALIST: "/queue", Role.ADMINISTRATOR: "/admin"}

public = guarded_router(Access.ANYONE)
router = guarded_router(*Role)


@public.get("/healthz")
def health(programme: TheProgramme) -> dict[str, str]:
    with programme.database.read() as session:
        revision_of(session)  # merely beginning a transaction does not touch SQLite's file
    return {"status": "ok"}


@public.get("/login")
def login_page(request: Request) -> Response:
    # A cookie that is no session yet, so that this form has a CSRF token too.
    cookie = request.cookies.get(COOKIE) or secrets.token_urlsafe(32)
    return _with_cookie(request, page(request, "login.html", cookie=cookie, error=""), cookie)


@public.post("/login")
def login(
    request: Request, programme: TheProgramme, login: Text = "", password: Text = ""
) -> Response:
    try:
        secret = log_in(programme, login, password, client_address(request))
    except (NotLoggedInError, ThrottledError) as error:
        status = 429 if isinstance(error, ThrottledError) else 401
        return page(request, "login.html", status=status, error=str(error))
    return _with_cookie(request, redirect("/"), secret)


@router.get("/")
def home(actor: TheActor) -> Response:
    return redirect(_HOMES[Role(str(actor.role))])


@router.post("/logout")
def logout(request: Request, programme: TheProgramme, actor: TheActor) -> Response:
    log_out(programme, actor, request.cookies[COOKIE])
    return redirect("/login")


@router.get("/password")
def password_page(request: Request) -> Response:
    return page(request, "password.html")


@router.post("/password")
def password(
    request: Request, programme: TheProgramme, actor: TheActor, old: Text = "", new: Text = ""
) -> Response:
    change_password(programme, actor, old, new, client_address(request))
    return redirect("/login")


def _with_cookie(request: Request, response: Response, value: str) -> Response:
    response.set_cookie(COOKIE, value, httponly=True, secure=request.url.scheme == "https")
    return response
