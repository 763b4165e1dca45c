"""The forms with which an operator or a specialist mends a case."""

from typing import Annotated

from fastapi import Depends, Form, Response

from retinakit.service.access.actors import Role
from retinakit.service.cases import corrections, refiling
from retinakit.service.cases.corrections import Correction
from retinakit.service.web.forms import Text
from retinakit.service.web.guard import TheActor, TheProgramme, guarded_router
from retinakit.service.web.responses import redirect

router = guarded_router(Role.OPERATOR, Role.SPECIALIST, prefix="/cases/{case_id}")


async def _correction(
    programme: TheProgramme,
    actor: TheActor,
    case_id: str,
    reason: Text = "",
    version: Annotated[int | None, Form()] = None,
) -> Correction:
    return Correction(programme, actor, case_id, reason, version)


TheCorrection = Annotated[Correction, Depends(_correction)]


@router.post("/patient")
def patient(
    correction: TheCorrection, patient: Text = "", name: Text = "", answer: Text = ""
) -> Response:
    """Correct the id or the name."""
    return redirect(f"/cases/{refiling.correct_patient(correction, patient, name, answer)}")


@router.post("/confirm")
def confirm(correction: TheCorrection) -> Response:
    """Confirm whose photographs these are."""
    refiling.confirm_patient(correction)
    return _back(correction)


@router.post("/move")
def move(
    correction: TheCorrection, photograph: Text = "", patient: Text = "", answer: Text = ""
) -> Response:
    """Move a photograph to another patient or visit."""
    refiling.move_photograph(correction, photograph, patient, answer)
    return _back(correction)


@router.post("/eye")
def eye(correction: TheCorrection, photograph: Text = "", eye: Text = "") -> Response:
    """Set or confirm a photograph's eye."""
    corrections.set_eye(correction, photograph, eye)
    return _back(correction)


@router.post("/swap")
def swap(correction: TheCorrection) -> Response:
    """Swap the eyes."""
    corrections.swap_eyes(correction)
    return _back(correction)


@router.post("/only-eye")
def only_eye(correction: TheCorrection, only_eye: Text = "") -> Response:
    """Record which eyes the patient has."""
    corrections.set_only_eye(correction, only_eye)
    return _back(correction)


@router.post("/remove")
def remove(correction: TheCorrection, photograph: Text = "") -> Response:
    """Remove a photograph."""
    corrections.remove_photograph(correction, photograph)
    return _back(correction)


@router.post("/restore")
def restore(correction: TheCorrection, photograph: Text = "") -> Response:
    """Put a removed photograph back."""
    corrections.restore_photograph(correction, photograph)
    return _back(correction)


@router.post("/withdraw")
def withdraw(correction: TheCorrection) -> Response:
    """Withdraw the case."""
    corrections.withdraw(correction)
    return _back(correction)


@router.post("/reinstate")
def reinstate(correction: TheCorrection) -> Response:
    """Undo a withdrawal."""
    corrections.reinstate(correction)
    return _back(correction)


def _back(correction: Correction) -> Response:
    return redirect(f"/cases/{correction.case_id}")
