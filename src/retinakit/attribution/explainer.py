"""From a model folder and a photograph to a map on that photograph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from retinakit.attribution.choices import (
    ADDITIVE,
    DEFAULT_METHOD,
    DEFAULT_STEPS,
    TITLES,
    AttributionMethod,
    UnfitMethodError,
)
from retinakit.attribution.methods import attributor
from retinakit.attribution.references import background_references, blurred_references
from retinakit.attribution.targets import readout_of
from retinakit.errors import RetinakitError
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.pixels import RGB
from retinakit.imaging.placement import Frame, Placement, merge_views, placement_of
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.card import Card
from retinakit.training.backbones.catalogue import rebuild_network
from retinakit.training.devices import device


@dataclass(frozen=True)
class Explanation:
    """One class's map and scores, each a mean over the model's members and views."""

    shares: NDArray[np.float32]
    """(height, width), pixel for pixel on the frame's picture."""
    outside: float
    """The part of the map's magnitude that fell on padding, which `shares` cannot show."""
    score: float
    reference_score: float | None
    """For an additive method, whose map adds up to `score` less this."""


class _Member:
    """One network of the model, with the method's function for it."""

    def __init__(self, folder: Path, name: str, method: AttributionMethod, steps: int) -> None:
        graph = Card.read(folder).graphs[name]
        self.how, self.network = graph.preprocessing, rebuild_network(folder, name).to(device())
        try:
            self.attribute = attributor(method, self.network, self.how.size, steps=steps)
        except UnfitMethodError as error:
            cause = f"{TITLES[method]} cannot explain {graph.architecture}: {error}"
            raise UnfitMethodError(cause) from None

    def explain(self, readout: Tensor, squares: Sequence[RGB], placement: Placement) -> Explanation:
        # Each is (views, size, size, 3).
        inputs = [torch.from_numpy(self.how.inputs(each)).to(readout.device) for each in squares]
        with torch.no_grad():
            score, *others = (float((self.network(x) @ readout).mean()) for x in inputs)
        views = [self.attribute(own, readout, rest) for own, *rest in zip(*inputs, strict=True)]
        shares = merge_views(torch.stack(views).detach().cpu().numpy(), self.how)
        magnitude = np.abs(shares)
        return Explanation(
            placement.on_picture(shares),
            float(magnitude[~placement.seen].sum() / (magnitude.sum() or 1)),
            score,
            float(np.mean(others)) if others else None,
        )


class Explainer:
    """One method on one model folder. Not safe to share between threads."""

    def __init__(
        self,
        folder: Path,
        method: AttributionMethod = DEFAULT_METHOD,
        *,
        background: Sequence[ImageSource] = (),
        steps: int = DEFAULT_STEPS,
    ) -> None:
        """Without a `background`, a photograph's references are blurred copies of itself."""
        if method not in TITLES:
            raise RetinakitError(f"The method {method!r} is not one of {', '.join(TITLES)}.")
        if background and method not in ADDITIVE:
            raise RetinakitError(f"--background is for --method {' or '.join(ADDITIVE)}.")
        if steps < 2:
            raise RetinakitError(f"--steps must be at least 2, not {steps}.")
        self.card, self.method = Card.read(folder), method
        self._members = [_Member(folder, name, method, steps) for name in self.card.members]
        self._backgrounds = {
            how: background_references(background, how)
            for how in {member.how for member in self._members}
        }

    def explain(
        self, source: ImageSource, names: Sequence[str], frame: Frame
    ) -> Iterator[Explanation]:
        """Why `source` gets its score for each class of `names`."""
        prepared = {
            how: (self._squares(source, how), placement_of(source, how, frame))
            for how in self._backgrounds
        }
        for name in names:
            readout = readout_of(self.card, name).to(device())
            parts = [member.explain(readout, *prepared[member.how]) for member in self._members]
            references = [x.reference_score for x in parts if x.reference_score is not None]
            yield Explanation(
                np.mean([part.shares for part in parts], axis=0),
                float(np.mean([part.outside for part in parts])),
                float(np.mean([part.score for part in parts])),
                float(np.mean(references)) if references else None,
            )

    def _squares(self, source: ImageSource, how: Preprocessing) -> list[RGB]:
        """The photograph's, then those of any references."""
        square = how.square(source)
        if self.method not in ADDITIVE:
            return [square]
        return [square, *(self._backgrounds[how] or blurred_references(square, how))]
