"""How well a screener finds its way round an eye: the side, the disc and the lesions."""

from collections import Counter
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from sklearn.metrics import average_precision_score

from retinakit.clinical.grading import Status
from retinakit.datasets.masks import Masked
from retinakit.imaging.field import brightest_channel
from retinakit.reports.result_tables import Cell, Table
from retinakit.screening.screener import Screener
from retinakit.stats.estimate import Estimate, exact_share, from_draws
from retinakit.stats.resampling import Bootstrap
from retinakit.workflows.screener.tables import Scored

_SIDE = 512
_SUBPIXEL_BITS = 4


def recognition_table(scored: Scored) -> Table:
    passed = Counter(e.source for e, result in scored if result.status is not Status.NOT_FUNDUS)
    rows: list[list[Cell]] = []
    for name, count in Counter(example.source for example, _ in scored).items():
        pairs = [(e.eye, result.identity.eye) for e, result in scored if e.source == name and e.eye]
        right, unknown = sum(a is b for a, b in pairs), sum(b is None for _, b in pairs)
        side: list[Cell] = [None] * 3
        if pairs:
            side = [exact_share(right, len(pairs)), len(pairs) - right - unknown, unknown]
        rows.append([name, count, exact_share(passed[name], count), *side])
    columns = ["Source", "Photographs", "Taken for a fundus", "Side right", "Wrong", "Unknown"]
    return Table("recognition", "Recognising a fundus, and which eye it is", columns, rows)


def disc_table(screener: Screener, outlined: Sequence[Masked]) -> Iterator[Table]:
    def dice(photograph: Masked) -> float:
        truth = photograph.cropped(_SIDE)[1][..., 0] > 0.5
        disc = screener.screen(photograph.path).disc
        found = np.zeros(truth.shape, np.uint8)
        if disc is not None:
            points = (disc.in_picture * _SIDE - 0.5) * 2**_SUBPIXEL_BITS
            cv2.fillPoly(found, [points.round().astype(np.int32)], 1, shift=_SUBPIXEL_BITS)
        return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))

    rows: list[list[Cell]] = [
        [name, len(own), _mean([dice(each) for each in own])] for name, own in _by_source(outlined)
    ]
    if rows:
        caption = "Outlining the optic disc; one that is not found scores 0"
        yield Table("disc", caption, ["Source", "Photographs", "Dice"], rows)


def heatmap_table(screener: Screener, outlined: Sequence[Masked]) -> Iterator[Table]:
    across = np.linspace(-1, 1, _SIDE)
    central = -np.hypot(across, across[:, None])

    def precisions(photograph: Masked) -> list[float]:
        (square, masks), heat = photograph.cropped(_SIDE), screener.screen(photograph.path).heat
        lit = brightest_channel(square) > 0
        shown = np.zeros_like(central) if heat is None else cv2.resize(heat, (_SIDE, _SIDE))
        truth = masks.max(axis=-1)[lit] > 0.5
        return [average_precision_score(truth, each[lit]) for each in (shown, central)]

    rows: list[list[Cell]] = [
        [name, len(own), *map(_mean, zip(*map(precisions, own), strict=True))]
        for name, own in _by_source(outlined)
    ]
    if rows:
        caption = "The report's heatmaps against outlined lesions: mean pixel AUPR"
        columns = ["Source", "Photographs", "Heatmap", "A centre-weighted map"]
        yield Table("heatmaps", caption, columns, rows)


def _by_source(outlined: Sequence[Masked]) -> Iterator[tuple[str, list[Masked]]]:
    for name in dict.fromkeys(each.source for each in outlined):
        yield name, [each for each in outlined if each.source == name]


def _mean(values: Sequence[float]) -> Estimate:
    means = Bootstrap()(
        lambda weights: {"mean": np.array(values) @ weights / len(values)}, np.arange(len(values))
    )["mean"]
    return from_draws(means[0], means[1:], "")
