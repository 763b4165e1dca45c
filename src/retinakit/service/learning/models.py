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
    """List the models, the one in use first."""
    with programme.database.read() as session:
        return session.scalars(select(Model).order_by(Model.active.desc(), Model.name)).all()


def find_model(session: Session, model_id: str) -> Model:
    """Look up a model by its id."""
    if not (model := session.get(Model, tidied(model_id))):
        raise NotFoundError(f"There is no model {model_id!r}.")
    return model


def model_folder(programme: Programme, model_id: str) -> Path:
    """Return where a model's files are."""
    return BUNDLED if model_id == "bundled" else programme.data / "models" / model_id


def active_screener(programme: Programme) -> "Screener":
    """Return the model in use. Ask for each photograph, so that a switch reaches every replica."""
    with programme.database.read() as session:
        model_id = _active_id(session)
    return screener_of(programme, model_id)  # loading is slow, and must not hold a connection


def screener_of(programme: Programme, model_id: str) -> "Screener":
    """Load a model, or return the one that is loaded already."""
    with _LOADING:
        return _load(model_folder(programme, model_id))


def damage_to(programme: Programme, model_id: str) -> str:
    """Load a model afresh from its files, and return why it cannot be used, if so."""
    try:
        _load.__wrapped__(model_folder(programme, model_id))
    except RetinakitError as error:
        return str(error)
    return ""


def add_model(programme: Programme, actor: Actor, folder: Path) -> str:
    """Make a model folder a candidate; returns its id. It screens nobody until switched to."""
    card = _load.__wrapped__(folder).card  # refuses a damaged model, or one for another task
    target = model_folder(programme, card.fingerprint)
    with disk_faults_named():
        target.parent.mkdir(exist_ok=True)
        if target.exists() and damage_to(programme, card.fingerprint):
            shutil.rmtree(target)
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
    """Add a model from the files of its folder, by name."""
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
    """Switch to a model that has been compared with the one in use, unless that one is damaged."""
    with programme.database.read() as session:
        model, active = find_model(session, model_id), _active_id(session)
    if damage := damage_to(programme, model.id):
        raise ConflictError(f"That model cannot be used: {damage}")
    if not damage_to(programme, active):
        in_use = Card.read(model_folder(programme, active)).fingerprint
        if not model.comparison or model.comparison["current"]["fingerprint"] != in_use:
            raise ConflictError("Compare this model with the one in use before switching to it.")
    with programme.database.write() as session:
        session.execute(update(Model).values(active=Model.id == model.id, comparison=None))
        record(session, actor, "switched model", model.id)


def _active_id(session: Session) -> str:
    return session.execute(select(Model.id).where(Model.active)).scalar_one()


@lru_cache(maxsize=2)  # the one in use, and a candidate
def _load(folder: Path) -> "Screener":
    from retinakit.screening.screener import Screener  # most admin commands need no runtime

    return Screener(folder, concurrent=True)
