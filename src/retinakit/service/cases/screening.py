"""Screen stored photographs. It is safe to do twice: the first result to be committed stands."""

import logging
import threading
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.parallel import core_count
from retinakit.screening.result import Result
from retinakit.service.cases.assessment import ATTEMPTS, reassess
from retinakit.service.learning.models import active_screener
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Photograph, now

# A photograph with no result after this long was in the hands of a process that died.
SCREENING_TIME = timedelta(minutes=1)

_LOG = logging.getLogger(__name__)
_CORES = threading.Semaphore(core_count())  # more at once would cost memory and gain nothing


def screen_photographs(programme: Programme, case: Case) -> Case | None:
    """Returns the case as it then stands, or None if nothing changed.

    Never raises: the photographs are safely stored, and `screen_abandoned` comes back to them.
    """
    try:
        pending = [photograph for photograph in case.photographs if photograph.result is None]
        return _save(programme, case.id, {p.id: _screen(programme, p) for p in pending})
    except Exception as error:
        _LOG.error("Case %s is not screened yet: %s", case.id, type(error).__name__)
        return None


def screen_abandoned(programme: Programme, *, at_once: bool = False) -> None:
    """Take over from a process that died; `at_once` when that was this one, before a restart."""
    due = Photograph.screen_at < (now() + SCREENING_TIME if at_once else now())
    with programme.database.read() as session:
        abandoned = session.scalars(select(Photograph.id).where(due)).all()
    for photograph_id in abandoned:
        active_screener(programme)  # a model that will not load is not the photograph's fault
        with programme.database.write() as session:
            photograph = session.scalar(select(Photograph).where(due).filter_by(id=photograph_id))
            if photograph is None:
                continue
            # Counted first, so that a file which kills the decoder cannot do so for ever.
            photograph.screen_attempts += 1
            photograph.screen_at = now() + SCREENING_TIME
        try:
            _save(programme, photograph.case_id, {photograph.id: _screen(programme, photograph)})
        except Exception as error:
            _LOG.error("Photograph %s is not screened yet: %s", photograph.id, type(error).__name__)


def _screen(programme: Programme, photograph: Photograph) -> dict[str, Any]:
    screener = active_screener(programme)
    identity = Identity(eye=Eye(photograph.eye) if photograph.eye else None)
    if photograph.screen_attempts > ATTEMPTS:
        result = Result("", identity, Grade(Status.ERROR), error="screening failed repeatedly")
    else:
        with _CORES:
            content = programme.vault.path(photograph.id).read_bytes()
            result = screener.screen(content, name=photograph.name, identity=identity)
    return {
        "row": result.row() | {"image": "", "patient": ""},  # these two live in the tables
        "notes": [note.name for note in result.grade.notes],
        "heat": None if result.heat is None else _rounded(result.heat, 2),
        "disc": None if result.disc is None else _rounded(result.disc.in_picture.ravel(), 3),
        "model": screener.card.fingerprint,
        "model_name": screener.card.name,
    }


def _rounded(values: NDArray[np.float32], decimals: int) -> Any:
    return values.astype(float).round(decimals).tolist()


def _save(programme: Programme, case_id: str, results: dict[str, dict[str, Any]]) -> Case | None:
    if not results:
        return None
    with programme.database.write() as session:
        if not (case := session.get(Case, case_id)):  # erased meanwhile
            return None
        fresh = [p for p in case.photographs if p.id in results and p.result is None]
        for photograph in fresh:
            photograph.result, photograph.screen_at = results[photograph.id], None
            if Note.EYE_CONFLICT.name in photograph.result["notes"]:
                photograph.eye = None
            elif photograph.eye is None:  # the picture may tell
                photograph.eye = photograph.result["row"]["eye"]
        if fresh:
            reassess(case, programme.config)
    return case
