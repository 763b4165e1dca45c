"""The HTTP API, for a clinic's own software."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Self

from fastapi import Depends, File, Form, Query, Request, Response, UploadFile
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from retinakit.clinical.triage import Hold
from retinakit.errors import RetinakitError
from retinakit.screening.result import RESULT_COLUMNS
from retinakit.service.cases.grades import PENDING, model_result
from retinakit.service.cases.lookup import cases_changed_after, open_case
from retinakit.service.intake.receiving import Cover, receive, receive_retake
from retinakit.service.intake.uploads import Upload
from retinakit.service.programme import Programme
from retinakit.service.reporting.fhir import diagnostic_report
from retinakit.service.reporting.pdf import report_pdf
from retinakit.service.reporting.summary import report_status, summarise
from retinakit.service.storage.schema import Case, Photograph
from retinakit.service.web.forms import Text, uploads_of
from retinakit.service.web.guard import Access, TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import pdf_response

Images = Annotated[
    list[UploadFile], File(description="JPEG, PNG, TIFF, BMP, WebP, HEIC, AVIF, PPM or DICOM.")
]
Eyes = Annotated[
    list[str] | None,
    Form(description="`left` or `right` for each image. Default: from its DICOM tags or name."),
]


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str


class CaseBrief(BaseModel):
    """A case, as lists give it."""

    id: str
    patient: str
    outcome: str = Field(
        description="`refer`, `retake`, `incomplete`, `cleared`, `pending` or `withdrawn`."
    )
    urgency: str | None
    due: date | None = Field(description="The last day for the referral, retake or next screening.")
    state: str
    only_eye: str | None
    reason: str = Field(description="Why graded photographs do not count, if any do not.")
    referral: str = Field(description="`seen`, `missed`, `declined`, or empty.")
    findings: str = Field(description="Condition ids joined by `;`.")
    eyes_wanted: list[str] = Field(description="Eyes that still lack a graded photograph.")
    queue_reason: str | None = Field(description="Why it waits for a specialist, if it does.")
    created_at: datetime
    updated_at: datetime
    signed_at: datetime | None

    @classmethod
    def of(cls, case: Case, **more: object) -> Self:
        """Build it from a stored case, and any further fields."""
        times = {name: getattr(case, name) for name in ("created_at", "updated_at", "signed_at")}
        return cls.model_validate(
            {
                "id": case.id,
                "patient": case.patient.identifier,
                "outcome": case.outcome,
                "urgency": case.urgency,
                "due": case.due,
                "state": case.state,
                "only_eye": case.only_eye,
                "reason": "; ".join(Hold[name] for name in case.holds or ()),
                "referral": case.referral,
                "findings": ";".join(case.findings),
                "eyes_wanted": case.eyes_wanted,
                "queue_reason": case.queue_reason,
                **{name: time and time.replace(tzinfo=UTC) for name, time in times.items()},
                **more,
            }
        )


class CaseBody(CaseBrief):
    """A case with its advice and photographs."""

    report_status: str = Field(
        description="`registered`, `preliminary`, `final`, `amended` or `entered-in-error`."
    )
    action: str
    deadline: str
    signed_by: str | None
    specialist_note: str
    images: list[dict[str, str | int | float | bool | None]] = Field(
        description="The model's row of results.csv for each, with `id`, `model` and, once signed, "
        "`signed_findings`. `status` is `pending` until it has been screened."
    )


router = guarded_router(
    Access.TOKEN,
    prefix="/api/v1",
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the docs; the guard does the check
    responses={code: {"model": Problem} for code in (401, 404, 409, 413, 422, 503, 507)},
)


@router.post("/cases", status_code=201)
def create_case(
    programme: TheProgramme,
    actor: TheActor,
    patient: Annotated[str, Form(description="The clinic's own id for the patient.")],
    images: Images,
    eyes: Eyes = None,
    name: Text = "",
    visit: Annotated[str, Form(description="Tells apart visits that are sent on one day.")] = "",
    only_eye: Annotated[str, Form(description="For a patient who has one eye.")] = "",
    symptoms: Annotated[str, Form(description="`none`, `gradual` or `sudden`.")] = "",
    note: Annotated[str, Form(description="For a specialist, to whom it sends the case.")] = "",
) -> CaseBody:
    """Store and screen photographs. They join this visit's case, and repeating is harmless."""
    uploads = _uploads(programme, images, eyes)
    cover = Cover(patient, name, visit, only_eye, symptoms, note)
    return _body(programme, receive(programme, actor, uploads, cover).case)


@router.post("/cases/{case_id}/images", status_code=201)
def add_images(
    programme: TheProgramme, actor: TheActor, case_id: str, images: Images, eyes: Eyes = None
) -> CaseBody:
    """Add a retake to a case, also on a later day."""
    receipt = receive_retake(programme, actor, _uploads(programme, images, eyes), case_id)
    return _body(programme, receipt.case)


@router.get("/cases")
def list_cases(
    programme: TheProgramme,
    actor: TheActor,
    changed_after: Annotated[
        datetime | None, Query(description="The last `updated_at` seen.")
    ] = None,
) -> list[CaseBrief]:
    """Up to 50 of this site's cases, in the order that they last changed."""
    return [CaseBrief.of(case) for case in cases_changed_after(programme, actor, changed_after)]


@router.get("/cases/{case_id}")
def get_case(programme: TheProgramme, actor: TheActor, case_id: str) -> CaseBody:
    """One case."""
    return _body(programme, open_case(programme, actor, case_id))


@router.get("/cases/{case_id}/report.pdf", response_class=Response)
def get_report(programme: TheProgramme, actor: TheActor, case_id: str) -> Response:
    """The clinic's report."""
    case = open_case(programme, actor, case_id, "downloaded report")
    return pdf_response(report_pdf(programme, case), f"report-{case.id}")


@router.get("/cases/{case_id}/fhir")
def get_fhir(request: Request, programme: TheProgramme, actor: TheActor, case_id: str) -> Response:
    """A FHIR R4 DiagnosticReport: preliminary from the model, final once signed."""
    case = open_case(programme, actor, case_id)
    pdf_url = str(request.url_for("get_report", case_id=case.id))
    report = diagnostic_report(case, programme.words, pdf_url)
    return JSONResponse(report, media_type="application/fhir+json")


def _uploads(
    programme: Programme, images: list[UploadFile], eyes: list[str] | None
) -> list[Upload]:
    if eyes and len(eyes) != len(images):
        raise RetinakitError(f"There are {len(images)} images but {len(eyes)} eyes.")
    return uploads_of(zip(images, eyes or [""] * len(images), strict=True), programme.config)


def _body(programme: Programme, case: Case) -> CaseBody:
    summary = summarise(case, programme.words)
    return CaseBody.of(
        case,
        report_status=report_status(case),
        action=summary.action,
        deadline=summary.deadline,
        signed_by=case.readings[-1].reader.full_name if case.signed_at else None,
        specialist_note=summary.specialist_note,
        images=[_image(case, photograph) for photograph in case.photographs],
    )


def _image(case: Case, photograph: Photograph) -> dict[str, Any]:
    result, current = photograph.result, model_result(photograph)
    signed = case.readings[-1].marks[photograph.id] if case.signed_at else None
    return {
        **dict.fromkeys(RESULT_COLUMNS),
        **(result["row"] if result else {"status": PENDING}),
        **({"reason": current.reason} if current and result and result["notes"] else {}),
        "image": photograph.name,
        "patient": case.patient.identifier,
        "eye": photograph.eye,
        "id": photograph.id,
        "model": result["model"] if result else None,
        "signed_findings": signed and ";".join(signed),
    }
