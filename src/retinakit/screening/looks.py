"""Run the screener's networks on a cropped field."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from retinakit.imaging.crop import resized
from retinakit.imaging.pixels import RGB
from retinakit.models.card import Card
from retinakit.models.runner import Runner
from retinakit.models.selftest import tested_runner
from retinakit.screening.disc import Outline, disc_crop, outline_of
from retinakit.screening.lesions import lesion_clues, oedema_clue, trimmed

_READINGS = ("right_eye", "clouded", "foreign")
_CELLS_IN_A_PATCH = 4
_SECOND_WEIGHT = 0.65  # it sees finer detail


@dataclass(frozen=True)
class Sighting:
    """What the networks made of one photograph, before any judgement."""

    logits: NDArray[np.float32]
    features: NDArray[np.float32]
    maps: NDArray[np.float32]
    """(30 + 39, rows, columns) class activation maps, from the last look."""
    lesions: NDArray[np.float32]
    """(2, rows, columns) log-odds."""
    unusual: NDArray[np.float32]
    """(rows, columns) how far each part is from healthy retina."""
    disc: Outline | None
    clues: Mapping[str, float]
    """Single numbers, by name: the readouts, and the strength of the lesions."""

    def without_maps(self) -> Self:
        """Small enough to keep by the thousand."""
        nothing = np.empty(0, np.float32)
        return replace(self, maps=nothing, lesions=nothing, unusual=nothing)


class Looks:
    """Safe to share between threads."""

    def __init__(self, folder: Path, card: Card, *, concurrent: bool) -> None:
        assert card.judgement is not None
        self._encoder, self._lesions = card.graphs["encoder"], card.graphs["lesions"]
        self.side = self._lesions.preprocessing.size
        self._runner = partial(tested_runner, folder, concurrent=concurrent)
        self._first = self._runner(self._encoder, size=self._encoder.preprocessing.size)
        self._closer = self._runner(self._lesions, size=self.side)
        self._second_size, self._lock = card.judgement.second_look, threading.Lock()
        self._second: Runner | None = None

    def first(self, square: RGB) -> Sighting:
        seen = self._first.outputs(self._pixels(square, self._encoder.preprocessing.size))
        lesions = trimmed(self._closer.outputs(self._lesions.preprocessing.pixels(square))["maps"])
        clues = {name: seen[name].item() for name in _READINGS} | lesion_clues(lesions)
        # Dust and reflections are odd patches too, but leave the picture as a whole familiar.
        patch = np.sort(seen["unusual"], axis=None)[-_CELLS_IN_A_PATCH:].mean()
        clues["unusual"] = float(patch) + clues["foreign"] / 2
        logits, features, maps = seen["logits"], seen["features"], seen["maps"]
        disc = outline_of(seen["disc"])
        clues["oedema"] = oedema_clue(lesions, disc, right_eye=clues["right_eye"] > 0)
        return Sighting(logits, features, maps, lesions, seen["unusual"], disc, clues)

    def second(self, square: RGB, first: Sighting) -> Sighting:
        """Larger and mirrored, and averaged with the first."""
        with self._lock:  # compiled on first need, so that a clear case does not wait for it
            self._second = self._second or self._runner(self._encoder, size=self._second_size)
        seen = self._second(self._pixels(square[:, ::-1], self._second_size))
        logits = first.logits + _SECOND_WEIGHT * (seen.logits - first.logits)
        features = first.features + _SECOND_WEIGHT * (seen.features - first.features)
        return replace(first, logits=logits, features=features, maps=seen.maps[..., ::-1])

    def at_disc(self, square: RGB, seen: Sighting) -> Sighting:
        """Adds the clue `atrophy`: the log-odds that the disc is pale rather than cupped."""
        if seen.disc is None:
            return seen
        pixels = self._pixels(disc_crop(square, seen.disc), self._encoder.preprocessing.size)
        atrophy = self._first.outputs(pixels)["atrophy"].item()
        return replace(seen, clues={**seen.clues, "atrophy": atrophy})

    def _pixels(self, square: RGB, size: int) -> NDArray[np.float32]:
        return self._encoder.preprocessing.pixels(resized(square, size))
