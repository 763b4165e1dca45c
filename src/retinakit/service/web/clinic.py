"""The operator's pages, and those that specialists share."""

from fastapi import Request, Response
from starlette.datastructures import FormData

from retinakit.clinical.identity import Eye
from retinakit.service.access.actors import Role
from retinakit.service.cases import clinic, lookup
from retinakit.service.cases.intake import Receipt, receive, receive_retake
from retinakit.service.cases.uploads import Upload
from retinakit.service.programme import Programme
from retinakit.service.reporting.pictures import View, view_of
from retinakit.service.web.forms import Text, Ticked, WholeForm, uploads_of
from retinakit.service.web.guard import TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import PageNumber, page, pdf_response, redirect

router = guarded_router(Role.OPERATOR)
shared = guarded_router(Role.OPERATOR, Role.SPECIALIST)


@router.get("/upload")
def upload_page(request: Request, programme: TheProgramme, actor: TheActor) -> Response:
    return page(request, "upload.html", waiting=lookup.cases_needing_clinic(programme, actor))


@router.post("/upload")
def upload(
    programme: TheProgramme,
    actor: TheActor,
    form: WholeForm,
    patient: Text = "",
    name: Text = "",
    only_eye: Text = "",
    note: Text = "",
) -> Response:
    details = {"patient": patient, "name": name, "only_eye": only_eye, "note": note}
    return _to_result(receive(programme, actor, _uploads(programme, form), **details))


@router.post("/cases/{case_id}/retake")
def retake(programme: TheProgramme, actor: TheActor, case_id: str, form: WholeForm) -> Response:
    return _to_result(receive_retake(programme, actor, _uploads(programme, form), case_id))


@router.post("/cases/{case_id}/refer")
def refer(
    programme: TheProgramme, actor: TheActor, case_id: str, urgent: Ticked = False, note: Text = ""
) -> Response:
    clinic.send_to_specialist(programme, actor, case_id, urgent=urgent, note=note)
    return redirect(f"/cases/{case_id}")


@router.post("/cases/{case_id}/eye")
def eye(
    programme: TheProgramme, actor: TheActor, case_id: str, photograph: Text = "", eye: Text = ""
) -> Response:
    clinic.set_eye(programme, actor, case_id, photograph, eye)
    return redirect(f"/cases/{case_id}")


@router.post("/cases/{case_id}/only-eye")
def only_eye(
    programme: TheProgramme, actor: TheActor, case_id: str, only_eye: Text = ""
) -> Response:
    clinic.set_only_eye(programme, actor, case_id, only_eye)
    return redirect(f"/cases/{case_id}")


@shared.get("/cases")
def cases(
    request: Request, programme: TheProgramme, actor: TheActor, number: PageNumber = 0
) -> Response:
    found = lookup.recent_cases(programme, actor, number)
    return page(request, "cases.html", cases=found, number=number, search=None)


@shared.post("/cases")  # not GET, which would put the patient in the URL
def search(request: Request, programme: TheProgramme, actor: TheActor, text: Text = "") -> Response:
    found = lookup.search_cases(programme, actor, text)
    return page(request, "cases.html", cases=found, number=0, search=text)


@shared.get("/cases/{case_id}")
def case_page(
    request: Request, programme: TheProgramme, actor: TheActor, case_id: str, repeats: int = 0
) -> Response:
    case = lookup.open_case(programme, actor, case_id)
    visits = lookup.other_visits(programme, case)
    return page(request, "case.html", case=case, visits=visits, repeats=repeats)


@shared.get("/cases/{case_id}/report.pdf")
def report(programme: TheProgramme, actor: TheActor, case_id: str) -> Response:
    return pdf_response(programme, lookup.open_case(programme, actor, case_id, "downloaded report"))


@shared.get("/photographs/{photograph_id}/{view}")
def picture(programme: TheProgramme, actor: TheActor, photograph_id: str, view: View) -> Response:
    photograph = lookup.find_photograph(programme, actor, photograph_id)
    content, media_type = view_of(programme, photograph, view)
    return Response(content, media_type=media_type)


def _uploads(programme: Programme, form: FormData) -> list[Upload]:
    eyes = (Eye.RIGHT, Eye.LEFT)  # numbered as the pages show them
    return uploads_of(((file, eye) for eye in eyes for file in form.getlist(eye)), programme.config)


def _to_result(receipt: Receipt) -> Response:
    query = f"?repeats={receipt.repeats}" if receipt.repeats else ""
    return redirect(f"/cases/{receipt.case.id}{query}")
