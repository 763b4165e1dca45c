"""The web application: its routes, its headers, and what an error looks like."""

import mimetypes
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retinakit.errors import RetinakitError
from retinakit.service import errors
from retinakit.service.programme import Programme
from retinakit.service.web import (
    account,
    administration,
    api,
    clinic,
    corrections,
    models,
    register,
    sites,
    specialist,
)
from retinakit.service.web.responses import page, redirect

ROUTERS = (
    *(account.public, account.router, api.router, clinic.router, clinic.shared),
    *(corrections.router, register.router, specialist.router),
    *(administration.router, sites.router, models.router),
)

_STATUSES: dict[type[Exception], int] = {
    errors.NotLoggedInError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.StaleCaseError: 409,
    errors.QuestionError: 409,
    errors.TooLargeError: 413,
    errors.ThrottledError: 429,
    errors.UnavailableError: 503,
    errors.DiskFullError: 507,
    ClientDisconnect: 400,
}
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; "
_POLICY += "frame-ancestors 'none'"
# Swagger UI starts from an inline script. Its page holds nothing that a user wrote.
_DOCS_POLICY = f"{_POLICY}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"


def create_app(programme: Programme, setup_code: str = "") -> FastAPI:
    """Build the application. `setup_code` opens the page that makes the first administrator."""
    # Windows takes these from its registry, and with nosniff a wrong one blocks the file.
    for suffix, media_type in _STATIC_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app = FastAPIOffline(
        title="retinakit tele-reading",
        version=version("retinakit"),
        description="Research software, not a medical device. A token sees only its own site.",
        redoc_url=None,
    )
    app.state.programme, app.state.setup_code = programme, setup_code
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (RetinakitError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _refusal)
    app.add_middleware(_ProtectiveHeaders)
    return app


def _refusal(request: Request, error: Exception) -> Response:
    words = request.app.state.programme.words
    status, message = _STATUSES.get(type(error), 422), words.refusal(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    for_program = request.url.path.startswith(("/api/", "/healthz"))
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, dict(error.headers or {})
        if status in (404, 405) and not for_program:
            message = words.say("There is no such page.")
    elif isinstance(error, RequestValidationError):
        message = "; ".join(f"{fault['loc'][1]}: {fault['msg']}" for fault in error.errors())

    if for_program:
        return JSONResponse({"detail": message}, status, headers)
    if request.headers.get("accept") == "application/json":
        answers = error.answers if isinstance(error, errors.QuestionError) else {}
        stale = isinstance(error, errors.StaleCaseError)
        return JSONResponse(
            {"detail": message, "answers": answers, "stale": stale}, status, headers
        )
    if status == 401:
        return redirect("/login?unsaved=true" if request.method == "POST" else "/login")
    return page(request, "error.html", status=status, message=message)


class _ProtectiveHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers, path = MutableHeaders(scope=message), scope["path"]
                headers["Content-Security-Policy"] = _DOCS_POLICY if path == "/docs" else _POLICY
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Referrer-Policy"] = "same-origin"
                # Clinics share computers and phones, so nothing about a patient stays on them.
                headers["Cache-Control"] = "no-cache" if path.startswith("/static") else "no-store"
            await send(message)

        await self._app(scope, receive, send_with_headers)
