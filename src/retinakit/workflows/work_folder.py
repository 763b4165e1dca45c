"""The `work` folder inside --out, from which an interrupted run goes on."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from retinakit.errors import RetinakitError
from retinakit.runs.output import claim_output
from retinakit.training import files
from retinakit.workflows.evaluate import EVALUATION_FILES

OUTPUTS = ("model", "predictions.csv", "validation.csv", "history.csv", *EVALUATION_FILES)
_STAMP, _FINISHED = "run.txt", "finished"


def open_work(out: Path, run: object, *, overwrite: bool, outputs: Sequence[str] = OUTPUTS) -> Path:
    """`run` is all that decides the result. Earlier results stay until new ones replace them."""
    work, stamp = out / "work", files.stamp(run)
    earlier = (work / _STAMP).read_text() if (work / _STAMP).is_file() else None
    interrupted = earlier == stamp and not (work / _FINISHED).exists()
    if not (interrupted or overwrite):
        claim_output(out, outputs, overwrite=False)
    claim_output(out, [], overwrite=False)
    if earlier is None:
        if work.exists() and (not work.is_dir() or any(work.iterdir())):
            raise RetinakitError(f"{work} is in the way. Move it, or choose another --out.")
    elif earlier != stamp:
        if any(work.glob("*.pt")) and not overwrite:
            raise RetinakitError(
                f"{work} holds a run with another recipe or other data. Repeat its command to "
                "finish it, choose another --out, or add --overwrite."
            )
        shutil.rmtree(work)
    work.mkdir(exist_ok=True)
    (work / _STAMP).write_text(stamp)
    (work / _FINISHED).unlink(missing_ok=True)
    return work


def mark_finished(work: Path) -> None:
    """For a work folder that is kept: its results are then replaced only with --overwrite."""
    (work / _FINISHED).touch()
