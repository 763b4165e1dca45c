"""Pages, redirects and downloads."""

from datetime import timedelta
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from retinakit.reports.pages import templates_of
from retinakit.service.cases.lookup import PAGE
from retinakit.service.programme import Programme
from retinakit.service.reporting import summary
from retinakit.service.reporting.pdf import report_pdf
from retinakit.service.storage.schema import Case, now
from retinakit.service.web.guard import COOKIE, csrf_token

PageNumber = Annotated[int, Query(ge=0, le=10**6)]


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
    photograph_summary=summary.summarise_photograph,
)
_TEMPLATES.globals.update(now=now, REASONS=summary.REASONS, PAGE=PAGE)


def page(
    request: Request, template: str, *, status: int = 200, cookie: str = "", **context: object
) -> HTMLResponse:
    programme = request.app.state.programme
    html = _TEMPLATES.get_template(template).render(
        actor=getattr(request.state, "actor", None),
        csrf=csrf_token(cookie or request.cookies.get(COOKIE, "")),
        path=request.url.path,
        words=programme.words,
        config=programme.config,
        **context,
    )
    return HTMLResponse(html, status)


def redirect(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


def pdf_response(programme: Programme, case: Case) -> Response:
    disposition = {"Content-Disposition": f'inline; filename="report-{case.id}.pdf"'}
    return Response(report_pdf(programme, case), media_type="application/pdf", headers=disposition)
