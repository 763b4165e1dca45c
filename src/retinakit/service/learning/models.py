"""The programme's models. Each is copied into the data folder, where every replica finds it."""

import shutil
import tempfile
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from retinakit.errors import RetinakitError
from retinakit.models.card import BUNDLED, Card
from retinakit.service.access.actors import Actor
from retinakit.service.access.audit import record
from retinakit.service.errors import ConflictError, NotFoundError
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Model
from retinakit.service.storage.vault import disk_faults_named
from retinakit.service.text import tidied

if TYPE_CHECKING:
    from retinakit.screening.screener import Screener

_LOADING = threading.Lock()


def all_models(programme: Programme) -> Sequence[Model]:
    """The active one first."""
    with programme.database.read() as session:
        return session.scalars(select(Model).order_by(Model.active.desc(), Model.name)).all()


def find_model(session: Session, model_id: str) -> Model:
    if not (model := session.get(Model, tidied(model_id))):
        raise NotFoundError(f"There is no model {model_id!r}.")
    return model


def model_folder(programme: Programme, model_id: str) -> Path:
    return BUNDLED if model_id == "bundled" else programme.data / "models" / model_id


def active_screener(programme: Programme) -> "Screener":
    """Asked for each photograph, so that a switch reaches every replica at once."""
    with programme.database.read() as session:
        model_id = _active_id(session)
    return screener_of(programme, model_id)  # loading is slow, and must not hold a connection


def screener_of(programme: Programme, model_id: str) -> "Screener":
    with _LOADING:
        return _load(model_folder(programme, model_id))


def add_model(programme: Programme, actor: Actor, folder: Path) -> str:
    """Make a model folder a candidate; returns its id. It screens nobody until switched to."""
    card = _load.__wrapped__(folder).card  # refuses a damaged model, or one for another task
    target = model_folder(programme, card.fingerprint)
    with disk_faults_named():
        target.parent.mkdir(exist_ok=True)
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=target.parent) as staging:
                copy = Path(staging, "model")
                shutil.copytree(folder, copy, copy_function=shutil.copyfile)
                copy.chmod(0o755)  # a folder that came read-only could not be moved
                copy.rename(target)
    with programme.database.write() as session:
        if not session.get(Model, card.fingerprint):
            session.add(Model(id=card.fingerprint, name=tidied(card.name)))
            record(session, actor, "added model", card.fingerprint)
    return card.fingerprint


def add_model_files(programme: Programme, actor: Actor, files: Mapping[str, IO[bytes]]) -> str:
    """The same, from the files of a model folder by name."""
    if "card.json" not in files:
        raise RetinakitError("Choose every file in the model folder, including card.json.")
    with disk_faults_named(), tempfile.TemporaryDirectory() as folder:
        for name, stream in files.items():
            if name != Path(tidied(name)).name or name.startswith("."):
                raise RetinakitError(f"{name!r} is not the name of a model's file.")
            with Path(folder, name).open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        return add_model(programme, actor, Path(folder))


def switch_model(programme: Programme, actor: Actor, model_id: str) -> None:
    """Only after it has been compared with the model in use. Earlier results are left alone."""
    with programme.database.write() as session:
        model = find_model(session, model_id)
        in_use = Card.read(model_folder(programme, _active_id(session))).fingerprint
        if not model.comparison or model.comparison["current"]["fingerprint"] != in_use:
            raise ConflictError("Compare this model with the one in use before switching to it.")
        session.execute(update(Model).values(active=Model.id == model.id, comparison=None))
        record(session, actor, "switched model", model.id)


def _active_id(session: Session) -> str:
    return session.execute(select(Model.id).where(Model.active)).scalar_one()


@lru_cache(maxsize=2)  # the one in use, and a candidate
def _load(folder: Path) -> "Screener":
    from retinakit.screening.screener import Screener  # most admin commands need no runtime

    return Screener(folder, concurrent=True)
