"""Screen stored photographs. It is safe to do twice: the first result to be committed stands."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select
from sqlalchemy.orm import Session

from retinakit.clinical.grading import Grade, Note, Status
from retinakit.clinical.identity import Eye, Identity
from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import decode
from retinakit.parallel import core_count
from retinakit.screening.result import Result
from retinakit.screening.vessels import HashIndex
from retinakit.service.cases.assessment import ATTEMPTS
from retinakit.service.cases.grades import model_result
from retinakit.service.cases.lifecycle import advance, mark_copies
from retinakit.service.cases.states import Step
from retinakit.service.intake.uploads import Upload
from retinakit.service.learning.models import active_screener
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Photograph, now

# A photograph with no result after this long was in the hands of a process that died.
SCREENING_TIME = timedelta(minutes=1)

_LOG = logging.getLogger(__name__)
# The allocator keeps what a thread has freed, so only these few threads ever hold pixels.
_WORKERS = ThreadPoolExecutor(core_count(), "screening")
_COMPARED_WITH = 2000  # the latest photographs, among which copies are looked for
_RECOMPRESSION = 4  # grey levels by which a lossy transfer syntax may move a pixel, on average


def screen_photographs(programme: Programme, case: Case) -> Case | None:
    """Screen a case's new photographs. Return the case as it then stands, or None if unchanged.

    Never raises: the photographs are safely stored, and `screen_abandoned` comes back to them.
    """
    try:
        pending = [photograph for photograph in case.all_photographs if photograph.result is None]
        return _save(programme, case.id, {p.id: _screen(programme, p) for p in pending})
    except Exception as error:
        _LOG.error("Case %s is not screened yet: %s", case.id, type(error).__name__)
        return None


def screen_abandoned(programme: Programme, *, at_once: bool = False) -> None:
    """Screen what a process that died left undone. `at_once` is for this one, after a restart."""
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


def same_pixels(programme: Programme, stored: Photograph, upload: Upload) -> bool:
    """Tell whether an upload shows the same picture as a stored photograph."""

    def compare() -> bool:
        upload.content.seek(0)
        files = programme.vault.path(stored.id), upload.content.read()
        try:
            first, second = (decode(file, min_side=128).rgb.astype(np.int16) for file in files)
        except UnreadableImageError:
            return False
        return first.shape == second.shape and bool(np.abs(first - second).mean() < _RECOMPRESSION)

    same_eye = stored.result is None or upload.tags.eye in (None, stored.result["row"]["eye"])
    return same_eye and _WORKERS.submit(compare).result()


def _screen(programme: Programme, photograph: Photograph) -> dict[str, Any]:
    screener = active_screener(programme)
    identity = Identity(eye=Eye(photograph.eye) if photograph.eye else None)
    if photograph.screen_attempts > ATTEMPTS:
        result = Result("", identity, Grade(Status.ERROR), error="screening failed repeatedly")
    else:
        path = programme.vault.path(photograph.id)
        path.stat()  # a folder that is out of reach for now is no fault of the photograph
        result = _WORKERS.submit(screener.screen, path, name="", identity=identity).result()
    # The ids and the name live in the tables, where they can be corrected.
    nameless = replace(result, identity=Identity(eye=result.identity.eye))
    return {
        **nameless.record(),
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
        fresh = [p for p in case.all_photographs if p.id in results and p.result is None]
        for photograph in fresh:
            photograph.result, photograph.screen_at = results[photograph.id], None
            if not photograph.eye_confirmed:  # the picture may tell, or the tags may contradict
                conflict = Note.EYE_CONFLICT.name in photograph.result["notes"]
                photograph.eye = (
                    None if conflict else photograph.eye or photograph.result["row"]["eye"]
                )
        if fresh:
            _find_copies(session, fresh)
            advance(session, case, Step.SCREEN, programme.rules)
            mark_copies(session, {photograph.picture for photograph in fresh}, programme.rules)
    return case


def _find_copies(session: Session, fresh: list[Photograph]) -> None:
    """Give each photograph the `picture` of a recent one of which it is a re-saved copy."""
    query = select(Photograph.id, Photograph.picture_hash).where(
        Photograph.screened_at.is_not(None)
    )
    recent = session.execute(
        query.order_by(Photograph.screened_at.desc()).limit(_COMPARED_WITH)
    ).all()
    index = HashIndex([bytes.fromhex(row.picture_hash) for row in recent])
    for photograph in fresh:
        if not ((result := model_result(photograph)) and (vessels := result.vessels)):
            continue
        photograph.picture_hash, photograph.screened_at = vessels.hash.hex(), now()
        for position in index.near(vessels.hash):
            other = session.get_one(Photograph, recent[position].id)
            if (
                (seen := model_result(other))
                and seen.vessels
                and vessels.same_picture(seen.vessels)
            ):
                photograph.picture = other.picture
                break
