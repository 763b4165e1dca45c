"""Write a trained screener's networks as a model folder."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.masks import Masked
from retinakit.datasets.sources import Example
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.calibration import Calibration
from retinakit.models.card import Card, Graph, TrainingSource, checksum
from retinakit.models.judgement import Judgement
from retinakit.training.export import WithMaps, export_module
from retinakit.training.network import Network
from retinakit.training.quantise import quantised
from retinakit.training.recipe import ScreenerRecipe, Sizes
from retinakit.training.screener.lesion_network import LesionNetwork
from retinakit.training.screener.readouts import Levels, Readouts


@dataclass(frozen=True)
class Networks:
    encoder: Network
    readouts: Readouts
    lesions: LesionNetwork


class _WithReadouts(WithMaps):
    def __init__(self, network: Network, readouts: Readouts, size: int) -> None:
        super().__init__(network, size)
        self.readouts = readouts

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        levels = Levels.of(self.network, pixels)
        return *self.with_maps(levels.feature_maps, levels.features), *self.readouts(levels)


def write_screener(
    networks: Networks,
    folder: Path,
    *,
    name: str,
    architecture: str,
    sizes: Sizes,
    samples: Iterable[Tensor] | None = None,
) -> Card:
    """The encoder is int8 if there are `samples` to set its ranges. Nothing is calibrated yet."""
    encoder = networks.encoder if samples is None else quantised(networks.encoder, samples)
    folder.mkdir(parents=True, exist_ok=True)
    whole = _WithReadouts(encoder, networks.readouts, sizes.first_look)
    paths = folder / "encoder.onnx", folder / "lesions.onnx"
    export_module(whole, sizes.first_look, paths[0], (*WithMaps.NAMES, *Readouts.NAMES))
    export_module(networks.lesions, sizes.lesions, paths[1], ["maps"])
    graphs = {
        "encoder": Graph(
            file=paths[0].name,
            sha256=checksum(paths[0]),
            architecture=architecture,
            precision="float32" if samples is None else "int8",
            preprocessing=Preprocessing(size=sizes.first_look),
        ),
        "lesions": Graph(
            file=paths[1].name,
            sha256=checksum(paths[1]),
            architecture=LesionNetwork.__name__,
            precision="float32",
            preprocessing=Preprocessing(size=sizes.lesions, method="field-local"),
        ),
    }
    card = Card(
        name=name,
        task="screening",
        classes=list(CONDITION_IDS),
        graphs=graphs,
        calibration=Calibration(thresholds={"referable": 0.5}),
        judgement=Judgement(second_look=sizes.second_look),
    )
    card.write(folder)
    return card


def provenance(
    recipe: ScreenerRecipe, examples: Sequence[Example], outlined: Sequence[Masked]
) -> dict[str, object]:
    """The card's fields that say what it was trained on."""
    seen = {(each.source, each.path) for group in (examples, outlined) for each in group}
    counts = Counter(source for source, _ in seen)
    cases = np.sum([example.evidence.conditions == 1 for example in examples], axis=0)
    return {
        "training_data": {
            name: TrainingSource(images=counts[name], credit=source.credit, terms=source.terms)
            for name, source in recipe.every_source.items()
            if counts[name]
        },
        "training_cases": dict(zip(CONDITION_IDS, cases.tolist(), strict=True)),
    }
