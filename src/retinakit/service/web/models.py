"""The administrator's page for exporting cases, and for comparing and switching models."""

from functools import partial
from typing import Annotated

from fastapi import File, Request, Response, UploadFile
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from retinakit.service.access.actors import Role
from retinakit.service.config import MEGABYTE
from retinakit.service.learning import models
from retinakit.service.learning.comparison import compare_models
from retinakit.service.learning.export import export_archive
from retinakit.service.web.forms import Text
from retinakit.service.web.guard import TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import page, redirect

router = guarded_router(Role.ADMINISTRATOR, prefix="/admin")


@router.get("/models")
def models_page(request: Request, programme: TheProgramme) -> Response:
    """List the models, and say if the one in use is damaged."""
    active, *others = models.all_models(programme)
    damage = models.damage_to(programme, active.id)
    card = None if damage else models.active_screener(programme).card
    return page(
        request, "admin/models.html", active=active, models=others, card=card, damage=damage
    )


@router.post("/models")
def add_model(
    programme: TheProgramme, actor: TheActor, files: Annotated[list[UploadFile], File()]
) -> Response:
    """Add a candidate."""
    models.add_model_files(programme, actor, {file.filename or "": file.file for file in files})
    return redirect("/admin/models")


@router.post("/models/compare")
def compare(programme: TheProgramme, actor: TheActor, model: Text = "") -> Response:
    """Compare a candidate with the model in use."""
    compare_models(programme, actor, model)
    return redirect("/admin/models")


@router.post("/models/switch")
def switch(programme: TheProgramme, actor: TheActor, model: Text = "") -> Response:
    """Switch to a candidate."""
    models.switch_model(programme, actor, model)
    return redirect("/admin/models")


@router.post("/export")
def export(programme: TheProgramme, actor: TheActor) -> Response:
    """Give the signed cases as a dataset."""
    archive = export_archive(programme, actor)
    return StreamingResponse(
        iter(partial(archive.read, MEGABYTE), b""),
        media_type="application/zip",
        headers={"Content-Disposition": 'attachment; filename="signed-cases.zip"'},
        background=BackgroundTask(archive.close),
    )
