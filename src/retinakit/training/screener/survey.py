"""Run the trained encoder over cropped fields, and keep what later fits need."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import torch
from torch import Tensor

from retinakit.imaging.contrast import enhance
from retinakit.imaging.crop import resized
from retinakit.imaging.pixels import RGB
from retinakit.progress import track
from retinakit.training.loop import save_whole
from retinakit.training.network import Network
from retinakit.training.screener.readouts import Levels

View: TypeAlias = Callable[[], RGB]
_BATCH = 4


@dataclass(frozen=True)
class Surveyor:
    network: Network
    size: int
    work: Path

    def levels(self, views: Sequence[View], title: str) -> Iterator[Levels]:
        network = self.network.cpu().eval()
        for start in track(range(0, len(views), _BATCH), title):
            squares = (resized(view(), self.size) for view in views[start : start + _BATCH])
            with torch.no_grad():
                levels = Levels.of(
                    network, torch.stack([torch.tensor(enhance(x)) for x in squares])
                )
            yield levels

    def gather(
        self, name: str, views: Sequence[View], keep: Callable[[Levels], dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        """What `keep` takes, with a row a view. Saved, so that a repeated command goes on."""
        path = self.work / f"survey-{name}-{self.size}.pt"
        if not path.exists():
            kept = [keep(levels) for levels in self.levels(views, f"Surveying: {name}")]
            save_whole({x: torch.cat([k[x] for k in kept]) for x in kept[0]} if kept else {}, path)
        return dict(torch.load(path, weights_only=True))
