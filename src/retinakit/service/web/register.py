"""The operator's pages for the register."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, File, Query, Request, Response, UploadFile

from retinakit.service.access.actors import Role
from retinakit.service.access.audit import corrections_of
from retinakit.service.register import lists, patients
from retinakit.service.register.importing import FIELDS, import_patients
from retinakit.service.register.lists import PatientList
from retinakit.service.register.patients import Details
from retinakit.service.reporting.letters import recall_letters
from retinakit.service.storage.schema import Case, Patient
from retinakit.service.web.forms import Day, Text, Ticked, WholeForm
from retinakit.service.web.guard import TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import Listing, page, pdf_response, redirect, to_search

router = guarded_router(Role.OPERATOR)


async def _details(
    identifier: Text = "",
    name: Text = "",
    birth_date: Day = None,
    sex: Text = "",
    contact: Text = "",
    doctor: Text = "",
) -> Details:
    return Details(identifier, name, birth_date, sex, contact, doctor)


TheDetails = Annotated[Details, Depends(_details)]


@router.get("/referrals")
def referrals(programme: TheProgramme, actor: TheActor, listing: Listing) -> Response:
    """List the referrals, and whether each was seen."""
    found = lists.referrals(programme, actor, listing.text, listing.page)
    return listing.respond("referrals.html", Case, found)


@router.get("/register/{which}")
def register(
    programme: TheProgramme, actor: TheActor, which: PatientList, listing: Listing
) -> Response:
    """Show one of the lists of patients."""
    found = lists.patients(programme, actor, which, listing.text, listing.page)
    return listing.respond("register.html", Patient, found, which=which)


@router.post("/referrals")
@router.post("/register/{which}")
def search(request: Request, text: Text = "") -> Response:
    """Search a list."""
    return to_search(request, text)


@router.get("/register/{which}/letters.pdf")
def list_letters(
    programme: TheProgramme, actor: TheActor, which: PatientList, listing: Listing
) -> Response:
    """Give a letter for each patient on a page of a list."""
    found = lists.patients(programme, actor, which, listing.text, listing.number)
    patients.record_letters(programme, actor, found)
    return pdf_response(recall_letters(programme.words, found, missed=which == "missed"), which)


@router.get("/import")
def import_page(
    request: Request,
    added: int | None = None,
    updated: int = 0,
    unused: Annotated[list[str] | None, Query()] = None,
) -> Response:
    """Show the forms that import patients or add one, and what the last import did."""
    return page(request, "import.html", fields=FIELDS, added=added, updated=updated, unused=unused)


@router.post("/import")
def import_table(
    programme: TheProgramme, actor: TheActor, form: WholeForm, table: Annotated[UploadFile, File()]
) -> Response:
    """Import a spreadsheet."""
    columns = {field: str(form.get(f"column-{field}", "")) for field in FIELDS}
    done = import_patients(programme, actor, table.filename or "", table.file, columns)
    counts = {"added": done.added, "updated": done.updated, "unused": done.unused_columns[:30]}
    return redirect(f"/import?{urlencode(counts, doseq=True)}")


@router.post("/patients")
def add(programme: TheProgramme, actor: TheActor, details: TheDetails) -> Response:
    """Add one patient."""
    return redirect(f"/patients/{patients.register_patient(programme, actor, details)}")


@router.get("/patients/{patient_id}")
def patient_page(
    request: Request, programme: TheProgramme, actor: TheActor, patient_id: str
) -> Response:
    """Show a patient's details, appointment and visits."""
    patient, cases = patients.open_patient(programme, actor, patient_id)
    corrections = corrections_of(programme, patient.id)
    return page(request, "patient.html", patient=patient, cases=cases, corrections=corrections)


@router.post("/patients/{patient_id}")
def correct(
    programme: TheProgramme,
    actor: TheActor,
    patient_id: str,
    details: TheDetails,
    reason: Text = "",
) -> Response:
    """Correct a patient's details."""
    patients.correct_details(programme, actor, patient_id, details, reason)
    return redirect(f"/patients/{patient_id}")


@router.post("/patients/{patient_id}/appointment")
def book(programme: TheProgramme, actor: TheActor, patient_id: str, day: Day = None) -> Response:
    """Book a visit, or cancel one."""
    patients.book(programme, actor, patient_id, day)
    return redirect(f"/patients/{patient_id}")


@router.post("/patients/{patient_id}/left")
def leave(
    programme: TheProgramme,
    actor: TheActor,
    patient_id: str,
    reason: Text = "",
    stop: Ticked = False,
) -> Response:
    """Stop or resume a patient's recalls."""
    patients.set_left(programme, actor, patient_id, reason, left=stop)
    return redirect(f"/patients/{patient_id}")


@router.get("/patients/{patient_id}/letter.pdf")
def letter(programme: TheProgramme, actor: TheActor, patient_id: str) -> Response:
    """Give a patient's invitation."""
    patient, _ = patients.open_patient(programme, actor, patient_id)
    return pdf_response(
        recall_letters(programme.words, [patient], missed=False), f"recall-{patient.id}"
    )
