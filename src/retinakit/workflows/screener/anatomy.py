"""How well a screener finds its way round an eye: the side, the disc, the fovea and the lesions."""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np
from sklearn.metrics import average_precision_score

from retinakit.clinical.grading import Status
from retinakit.datasets.masks import cropped_marks
from retinakit.datasets.sources import Example
from retinakit.imaging.crop import load_field
from retinakit.imaging.field import brightest_channel
from retinakit.reports.result_tables import Cell, Table
from retinakit.screening.disc import filled
from retinakit.screening.result import Result
from retinakit.screening.screener import Screener
from retinakit.stats.estimate import Estimate, exact_share
from retinakit.stats.overlap import dice, mean_of
from retinakit.stats.resampling import Bootstrap
from retinakit.workflows.screener.tables import Scored, by_source

_SIDE = 512
_HALF_A_DISC = 0.07  # of the field's width


def recognition_table(scored: Scored) -> Table:
    """By source, the share of photographs that were graded, and whose side was told."""
    rows: list[list[Cell]] = []
    for name, own in by_source(scored).items():
        pairs = [(example.eye, result.identity.eye) for example, result in own if example.eye]
        right, unknown = sum(a is b for a, b in pairs), sum(b is None for _, b in pairs)
        side: list[Cell] = [None] * 3
        if pairs:
            side = [exact_share(right, len(pairs)), len(pairs) - right - unknown, unknown]
        count = [result.status for _, result in own].count
        graded = exact_share(count(Status.GRADED), len(own))
        rows.append([name, len(own), graded, count(Status.RETAKE), count(Status.NOT_FUNDUS), *side])
    columns = [
        "Source",
        "Photographs",
        "Graded",
        "Retake",
        "Refused",
        "Side right",
        "Wrong",
        "Unknown",
    ]
    return Table("recognition", "Grading a photograph, and telling which eye it is", columns, rows)


def disc_table(scored: Scored) -> Iterator[Table]:
    """Dice of the disc's outline, for the sources that outline it."""

    def overlap(example: Example, result: Result) -> list[float]:
        truth = cropped_marks(example, _SIDE).masks["disc"] > 127
        return [dice(filled(result.disc.in_picture, _SIDE) > 0, truth) if result.disc else 0]

    if rows := _means(scored, "disc", overlap):
        caption = "Outlining the optic disc; one that is not found scores 0"
        yield Table("disc", caption, ["Source", "Photographs", "Dice"], rows)


def fovea_table(screener: Screener, examples: Sequence[Example]) -> Iterator[Table]:
    """How often the fovea is found, over the photographs that mark it."""

    def found(example: Example) -> bool:
        truth = cropped_marks(example, _SIDE).fovea
        fovea = screener.network(load_field(example.path, screener.network.size).square).fovea
        return fovea is not None and truth is not None and np.hypot(*(fovea - truth)) < _HALF_A_DISC

    if hits := [found(example) for example in examples if example.fovea]:
        caption = (
            f"Finding the fovea to within half a disc ({_HALF_A_DISC:.0%} of the field's width)"
        )
        row: list[Cell] = ["all", len(hits), exact_share(sum(hits), len(hits))]
        yield Table("fovea", caption, ["Source", "Photographs", "Found"], [row])


def heatmap_table(scored: Scored) -> Iterator[Table]:
    """How well the report's heatmaps mark lesions, for the sources that outline them."""
    across = np.linspace(-1, 1, _SIDE)
    central = -np.hypot(across, across[:, None])

    def precisions(example: Example, result: Result) -> list[float]:
        masks = cropped_marks(example, _SIDE).masks
        lit = brightest_channel(load_field(example.path, _SIDE).square) > 0
        truth = np.maximum(masks.get("red", 0), masks["bright"])[lit] > 127
        shown = 0 * central if result.heat is None else cv2.resize(result.heat, (_SIDE, _SIDE))
        return [average_precision_score(truth, each[lit]) for each in (shown, central)]

    if rows := _means(scored, "bright", precisions):
        caption = "The report's heatmaps against outlined lesions: mean pixel AUPR"
        columns = ["Source", "Photographs", "Heatmap", "A centre-weighted map"]
        yield Table("heatmaps", caption, columns, rows)


def _means(
    scored: Scored, mask: str, measure: Callable[[Example, Result], list[float]]
) -> list[list[Cell]]:
    """A row for each source that has this kind of mask."""
    marked = [(example, result) for example, result in scored if example.masks.get(mask)]
    return [
        [name, len(own), *map(_mean, zip(*(measure(*pair) for pair in own), strict=True))]
        for name, own in by_source(marked).items()
    ]


def _mean(values: Sequence[float]) -> Estimate:
    return mean_of(values, np.arange(len(values)), Bootstrap())
