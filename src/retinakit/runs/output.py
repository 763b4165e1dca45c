"""The `--out` folder."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from retinakit.errors import RetinakitError


def claim_output(out: Path, names: Iterable[str], *, overwrite: bool) -> None:
    """Make `out` ready for a run that writes the files and folders `names`.

    An earlier run's are removed only with `overwrite`; nothing else in `out` is touched. Call this
    once the inputs have been checked, so that a mistake costs nothing.
    """
    if not overwrite:
        refuse_taken(out, names)
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name in names if overwrite else ():
            remove(out / name)
    except OSError as error:
        raise RetinakitError(f"Cannot write to {error.filename}: {error.strerror}.") from None


def refuse_taken(out: Path, names: Iterable[str]) -> None:
    if taken := [out / name for name in names if (out / name).exists()]:
        raise RetinakitError(f"{taken[0]} exists. Choose another --out, or add --overwrite.")


def remove(path: Path) -> None:
    """A file or a folder, if it is there; of a link, only the link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
