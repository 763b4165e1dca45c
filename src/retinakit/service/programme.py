"""One screening programme: a data folder and its database."""

import os
from pathlib import Path
from typing import Self

from retinakit.errors import RetinakitError
from retinakit.service.cases.assessment import Rules
from retinakit.service.cases.lifecycle import assess_migrated
from retinakit.service.config import MEGABYTE, WORDING_FILE, Config
from retinakit.service.storage.database import SQLITE_FILE, Database
from retinakit.service.storage.migrations import migrate
from retinakit.service.storage.vault import Vault
from retinakit.service.wording import ServiceWording


class Programme:
    """An open data folder. Any number of processes may open the same one."""

    def __init__(self, data: str | os.PathLike[str], *, create: bool = True) -> None:
        self.data = Path(data).absolute()
        self.config = Config.read(self.data)
        if not (create or self.config.database_url or (self.data / SQLITE_FILE).exists()):
            raise RetinakitError(f"{data} holds no screening programme. Check --data.")
        self.words = ServiceWording.checked(self.data / WORDING_FILE)
        self.rules = Rules(self.config, self.words)
        self.database = Database(self.data, self.config.database_url)
        try:
            self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.vault = Vault(self.data, self.database, self.config.reserve_mb * MEGABYTE)
        except OSError as error:
            raise RetinakitError(f"Cannot write to {error.filename}: {error.strerror}.") from None
        with self.database.write() as session:
            migrate(session)
            assess_migrated(session, self.rules)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.engine.dispose()
