"""The operator's pages for sending photographs, and the case pages that specialists share."""

from typing import Annotated

from fastapi import File, Request, Response, UploadFile
from starlette.datastructures import FormData

from retinakit.clinical.identity import Eye
from retinakit.service.access.actors import Role
from retinakit.service.access.audit import corrections_of
from retinakit.service.cases import clinic, lookup
from retinakit.service.cases.grades import heat_overruled
from retinakit.service.intake import folders
from retinakit.service.intake.receiving import Cover, Receipt, receive, receive_retake
from retinakit.service.intake.uploads import Upload
from retinakit.service.intake.watching import folder_faults
from retinakit.service.programme import Programme
from retinakit.service.register.lists import clinic_work
from retinakit.service.reporting.letters import Recipient, has_letters, result_letter
from retinakit.service.reporting.pdf import report_pdf
from retinakit.service.reporting.pictures import View, view_of
from retinakit.service.storage.schema import Case
from retinakit.service.web.forms import Day, Text, WholeForm, uploads_of
from retinakit.service.web.guard import TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import Listing, page, pdf_response, redirect, to_search

router = guarded_router(Role.OPERATOR)
shared = guarded_router(Role.OPERATOR, Role.SPECIALIST)


@router.get("/upload")
def upload_page(programme: TheProgramme, actor: TheActor, listing: Listing) -> Response:
    """Show the upload form, and the cases that wait for the clinic."""
    fault, refused = folder_faults(programme, actor)
    work = clinic_work(programme, actor, listing.page)
    return listing.respond("upload.html", Case, work, folder_fault=fault, refused=refused)


@router.post("/upload")
def upload(
    programme: TheProgramme,
    actor: TheActor,
    form: WholeForm,
    patient: Text = "",
    name: Text = "",
    only_eye: Text = "",
    symptoms: Text = "",
    note: Text = "",
    answer: Text = "",
) -> Response:
    """Take in one patient's photographs."""
    cover = Cover(patient, name, only_eye=only_eye, symptoms=symptoms, note=note)
    return _to_result(receive(programme, actor, _uploads(programme, form), cover, answer=answer))


@router.get("/folder")
def folder_page(request: Request, programme: TheProgramme, actor: TheActor) -> Response:
    """Show the page on which a day's folder is dropped."""
    return page(request, "folder.html", pattern=folders.site_pattern(programme, actor))


@router.post("/folder/names")
def folder_names(
    request: Request, programme: TheProgramme, actor: TheActor, pattern: Text = "", paths: Text = ""
) -> Response:
    """Show how the names, one a line, would be read. Nothing is stored."""
    names = paths.replace("\r", "").split("\n")
    files = folders.read_names(programme, actor, pattern, names)
    others, suggestion = len(names) - len(files), folders.better_pattern(files)
    return page(request, "folder_names.html", files=files, others=others, suggestion=suggestion)


@router.post("/folder")
def folder_visit(
    request: Request,
    programme: TheProgramme,
    actor: TheActor,
    files: Annotated[list[UploadFile], File()],
    pattern: Text = "",
) -> Response:
    """Take in one visit of a dropped folder, and give its outcome."""
    named = [(file.filename or "", file.file) for file in files]
    return page(
        request,
        "folder_result.html",
        case=folders.receive_files(programme, actor, pattern, named).case,
    )


@router.post("/cases/{case_id}/retake")
def retake(programme: TheProgramme, actor: TheActor, case_id: str, form: WholeForm) -> Response:
    """Add photographs to this case."""
    return _to_result(receive_retake(programme, actor, _uploads(programme, form), case_id))


@router.post("/cases/{case_id}/refer")
def refer(
    programme: TheProgramme, actor: TheActor, case_id: str, symptoms: Text = "", note: Text = ""
) -> Response:
    """Send this case to a specialist."""
    clinic.send_to_specialist(programme, actor, case_id, symptoms=symptoms, note=note)
    return redirect(f"/cases/{case_id}")


@router.post("/cases/{case_id}/referral")
def referral(
    programme: TheProgramme,
    actor: TheActor,
    case_id: str,
    status: Text = "",
    day: Day = None,
    note: Text = "",
) -> Response:
    """Record what became of this referral."""
    clinic.record_referral(programme, actor, case_id, status, day, note)
    return redirect(f"/cases/{case_id}")


@shared.get("/cases")
def cases(programme: TheProgramme, actor: TheActor, listing: Listing) -> Response:
    """List the cases, or those that a search found."""
    found = lookup.recent_cases(programme, actor, listing.text, listing.page)
    return listing.respond("cases.html", Case, found)


@shared.post("/cases")
def search(request: Request, text: Text = "") -> Response:
    """Search the cases."""
    return to_search(request, text)


@shared.get("/cases/{case_id}")
def case_page(
    request: Request, programme: TheProgramme, actor: TheActor, case_id: str, repeats: int = 0
) -> Response:
    """Show a case's result."""
    case = lookup.open_case(programme, actor, case_id)
    return page(
        request,
        "case.html",
        case=case,
        visits=lookup.other_visits(programme, case),
        copies=lookup.copies_elsewhere(programme, actor, case),
        repeats=repeats,
        corrections=corrections_of(programme, case.id),
        has_letters=has_letters(case),
        overruled={each.id for each in case.photographs if heat_overruled(case, each)},
    )


@shared.get("/cases/{case_id}/report.pdf")
def report(programme: TheProgramme, actor: TheActor, case_id: str) -> Response:
    """Give a case's report."""
    case = lookup.open_case(programme, actor, case_id, "downloaded report")
    return pdf_response(report_pdf(programme, case), f"report-{case.id}")


@shared.get("/cases/{case_id}/letters/{recipient}.pdf")
def letter(
    programme: TheProgramme, actor: TheActor, case_id: str, recipient: Recipient
) -> Response:
    """Give the letter about a case for the patient, or for their doctor."""
    case = lookup.open_case(programme, actor, case_id, f"downloaded the {recipient}'s letter")
    return pdf_response(result_letter(programme.words, case, recipient), f"{recipient}-{case.id}")


@shared.get("/photographs/{photograph_id}/{view}")
def picture(programme: TheProgramme, actor: TheActor, photograph_id: str, view: View) -> Response:
    """Give a photograph or its heatmap."""
    photograph = lookup.find_photograph(programme, actor, photograph_id)
    content, media_type = view_of(programme, photograph, view)
    return Response(content, media_type=media_type)


def _uploads(programme: Programme, form: FormData) -> list[Upload]:
    eyes = (Eye.RIGHT, Eye.LEFT)  # numbered as the pages show them
    return uploads_of(((file, eye) for eye in eyes for file in form.getlist(eye)), programme.config)


def _to_result(receipt: Receipt) -> Response:
    query = f"?repeats={receipt.repeats}" if receipt.repeats else ""
    return redirect(f"/cases/{receipt.case.id}{query}")
