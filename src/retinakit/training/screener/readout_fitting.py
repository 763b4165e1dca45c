"""Fit the linear readouts and the distances, on training photographs alone."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from retinakit.clinical.conditions import BLUR_CLASS, CONDITION_IDS, DISC_CLASS
from retinakit.clinical.identity import Eye
from retinakit.datasets.sources import Example
from retinakit.imaging.field import through_aperture
from retinakit.imaging.pixels import RGB
from retinakit.screening.disc import disc_crop, outline_of
from retinakit.training.augment import augment, spoilt, zoomed
from retinakit.training.recipe import ScreenerRecipe
from retinakit.training.screener.impostors import impostor, without_rim
from retinakit.training.screener.readouts import Levels, Readouts
from retinakit.training.screener.sampling import draw_examples
from retinakit.training.screener.survey import Surveyor, View

_CELLS_KEPT = 40
_PALE = CONDITION_IDS.index("10.1")
_VIEWS_OF_A_PALE_DISC = 4


def fit_readouts(
    readouts: Readouts,
    surveyor: Surveyor,
    recipe: ScreenerRecipe,
    examples: Sequence[Example],
    crops: NDArray[np.uint8],
) -> None:
    """The disc decoder must be trained already."""
    rng, most = np.random.default_rng(recipe.seed), recipe.readout_samples

    def some(wanted: ArrayLike, count: int = most) -> list[int]:
        return list(map(int, rng.permutation(np.flatnonzero(wanted))[:count]))

    def varied(row: int) -> RGB:
        return augment(crops[row], np.random.default_rng([recipe.seed, row]))

    def spoilt_view(row: int) -> RGB:
        return spoilt(varied(row), np.random.default_rng([recipe.seed, row, 1]))

    def framed_or_not(row: int) -> RGB:
        return varied(row) if row % 4 else without_rim(varied(row), np.random.default_rng(row))

    def summary(name: str, views: Sequence[View]) -> dict[str, Tensor]:
        return surveyor.gather(name, views, _summary)

    classes = np.array([example.evidence.classes for example in examples])
    well = [example.evidence.referable is False for example in examples]
    healthy = summary("healthy", [partial(varied, row) for row in some(well)])
    readouts.unusual.fit(healthy["cells"].flatten(0, 1), shrinkage=0.05)

    # Each beside its mirror image, so that nothing but the side tells the two apart.
    sided = [row for row in some([bool(example.eye) for example in examples]) for _ in range(2)]
    sides = summary("sides", [partial(_side_view, crops[row], n) for n, row in enumerate(sided)])
    right = [(examples[row].eye is Eye.RIGHT) != n % 2 for n, row in enumerate(sided)]
    _fit_linear(readouts.right_eye, sides.get("layout"), right, penalty=30)

    hazy, clear = (
        some(classes[:, BLUR_CLASS] == 1),
        some(classes[:, BLUR_CLASS] == 0, most * 2 // 3),
    )
    views = [*(partial(varied, row) for row in hazy), *(partial(spoilt_view, row) for row in clear)]
    unclear = summary("unclear", views)
    clouded = [True] * len(hazy) + [False] * len(clear)
    _fit_linear(readouts.clouded, unclear.get("texture"), clouded, penalty=30)

    # Rare diseases and every camera, or an eye that needs a doctor would be turned away.
    drawn = set(map(int, draw_examples(examples, recipe.sources, 2 * most, recipe.seed)))
    various = summary("various", [partial(framed_or_not, row) for row in sorted(drawn)])
    groups = (healthy, sides, unclear, various)
    real = torch.cat([group["texture"] for group in groups if group])
    readouts.distance.fit(real, shrinkage=0.02)
    drawings = [partial(impostor, crops[row], np.random.default_rng(row)) for row in some(well)]
    both = torch.cat([real, summary("impostors", drawings)["texture"]])
    _fit_linear(readouts.impostor, both, [n >= len(real) for n in range(len(both))], penalty=30)

    cupped = some(classes[:, DISC_CLASS] == 1)
    _fit_atrophy(
        readouts, surveyor, [(crops[r], examples[r].evidence.named[_PALE]) for r in cupped]
    )


def _summary(levels: Levels) -> dict[str, Tensor]:
    cells = levels.late.flatten(2).transpose(1, 2)
    chosen = torch.rand(cells.shape[:2]).argsort(dim=1)[:, :_CELLS_KEPT, None]
    kept = {name: getattr(levels, name) for name in ("texture", "layout", "features")}
    return kept | {"cells": cells.take_along_dim(chosen, dim=1)}


def _side_view(square: RGB, number: int) -> RGB:
    """Odd ones are mirrored. Some are aimed elsewhere, as a disc-centred photograph is."""
    rng = np.random.default_rng(number // 2)
    if rng.random() < 0.4:
        shift = np.array([rng.uniform(-0.4, 0.4), rng.uniform(-0.08, 0.08)])
        square = through_aperture(zoomed(square, rng.uniform(1.2, 1.7), shift))
    return np.ascontiguousarray(square[:, :: -1 if number % 2 else 1])


def _fit_atrophy(readouts: Readouts, surveyor: Surveyor, cases: list[tuple[RGB, bool]]) -> None:
    found = surveyor.gather(
        "outlines",
        [partial(np.asarray, square) for square, _ in cases],
        lambda levels: {"disc": readouts.disc.eval()(levels.middle, levels.late).detach()},
    )
    views: list[View] = []
    labels = []
    for (square, pale), logits in zip(cases, found.get("disc", ()), strict=True):
        if (outline := outline_of(logits.numpy())) is not None:
            for _ in range(_VIEWS_OF_A_PALE_DISC if pale else 1):
                rng = np.random.default_rng(len(views))
                views.append(partial(augment, disc_crop(square, outline), rng))
                labels.append(bool(pale))
    features = surveyor.gather("cups", views, _summary).get("features")
    _fit_linear(readouts.atrophy, features, labels, penalty=300)


@torch.no_grad()
def _fit_linear(
    linear: nn.Linear, inputs: Tensor | None, labels: Sequence[bool], *, penalty: float
) -> None:
    """Balanced logistic regression. With one answer or none in the data, it says even odds."""
    linear.weight.zero_()
    linear.bias.zero_()
    if inputs is None or len(set(labels)) < 2:
        return
    mean, spread = inputs.mean(dim=0), inputs.std(dim=0)
    spread += 0.1 * spread.mean() + 1e-6
    model = LogisticRegression(C=1 / penalty, class_weight="balanced", max_iter=1000)
    model.fit(((inputs - mean) / spread).numpy(), labels)
    linear.weight.copy_(torch.from_numpy(model.coef_) / spread)
    linear.bias.copy_(torch.from_numpy(model.intercept_) - linear.weight @ mean)
