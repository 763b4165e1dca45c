"""Pages, redirects and downloads."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from retinakit.reports.pages import templates_of
from retinakit.service.access.audit import record
from retinakit.service.access.logins import keep_search, kept_search
from retinakit.service.cases.lookup import PAGE
from retinakit.service.register.lists import is_overdue
from retinakit.service.register.patients import SEXES
from retinakit.service.reporting import summary
from retinakit.service.reporting.workbooks import workbook
from retinakit.service.storage.schema import now, today
from retinakit.service.web.guard import COOKIE, csrf_token

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


@dataclass
class ListRequest:
    """Which page of a list is wanted, for which search, and whether as a workbook."""

    request: Request
    number: Annotated[int, Query(ge=0, le=10**6)] = 0
    search: str = ""
    xlsx: bool = False

    @property
    def page(self) -> int | None:
        """None stands for the whole list."""
        return None if self.xlsx else self.number

    @property
    def text(self) -> str:
        """What was searched for."""
        programme, cookie = self.request.app.state.programme, self.request.cookies[COOKIE]
        return kept_search(programme, cookie, self.search) if self.search else ""

    def respond(
        self, template: str, kind: type, items: Sequence[object], **context: Any
    ) -> Response:
        """Give the items as a page, or as a workbook. A download is audited."""
        request, programme = self.request, self.request.app.state.programme
        if not self.xlsx:
            return page(
                request, template, items=items, number=self.number, text=self.text, **context
            )
        with programme.database.write() as session:
            record(session, request.state.actor, f"exported {len(items)} rows", request.url.path)
        name = f"{request.url.path.strip('/').replace('/', '-')}-{today()}"
        headers = {"Content-Disposition": f'attachment; filename="{name}.xlsx"'}
        return Response(workbook(kind, items, programme.words), media_type=_XLSX, headers=headers)


Listing = Annotated[ListRequest, Depends()]


def _duration(span: timedelta | None) -> str:
    if span is None:
        return "-"
    minutes = int(span.total_seconds() // 60)
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{span.days} days"


_TEMPLATES = templates_of("retinakit.service.web")
_TEMPLATES.filters.update(
    time=summary.local_time,
    duration=_duration,
    headline=summary.headline,
    code_name=summary.code_name,
    summarised=summary.summarise,
    referral_status=summary.referral_status,
    overdue=is_overdue,
)
_TEMPLATES.globals.update(
    now=now,
    today=today,
    PAGE=PAGE,
    SEXES=SEXES,
    REASONS=summary.REASONS,
    SYMPTOMS=summary.SYMPTOMS,
    ONLY_EYE=summary.ONLY_EYE,
    REFERRAL=summary.REFERRAL,
)


def page(
    request: Request, template: str, *, status: int = 200, cookie: str = "", **context: Any
) -> HTMLResponse:
    """Render a template, in which `_` translates a phrase."""
    programme = request.app.state.programme
    html = _TEMPLATES.get_template(template).render(
        actor=getattr(request.state, "actor", None),
        csrf=csrf_token(cookie or request.cookies.get(COOKIE, "")),
        path=request.url.path,
        query=dict(request.query_params),
        words=programme.words,
        _=programme.words.say,
        config=programme.config,
        **context,
    )
    return HTMLResponse(html, status)


def redirect(path: str) -> RedirectResponse:
    """Send the browser on to a page, which a reload then does not post to."""
    return RedirectResponse(path, 303)


def to_search(request: Request, text: str, path: str = "", **query: str) -> RedirectResponse:
    """Go to the list that a search was posted to. Its text stays out of the URL, and Back works."""
    programme = request.app.state.programme
    query["search"] = keep_search(programme, request.state.actor, request.cookies[COOKIE], text)
    return redirect(f"{path or request.url.path}?{urlencode(query)}")


def pdf_response(pdf: bytes, name: str) -> Response:
    """Show a PDF in the browser."""
    disposition = {"Content-Disposition": f'inline; filename="{name}.pdf"'}
    return Response(pdf, media_type="application/pdf", headers=disposition)
