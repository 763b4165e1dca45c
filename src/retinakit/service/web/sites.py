"""The administrator's page for sites, and their ways in and out."""

import secrets
from typing import Annotated

from fastapi import Form, Request, Response

from retinakit.service.access import sites
from retinakit.service.access.actors import Role
from retinakit.service.errors import ConflictError
from retinakit.service.intake.folders import DEFAULT_PATTERN
from retinakit.service.intake.watching import set_folder
from retinakit.service.storage.schema import Site
from retinakit.service.web.forms import Text, Ticked
from retinakit.service.web.guard import TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import Listing, ListRequest, redirect

router = guarded_router(Role.ADMINISTRATOR, prefix="/admin")


@router.get("/sites")
def sites_page(programme: TheProgramme, listing: Listing) -> Response:
    """List the sites."""
    return _page(programme, listing)


@router.post("/sites")
def add_site(programme: TheProgramme, actor: TheActor, site: Text = "") -> Response:
    """Add a site."""
    sites.add_site(programme, actor, site)
    return redirect("/admin/sites")


@router.post("/sites/change")
def change_site(
    programme: TheProgramme,
    actor: TheActor,
    site: Text = "",
    name: Text = "",
    letterhead: Text = "",
) -> Response:
    """Rename a site, or set its letterhead."""
    sites.change_site(programme, actor, site, name=name, letterhead=letterhead)
    return redirect("/admin/sites")


@router.post("/sites/retire")
def retire_site(
    programme: TheProgramme, actor: TheActor, site: Text = "", retired: Ticked = False
) -> Response:
    """Retire a site, or reopen it."""
    sites.change_site(programme, actor, site, retired=retired)
    return redirect("/admin/sites")


@router.post("/folder")
def watch_folder(
    programme: TheProgramme, actor: TheActor, site: Text = "", folder: Text = "", pattern: Text = ""
) -> Response:
    """Set a site's watched folder."""
    set_folder(programme, actor, site, folder, pattern)
    return redirect("/admin/sites")


@router.post("/tokens")
def issue_token(
    request: Request,
    programme: TheProgramme,
    actor: TheActor,
    site: Text = "",
    label: Text = "",
    once: Text = "",
) -> Response:
    """Show a new token. The same form, sent again by a reload, gets none."""
    try:
        token = sites.issue_token(programme, actor, site, label, request=once)
    except ConflictError as error:
        return _page(programme, ListRequest(request), notice=str(error))
    return _page(programme, ListRequest(request), token=token)


@router.post("/revoke")
def revoke(programme: TheProgramme, actor: TheActor, entry: Text = "") -> Response:
    """Revoke a token, or remove a DICOM caller."""
    sites.revoke(programme, actor, entry)
    return redirect("/admin/sites")


@router.post("/callers")
def add_caller(
    programme: TheProgramme, actor: TheActor, site: Text = "", title: Text = "", address: Text = ""
) -> Response:
    """List a DICOM caller."""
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
    tls: Ticked = False,
) -> Response:
    """Set a site's PACS."""
    sites.set_pacs(programme, actor, site, title=title, host=host, port=port, tls=tls)
    return redirect("/admin/sites")


def _page(
    programme: TheProgramme, listing: ListRequest, token: str = "", notice: str = ""
) -> Response:
    context = {
        "token": token,
        "notice": notice,
        "once": secrets.token_hex(),
        "pattern": DEFAULT_PATTERN,
    }
    return listing.respond("admin/sites.html", Site, sites.all_sites(programme), **context)
