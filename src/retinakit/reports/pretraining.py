"""The sections of a pretraining report: the loss, the features and reconstructions."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from retinakit.imaging.pixels import RGB
from retinakit.reports import plots
from retinakit.reports.document import Figure, Section, Thumbnail
from retinakit.reports.pages import data_uri
from retinakit.reports.result_tables import Cell, Table

_MOST_POINTS = 300
MONITORED = {
    "neighbour_accuracy": "Nearest-neighbour accuracy",
    "effective_rank": "Effective rank",
    "spread": "Spread",
}
_UNITS = (("year", 365 * 86400), ("day", 86400), ("hour", 3600))


def duration(seconds: float) -> str:
    """A time in words, such as "about 3 hours"."""
    unit, length = next((x for x in _UNITS if seconds >= 2 * x[1]), ("minute", 60))
    count = max(1, round(seconds / length))
    return f"about {count:,} {unit}{'s' * (count > 1)}"


def loss_section(losses: Sequence[float], steps_per_epoch: int, collapsed: float | None) -> Section:
    """The loss curve, beside the loss of a `collapsed` network if there is one."""
    parts = np.array_split(np.arange(len(losses)), min(len(losses), _MOST_POINTS))
    values = np.asarray(losses)
    epochs = np.array([(part[-1] + 1) / steps_per_epoch for part in parts])
    curves = {"Training loss": (epochs, np.array([values[part].mean() for part in parts]))}
    tenth = math.ceil(len(losses) / 10)
    text = (
        f"The mean loss was {values[:tenth].mean():.4g} over the first tenth of the steps, and "
        f"{values[-tenth:].mean():.4g} over the last."
    )
    if collapsed is not None:
        curves["Collapsed"] = (epochs[[0, -1]], np.full(2, collapsed))
        text += f" A network that tells no images apart settles at {collapsed:.4g}."
    plot = plots.lines(curves, ("Epoch", "Loss"), dotted=len(losses) < 10, limits=None)
    return Section("Loss", text, figures=[Figure("loss", "The training loss.", plot)])


def features_section(
    by_epoch: Mapping[float, Mapping[str, float]], images: int, classes: Counter[str]
) -> Section:
    """The monitor's figures by epoch, as a table and as curves."""
    names = {key: name for key, name in MONITORED.items() if key in by_epoch[0]}
    rows: list[list[Cell]] = [[x, *(each[key] for key in names)] for x, each in by_epoch.items()]
    table = Table("monitor", "Features as training went on", ["Epoch", *names.values()], rows)
    figures = []
    for key, name in names.items():
        curve = (np.array(list(by_epoch)), np.array([each[key] for each in by_epoch.values()]))
        plot = plots.lines({name: curve}, ("Epoch", name), dotted=True, limits=None)
        figures.append(Figure(key, f"{name}.", plot))
    text = (
        f"Measured on {images:,} of the training images. The effective rank counts the directions "
        "in which their features differ, and the spread is by how much, from 0 to 1. In a "
        "collapse, the rank falls to 1 or the spread to 0. "
    )
    if classes:
        text += (
            f"Each image is also given one of {len(classes)} labels by its nearest neighbours, "
            "leaving out its own patient's where that is known. Always naming the commonest label "
            f"would score {max(classes.values()) / images:.3f}. This is a monitor, not a test."
        )
    else:
        text += "With class labels (--label), nearest-neighbour accuracy is monitored too."
    return Section("Features", text, [table], figures)


def reconstruction_section(pictures: Iterable[Sequence[RGB]], *, normalised: bool) -> Section:
    """Each of `pictures` is an original, what a masked autoencoder saw of it, and its guess."""
    photographs = [
        Thumbnail(data_uri(picture), [f"Image {number}, {caption}"])
        for number, three in enumerate(pictures, 1)
        for picture, caption in zip(three, ("original", "as shown", "reconstructed"), strict=True)
    ]
    text = "Training images, with the hidden patches filled in by the decoder."
    if normalised:
        text += (
            " It predicts each patch up to its brightness and contrast, so these two are taken "
            "from the original."
        )
    return Section("Reconstructions", text, photographs=photographs)
