"""Run a segmentation model's networks."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retinakit.errors import RetinakitError
from retinakit.imaging.pixels import RGB
from retinakit.imaging.window import Window
from retinakit.models.card import MEASURING, Card
from retinakit.models.runner import Runner


class Segmenter:
    """A segmentation model, by default the bundled measuring model. Threads may share it."""

    def __init__(self, folder: Path = MEASURING, *, concurrent: bool = False) -> None:
        self.card = Card.read(folder, any_task=True)
        if self.card.segmentation is None:
            raise RetinakitError(f"{folder} is a {self.card.task} model, which draws no masks.")
        self.layout = self.card.segmentation
        self.size = self.layout.size
        self._runners = {
            name: Runner(folder, graph, concurrent=concurrent)
            for name, graph in self.card.graphs.items()
        }

    def maps(
        self, square: RGB, disc: NDArray[np.floating] | None = None
    ) -> dict[str, NDArray[np.float32]]:
        """Each class's (size, size) probabilities for a square of `size`. Masks are cut at 0.5.

        `disc` is the screener's (N, 2) outline of the optic disc, as shares of the side. Without
        it, the classes that are looked for round the disc are left out.
        """
        maps: dict[str, NDArray[np.float32]] = {}
        for name, classes in self.layout.classes.items():
            preprocessing, window = self.card.graphs[name].preprocessing, None
            if name in self.layout.round_disc:
                if disc is None:
                    continue
                window = Window.round_disc(disc * self.size)
            view = window.cut(square, preprocessing.size) if window else square
            planes = self._runners[name].outputs(preprocessing.pixels(view))["probabilities"]
            for each, plane in zip(classes, planes, strict=True):
                maps[each] = window.put_back(plane, (self.size, self.size)) if window else plane
        return maps
