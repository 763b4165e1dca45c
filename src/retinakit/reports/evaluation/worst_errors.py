"""The rows that a model got most wrong, as pictures."""

from itertools import compress
from pathlib import Path

import numpy as np
from PIL import Image

from retinakit.datasets.targets import Task
from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import decode
from retinakit.predictions.arrays import Flags, Predictions
from retinakit.reports.document import Section, Thumbnail
from retinakit.reports.evaluation.metric_tables import class_names
from retinakit.reports.pages import data_uri
from retinakit.stats.measures import rows_right

_SHOWN = 12
_SIDE = 320


def worst_errors(table: Predictions, referral: Predictions | None, folder: Path | None) -> Section:
    """The worst errors as pictures, missed referrals first. `referral` may have fewer images."""
    gaps = np.nan_to_num(abs(table.scores.mean(axis=0) - table.truth))
    if table.task is Task.MULTICLASS:
        gaps *= table.truth
    severity = gaps.max(axis=1)
    called = table.called[0]
    wrong = table.graded & (severity > 0 if not table.classes else ~rows_right(table.truth, called))
    missed = np.zeros(len(table), bool)
    if referral is not None:
        passed = (referral.truth[:, 0] == 1) & ~referral.called[0, :, 0]
        missed = table.rows.index.isin(referral.rows.index[passed])
    order = np.lexsort((-severity, ~missed))
    chosen = order[(wrong | missed)[order]][:_SHOWN]
    names = class_names(table)

    def said(flags: Flags) -> str:
        return "; ".join(compress(names, flags)) or (
            "none" if len(names) > 1 else f"not {names[0]}"
        )

    photographs = []
    for row, file in zip(chosen, table.take(chosen).files(folder), strict=True):
        if table.classes:
            true, predicted = said(table.truth[row] == 1), said(called[row])
        else:
            true, predicted = f"{table.truth[row, 0]:.4g}", f"{table.scores[:, row].mean():.4g}"
        lines = [table.rows["image"].iloc[row], f"True: {true}", f"Predicted: {predicted}"]
        photographs.append(
            Thumbnail(_thumbnail(file), lines + ["Missed referral"] * int(missed[row]))
        )
    text = "Missed referrals first, then by how far the prediction was from the truth."
    if any(photograph.source is None for photograph in photographs):
        text += " Some pictures could not be read: name their folder with --images."
    return Section("Worst errors", text if photographs else "None.", photographs=photographs)


def _thumbnail(file: Path | None) -> str | None:
    if file is None:
        return None
    try:
        picture = Image.fromarray(decode(file, min_side=_SIDE).rgb)
    except UnreadableImageError:
        return None
    picture.thumbnail((_SIDE, _SIDE))
    return data_uri(np.asarray(picture))
