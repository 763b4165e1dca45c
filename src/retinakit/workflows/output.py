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
    taken = [out / name for name in names if (out / name).exists()]
    if taken and not overwrite:
        raise RetinakitError(f"{taken[0]} exists. Choose another --out, or add --overwrite.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        for path in taken:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    except OSError as error:
        raise RetinakitError(f"Cannot write to {error.filename}: {error.strerror}.") from None
