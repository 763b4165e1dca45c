"""The administrator's pages."""

from functools import partial
from typing import Annotated

from fastapi import File, Form, Query, Request, Response, UploadFile
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from retinakit.errors import RetinakitError
from retinakit.service.access import audit, sites, users
from retinakit.service.access.actors import Role
from retinakit.service.cases.erasure import erase_patient
from retinakit.service.cases.lookup import PAGE
from retinakit.service.config import MEGABYTE
from retinakit.service.learning import models
from retinakit.service.learning.comparison import compare_models
from retinakit.service.learning.export import export_archive
from retinakit.service.reporting.activity import site_activity
from retinakit.service.web.forms import Text, Ticked
from retinakit.service.web.guard import TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import PageNumber, page, redirect

router = guarded_router(Role.ADMINISTRATOR, prefix="/admin")


@router.get("")
def activity(
    request: Request, programme: TheProgramme, days: Annotated[int, Query(ge=0, le=36500)] = 30
) -> Response:
    return page(request, "activity.html", sites=site_activity(programme, days), days=days)


@router.get("/sites")
def sites_page(request: Request, programme: TheProgramme) -> Response:
    return page(request, "sites.html", sites=sites.all_sites(programme), token=None)


@router.post("/sites")
def add_site(programme: TheProgramme, actor: TheActor, site: Text = "") -> Response:
    sites.add_site(programme, actor, site)
    return redirect("/admin/sites")


@router.post("/tokens")
def issue_token(
    request: Request, programme: TheProgramme, actor: TheActor, site: Text = "", label: Text = ""
) -> Response:
    token = sites.issue_token(programme, actor, site, label)
    return page(request, "sites.html", sites=sites.all_sites(programme), token=token)


@router.post("/revoke")
def revoke(programme: TheProgramme, actor: TheActor, entry: Text = "") -> Response:
    sites.revoke(programme, actor, entry)
    return redirect("/admin/sites")


@router.post("/callers")
def add_caller(
    programme: TheProgramme, actor: TheActor, site: Text = "", title: Text = "", address: Text = ""
) -> Response:
    sites.add_caller(programme, actor, site, title, address)
    return redirect("/admin/sites")


@router.post("/pacs")
def set_pacs(
    programme: TheProgramme,
    actor: TheActor,
    site: Text = "",
    title: Text = "",
    host: Text = "",
    port: Annotated[int, Form()] = 0,
) -> Response:
    sites.set_pacs(programme, actor, site, title=title, host=host, port=port)
    return redirect("/admin/sites")


@router.get("/users")
def users_page(request: Request, programme: TheProgramme) -> Response:
    everyone = users.all_users(programme)
    return page(request, "users.html", users=everyone, sites=sites.all_sites(programme))


@router.post("/users")
def add_user(
    programme: TheProgramme,
    actor: TheActor,
    role: Annotated[Role, Form()],
    login: Text = "",
    password: Text = "",
    site: Text = "",
    full_name: Text = "",
) -> Response:
    users.add_user(programme, actor, login, password, role=role, site=site, full_name=full_name)
    return redirect("/admin/users")


@router.post("/users/password")
def set_password(
    programme: TheProgramme, actor: TheActor, login: Text = "", password: Text = ""
) -> Response:
    users.set_password(programme, actor, login, password)
    return redirect("/admin/users")


@router.post("/users/disable")
def set_disabled(
    programme: TheProgramme, actor: TheActor, login: Text = "", disabled: Ticked = False
) -> Response:
    users.set_disabled(programme, actor, login, disabled=disabled)
    return redirect("/admin/users")


@router.get("/models")
def models_page(request: Request, programme: TheProgramme) -> Response:
    card = models.active_screener(programme).card
    return page(request, "models.html", models=models.all_models(programme), card=card)


@router.post("/models")
def add_model(
    programme: TheProgramme, actor: TheActor, files: Annotated[list[UploadFile], File()]
) -> Response:
    models.add_model_files(programme, actor, {file.filename or "": file.file for file in files})
    return redirect("/admin/models")


@router.post("/models/compare")
def compare(programme: TheProgramme, actor: TheActor, model: Text = "") -> Response:
    compare_models(programme, actor, model)
    return redirect("/admin/models")


@router.post("/models/switch")
def switch(programme: TheProgramme, actor: TheActor, model: Text = "") -> Response:
    models.switch_model(programme, actor, model)
    return redirect("/admin/models")


@router.post("/export")
def export(programme: TheProgramme, actor: TheActor) -> Response:
    archive = export_archive(programme, actor)
    return StreamingResponse(
        iter(partial(archive.read, MEGABYTE), b""),
        media_type="application/zip",
        headers={"Content-Disposition": 'attachment; filename="signed-cases.zip"'},
        background=BackgroundTask(archive.close),
    )


@router.get("/erase")
def erase_page(request: Request, programme: TheProgramme) -> Response:
    return page(request, "erase.html", sites=sites.all_sites(programme), erased=None)


@router.post("/erase")
def erase(
    request: Request,
    programme: TheProgramme,
    actor: TheActor,
    site: Text = "",
    patient: Text = "",
    again: Text = "",
) -> Response:
    if patient != again:
        raise RetinakitError("The two patient ids differ. Nothing was erased.")
    erased = erase_patient(programme, actor, site, patient)
    return page(request, "erase.html", sites=sites.all_sites(programme), erased=erased)


@router.get("/audit")
def audit_page(
    request: Request, programme: TheProgramme, number: PageNumber = 0, subject: str = ""
) -> Response:
    events = audit.events(programme, subject=subject, limit=PAGE, offset=number * PAGE)
    return page(request, "audit.html", events=events, number=number, subject=subject)
