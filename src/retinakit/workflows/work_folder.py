"""The `work` folder inside --out, from which an interrupted run goes on."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from retinakit.errors import RetinakitError
from retinakit.training.files import stamp
from retinakit.workflows.evaluate import EVALUATION_FILES

OUTPUTS = ("model", "predictions.csv", "validation.csv", "history.csv", *EVALUATION_FILES)
_STAMP = "run.txt"


def open_work(out: Path, run: object, *, overwrite: bool, inputs: Iterable[Path] = ()) -> Path:
    """The work folder for `run`, which is all that decides the result.

    Another run's work is discarded, but its checkpoints only with `overwrite`.
    """
    work, wanted = out / "work", stamp(run)
    earlier = (work / _STAMP).read_text("latin-1") if (work / _STAMP).is_file() else ""
    if work.exists() and (not work.is_dir() or any(work.iterdir())):
        # It will be removed, so it must be a run's own and hold nothing that this one reads.
        inside = work.resolve()
        holds_input = any(path.resolve().is_relative_to(inside) for path in inputs)
        if holds_input or not re.fullmatch("[0-9a-f]{64}", earlier):
            raise RetinakitError(f"{work} is in the way. Move it, or choose another --out.")
        if earlier != wanted:
            if any(work.rglob("*.pt")) and not overwrite:
                raise RetinakitError(
                    f"{work} holds a run with another recipe or other data. Repeat its command to "
                    "finish it, choose another --out, or add --overwrite."
                )
            shutil.rmtree(work)
    work.mkdir(parents=True, exist_ok=True)
    if earlier != wanted:
        try:
            (work / _STAMP).write_text(wanted)
        except OSError:  # on a full disk, an empty stamp would block the repeat
            (work / _STAMP).unlink(missing_ok=True)
            raise
    return work
