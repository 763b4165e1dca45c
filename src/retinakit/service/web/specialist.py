"""The specialist's pages."""

from pathlib import Path
from typing import Annotated

from fastapi import Depends, Form, Request, Response
from pydantic import ValidationError

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import Actor, Role
from retinakit.service.access.audit import corrections_of
from retinakit.service.cases import queue, reading
from retinakit.service.cases.grades import CODES, model_result, rivals
from retinakit.service.cases.opinions import Opinion, Snapshot
from retinakit.service.errors import ConflictError, NotFoundError, StaleCaseError, UnavailableError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case
from retinakit.service.web.forms import Text, Ticked, WholeForm
from retinakit.service.web.guard import TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import Listing, page, redirect
from retinakit.settings import read_toml

router = guarded_router(Role.SPECIALIST)

_SYNONYMS = read_toml(Path(__file__).with_name("synonyms.toml"))


async def _opinion(form: WholeForm, decision: Text = "", note: Text = "") -> Opinion:
    eyes = {key.removeprefix("eye-"): str(form[key]) for key in form if key.startswith("eye-")}
    marks = {key: [str(code) for code in form.getlist(f"marks-{key}")] for key in eyes}
    return Opinion(marks=marks, eyes=eyes, decision=decision, note=note)


TheOpinion = Annotated[Opinion, Depends(_opinion)]


@router.get("/queue")
def queue_page(programme: TheProgramme, actor: TheActor, listing: Listing) -> Response:
    """List the cases that wait for a reading."""
    cases = queue.waiting_cases(programme, actor, listing.page)
    taken = {case.id for case in cases if queue.claimed_by_colleague(case, actor)}
    urgent = queue.urgent_count(programme, actor)
    return listing.respond("queue.html", Case, cases, taken=taken, urgent=urgent)


@router.post("/queue/next")
def next_case(programme: TheProgramme, actor: TheActor, after: Text = "") -> Response:
    """Open the next case."""
    case_id = queue.claim_next(programme, actor, after=after)
    return redirect(f"/read/{case_id}" if case_id else "/queue")


@router.get("/read/{case_id}")
def reading_page(
    request: Request, programme: TheProgramme, actor: TheActor, case_id: str
) -> Response:
    """Show a case to be read."""
    return _reading_page(request, programme, actor, case_id)


@router.post("/read/{case_id}/preview")
def preview(
    programme: TheProgramme, actor: TheActor, case_id: str, opinion: TheOpinion
) -> dict[str, object]:
    """Say what signing would conclude."""
    about = reading.preview(programme, actor, case_id, opinion)
    return {"detail": about.explained(), "outcome": about.outcome, "milder": about.milder}


@router.post("/read/{case_id}")
def read(
    request: Request,
    programme: TheProgramme,
    actor: TheActor,
    case_id: str,
    opinion: TheOpinion,
    version: Annotated[int, Form()],
    shown: Text = "",
    second: Ticked = False,
    answer: Text = "",
) -> Response:
    """Sign, or ask for a second reading, and go on to the next case."""
    try:
        reading.submit(programme, actor, case_id, version, opinion, sign=not second, answer=answer)
    except (NotFoundError, UnavailableError):
        raise
    except RetinakitError as error:
        if request.headers.get("accept") == "application/json":  # the page shows it in place
            raise
        return _reading_page(request, programme, actor, case_id, (opinion, shown, error))
    return next_case(programme, actor)


def _reading_page(
    request: Request,
    programme: Programme,
    actor: Actor,
    case_id: str,
    refused: tuple[Opinion, str, RetinakitError] | None = None,
) -> Response:
    """After a refusal it shows the case as it now is, with what this specialist had changed."""
    case, visits = queue.open_for_reading(programme, actor, case_id)
    if case.withdrawn_on:
        return redirect(f"/cases/{case.id}")
    snapshot = Snapshot.of(case, actor)
    opinion, error, theirs, own = snapshot.opinion, None, [], []
    if refused:
        entered, sent, error = refused
        try:
            shown = Snapshot.model_validate_json(sent)
        except ValidationError:
            shown = snapshot
        opinion = entered.applied_to(snapshot.opinion, shown.opinion)
        if isinstance(error, StaleCaseError):
            theirs = list(shown.changes_in(case, actor, programme.words))
            own = list(opinion.changes_from(snapshot.opinion, programme.words))
    return page(
        request,
        "read.html",
        status=409 if isinstance(error, ConflictError) else 422 if error else 200,
        case=case,
        opinion=opinion,
        shown=snapshot.model_dump_json(),
        error=error,
        changes={"What has changed": theirs, "Your own changes, which are kept below": own},
        visits=visits,
        corrections=corrections_of(programme, case.id),
        results={photograph.id: model_result(photograph) for photograph in case.photographs},
        taken=queue.claimed_by_colleague(case, actor),
        codes={code: (" ".join(sorted(rivals(code))), _SYNONYMS.get(code, "")) for code in CODES},
    )
