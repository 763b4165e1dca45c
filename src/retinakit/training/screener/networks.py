"""Train all of a screener's networks, in the order in which they depend on one another."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from retinakit.datasets.masks import Masked
from retinakit.datasets.sources import Example
from retinakit.imaging.contrast import enhance
from retinakit.imaging.crop import resized
from retinakit.progress import track
from retinakit.training.recipe import ScreenerRecipe
from retinakit.training.screener.disc import train_disc
from retinakit.training.screener.encoder import train_encoder
from retinakit.training.screener.folder import Networks
from retinakit.training.screener.lesions import train_lesions
from retinakit.training.screener.readout_fitting import fit_readouts
from retinakit.training.screener.readouts import Readouts
from retinakit.training.screener.rebalance import rebalance
from retinakit.training.screener.sampling import draw_examples
from retinakit.training.screener.survey import Surveyor


def train_networks(
    recipe: ScreenerRecipe,
    examples: Sequence[Example],
    crops: NDArray[np.uint8],
    *,
    lesions: Sequence[Masked],
    discs: Sequence[Masked],
    work: Path,
) -> Networks:
    """Each step goes on from what it left in `work`."""
    closer = train_lesions(recipe.lesions, lesions, examples, crops, work, recipe.seed)
    encoder = train_encoder(recipe, examples, crops, work)
    first = Surveyor(encoder, recipe.sizes.first_look, work)
    torch.manual_seed(recipe.seed)
    readouts = Readouts(encoder)
    train_disc(readouts.disc, first, recipe.disc, discs, recipe.seed)
    fit_readouts(readouts, first, recipe, examples, crops)
    if recipe.rebalancing:
        second = Surveyor(encoder, recipe.sizes.second_look, work)
        rebalance([first, second], examples, crops, recipe.rebalancing)
    return Networks(encoder, readouts, closer)


def quantisation_samples(
    recipe: ScreenerRecipe, examples: Sequence[Example], crops: NDArray[np.uint8]
) -> Iterator[Tensor]:
    drawn = draw_examples(examples, recipe.sources, recipe.quantisation_samples, recipe.seed)
    for number, row in enumerate(track(drawn, "Quantising")):
        size = recipe.sizes.first_look if number % 4 else recipe.sizes.second_look
        yield torch.from_numpy(enhance(resized(crops[row], size)))[None]
