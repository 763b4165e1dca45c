"""The administrator's pages for activity, users, erasure and the audit trail."""

from typing import Annotated, Any

from fastapi import Form, Query, Request, Response

from retinakit.clinical.matching import id_key
from retinakit.errors import RetinakitError
from retinakit.service.access import audit, sites, users
from retinakit.service.access.actors import Role
from retinakit.service.cases.erasure import erase_patient, preview_erasure
from retinakit.service.cases.lookup import PAGE
from retinakit.service.reporting.activity import SiteActivity, site_activity
from retinakit.service.storage.schema import Event, User
from retinakit.service.web.forms import Text, Ticked
from retinakit.service.web.guard import TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import Listing, page, redirect, to_search

router = guarded_router(Role.ADMINISTRATOR, prefix="/admin")


@router.get("")
def activity(
    programme: TheProgramme, listing: Listing, days: Annotated[int, Query(ge=0, le=36500)] = 30
) -> Response:
    """Show each site's figures."""
    return listing.respond(
        "admin/activity.html", SiteActivity, site_activity(programme, days), days=days
    )


@router.get("/users")
def users_page(programme: TheProgramme, listing: Listing) -> Response:
    """List the users."""
    context = {"sites": sites.all_sites(programme), "locked": users.locked_out(programme)}
    return listing.respond("admin/users.html", User, users.all_users(programme), **context)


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
    """Add a user."""
    users.add_user(programme, actor, login, password, role=role, site=site, full_name=full_name)
    return redirect("/admin/users")


@router.post("/users/change")
def change_user(
    programme: TheProgramme,
    actor: TheActor,
    role: Annotated[Role, Form()],
    login: Text = "",
    site: Text = "",
    full_name: Text = "",
) -> Response:
    """Change a user's role, site or full name."""
    users.change_user(programme, actor, login, role=role, site=site, full_name=full_name)
    return redirect("/admin/users")


@router.post("/users/password")
def set_password(
    programme: TheProgramme, actor: TheActor, login: Text = "", password: Text = ""
) -> Response:
    """Set a user's password."""
    users.set_password(programme, actor, login, password)
    return redirect("/admin/users")


@router.post("/users/unlock")
def unlock(programme: TheProgramme, actor: TheActor, login: Text = "") -> Response:
    """Lift a lock-out."""
    users.unlock(programme, actor, login)
    return redirect("/admin/users")


@router.post("/users/disable")
def set_disabled(
    programme: TheProgramme, actor: TheActor, login: Text = "", disabled: Ticked = False
) -> Response:
    """Disable or enable a user."""
    users.set_disabled(programme, actor, login, disabled=disabled)
    return redirect("/admin/users")


@router.get("/erase")
def erase_page(
    request: Request,
    programme: TheProgramme,
    actor: TheActor,
    listing: Listing,
    site: str = "",
    erased: int | None = None,
) -> Response:
    """Ask whom to erase, and then show what would be destroyed."""
    patient, cases = (
        preview_erasure(programme, actor, site, text) if (text := listing.text) else (None, ())
    )
    context: dict[str, Any] = {
        "sites": sites.all_sites(programme),
        "patient": patient,
        "cases": cases,
        "erased": erased,
    }
    return page(request, "admin/erase.html", **context)


@router.post("/erase/preview")
def find_erased(
    request: Request, programme: TheProgramme, actor: TheActor, site: Text = "", patient: Text = ""
) -> Response:
    """Go to the preview of an erasure."""
    preview_erasure(programme, actor, site, patient)  # a wrong id is refused beside the form
    return to_search(request, patient, "/admin/erase", site=site)


@router.post("/erase")
def erase(
    programme: TheProgramme, actor: TheActor, site: Text = "", patient: Text = "", again: Text = ""
) -> Response:
    """Erase the patient whom the preview showed, once their id is typed again."""
    if id_key(patient) != id_key(again.strip()):
        raise RetinakitError("The two patient ids differ. Nothing was erased.")
    return redirect(f"/admin/erase?erased={erase_patient(programme, actor, site, patient)}")


@router.get("/audit")
def audit_page(programme: TheProgramme, listing: Listing, subject: str = "") -> Response:
    """List the audit trail, or its events about one subject."""
    limit, offset = (None, 0) if listing.xlsx else (PAGE, listing.number * PAGE)
    events = audit.events(programme, listing.text or subject, limit=limit, offset=offset)
    return listing.respond("admin/audit.html", Event, events, subject=subject)


@router.post("/audit")
def search_audit(request: Request, text: Text = "") -> Response:
    """Search the audit trail by patient, case or user."""
    return to_search(request, text)
