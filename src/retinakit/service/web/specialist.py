"""The specialist's pages."""

from dataclasses import replace
from typing import Annotated

from fastapi import Form, Request, Response

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, Role
from retinakit.service.cases import queue
from retinakit.service.cases.lookup import other_visits
from retinakit.service.cases.reading import CODES, STANDS_ALONE, Opinion, submit
from retinakit.service.errors import ConflictError, NotFoundError, UnavailableError
from retinakit.service.programme import Programme
from retinakit.service.web.forms import Text, Ticked, WholeForm
from retinakit.service.web.guard import TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import PageNumber, page, redirect

router = guarded_router(Role.SPECIALIST)


@router.get("/queue")
def queue_page(
    request: Request, programme: TheProgramme, actor: TheActor, number: PageNumber = 0
) -> Response:
    cases = queue.waiting_cases(programme, actor, number)
    taken = {case.id for case in cases if queue.claimed_by_colleague(case, actor)}
    return page(request, "queue.html", cases=cases, taken=taken, number=number)


@router.post("/queue/next")
def next_case(programme: TheProgramme, actor: TheActor, after: Text = "") -> Response:
    case_id = queue.claim_next(programme, actor, after=after)
    return redirect(f"/read/{case_id}" if case_id else "/queue")


@router.get("/read/{case_id}")
def reading_page(
    request: Request, programme: TheProgramme, actor: TheActor, case_id: str
) -> Response:
    return _reading_page(request, programme, actor, case_id)


@router.post("/read/{case_id}")
def read(
    request: Request,
    programme: TheProgramme,
    actor: TheActor,
    case_id: str,
    form: WholeForm,
    version: Annotated[int, Form()],
    second: Ticked = False,
    decision: Text = "",
    note: Text = "",
) -> Response:
    eyes = {key.removeprefix("eye-"): str(form[key]) for key in form if key.startswith("eye-")}
    marks = {key: [str(code) for code in form.getlist(f"marks-{key}")] for key in eyes}
    opinion = Opinion(marks, eyes, decision, note)
    try:
        submit(programme, actor, case_id, version, opinion, sign=not second)
    except (NotFoundError, UnavailableError):
        raise
    except RetinakitError as error:
        return _reading_page(request, programme, actor, case_id, opinion, error)
    return next_case(programme, actor)


def _reading_page(
    request: Request,
    programme: Programme,
    actor: Actor,
    case_id: str,
    entered: Opinion | None = None,
    error: RetinakitError | None = None,
) -> Response:
    """After a refusal it shows the case as it now is, with what the specialist had entered."""
    case = queue.open_for_reading(programme, actor, case_id)
    opinion = Opinion.proposed(case)
    if entered:
        opinion = replace(entered, marks={**opinion.marks, **entered.marks})
    return page(
        request,
        "read.html",
        status=409 if isinstance(error, ConflictError) else 422 if error else 200,
        case=case,
        opinion=opinion,
        error=error,
        visits=other_visits(programme, case),
        taken=queue.claimed_by_colleague(case, actor),
        codes=CODES,
        stands_alone=STANDS_ALONE,
    )
