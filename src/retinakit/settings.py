"""Settings files: strict models, and errors that name the file and the key."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from retinakit.errors import RetinakitError


class Settings(BaseModel):
    """The base of all settings: frozen, and with an error for a misspelt key."""

    model_config = ConfigDict(frozen=True, extra="forbid")


@contextmanager
def faults_named(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with reading or validating `path` into one clear error."""
    try:
        yield
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors()[:5])
        raise RetinakitError(f"{path}: {'; '.join(faults)}") from None
    except OSError as error:
        raise RetinakitError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise RetinakitError(f"{path} is not UTF-8. Save it again with that encoding.") from None
    except ValueError as error:
        raise RetinakitError(f"{path}: {error}") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, with a clear error if it is faulty."""
    with faults_named(path):
        return tomllib.loads(path.read_text("utf-8-sig"))
