"""Logging in and out, and the first start."""

import secrets
from typing import Any

from fastapi import Request, Response

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, Role
from retinakit.service.access.logins import change_password, log_in, log_out
from retinakit.service.access.users import add_user, all_users
from retinakit.service.errors import NotFoundError, NotLoggedInError, ThrottledError
from retinakit.service.programme import Programme
from retinakit.service.storage.migrations import revision_of
from retinakit.service.web.forms import Text
from retinakit.service.web.guard import (
    COOKIE,
    Access,
    TheActor,
    TheProgramme,
    client_address,
    csrf_token,
    guarded_router,
)
from retinakit.service.web.responses import page, redirect

_HOMES = {Role.OPERATOR: "/upload", Role.SPECIALIST: "/queue", Role.ADMINISTRATOR: "/admin"}

public = guarded_router(Access.ANYONE)
router = guarded_router(*Role)


@public.get("/healthz")
def health(programme: TheProgramme) -> dict[str, str]:
    """Answer while the database does."""
    with programme.database.read() as session:
        revision_of(session)  # merely beginning a transaction does not touch SQLite's file
    return {"status": "ok"}


@public.get("/login")
def login_page(request: Request, programme: TheProgramme, unsaved: bool = False) -> Response:
    """Show the login form."""
    error = programme.words.say("Your session had ended, so nothing was saved or signed.")
    return _public_form(request, "login.html", error=error if unsaved else "")


@public.get("/setup")
def setup_page(request: Request, programme: TheProgramme, code: str = "") -> Response:
    """Show the form that makes the first administrator."""
    _check_setup(request, programme, code)
    return _public_form(request, "setup.html", code=code)


@public.post("/setup")
def setup(
    request: Request,
    programme: TheProgramme,
    code: Text = "",
    login: Text = "",
    full_name: Text = "",
    password: Text = "",
    again: Text = "",
) -> Response:
    """Make the first administrator, and log them in."""
    _check_setup(request, programme, code)
    if password != again:
        raise RetinakitError("The two passwords differ.")
    actor, role = Actor("(first start)"), Role.ADMINISTRATOR
    add_user(programme, actor, login, password, role=role, full_name=full_name, only_if_first=True)
    secret = log_in(programme, login, password, client_address(request))
    return _with_cookie(request, redirect("/admin/sites"), secret)


@public.post("/login")
def login(
    request: Request, programme: TheProgramme, login: Text = "", password: Text = ""
) -> Response:
    """Start a session."""
    try:
        secret = log_in(programme, login, password, client_address(request))
    except (NotLoggedInError, ThrottledError) as error:
        status = 429 if isinstance(error, ThrottledError) else 401
        return page(request, "login.html", status=status, error=programme.words.refusal(error))
    return _with_cookie(request, redirect("/"), secret)


@router.get("/")
def home(actor: TheActor) -> Response:
    """Go to the first page of the user's role."""
    return redirect(_HOMES[Role(str(actor.role))])


@router.get("/session")
def session(request: Request, actor: TheActor) -> dict[str, str]:
    """Give a page that was left open the CSRF token of the session that its user has now."""
    return {"user": actor.name, "csrf": csrf_token(request.cookies[COOKIE])}


@router.post("/logout")
def logout(request: Request, programme: TheProgramme, actor: TheActor) -> Response:
    """End the session."""
    log_out(programme, actor, request.cookies[COOKIE])
    return redirect("/login")


@router.get("/password")
def password_page(request: Request) -> Response:
    """Show the form for a new password."""
    return page(request, "password.html")


@router.post("/password")
def password(
    request: Request, programme: TheProgramme, actor: TheActor, old: Text = "", new: Text = ""
) -> Response:
    """Change the user's own password."""
    change_password(programme, actor, old, new, client_address(request))
    return redirect("/login")


def _check_setup(request: Request, programme: Programme, code: str) -> None:
    expected = request.app.state.setup_code
    if not (expected and secrets.compare_digest(code.encode(), expected.encode())) or all_users(
        programme
    ):
        raise NotFoundError("This link has been used, or is from an earlier start of the service.")


def _public_form(request: Request, template: str, **context: Any) -> Response:
    # A cookie that is no session yet, so that this form has a CSRF token too.
    cookie = request.cookies.get(COOKIE) or secrets.token_urlsafe(32)
    return _with_cookie(request, page(request, template, cookie=cookie, **context), cookie)


def _with_cookie(request: Request, response: Response, value: str) -> Response:
    response.set_cookie(COOKIE, value, httponly=True, secure=request.url.scheme == "https")
    return response
