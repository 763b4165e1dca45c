"""Write a trained screener as a model folder."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.sources import Example
from retinakit.imaging.preprocess import enhance, load_field
from retinakit.models.calibration import Calibration
from retinakit.models.card import Card, Graph, Preprocessing, TrainingSource, checksum
from retinakit.progress import track
from retinakit.training.export import export_graph
from retinakit.training.network import Network
from retinakit.training.quantise import quantised
from retinakit.training.recipe import ScreenerRecipe
from retinakit.training.sampling import draw_examples


def write_screener(
    network: Network,
    recipe: ScreenerRecipe,
    examples: Sequence[Example],
    folder: Path,
    *,
    int8: bool,
) -> Card:
    """`examples` are those it was trained on. The referral threshold is left at one half."""
    size = recipe.phases[-1].size
    if int8:
        drawn = draw_examples(examples, recipe.sources, recipe.quantisation_samples, recipe.seed)
        squares = (load_field(examples[row].path, size).square for row in drawn)
        samples = (torch.from_numpy(enhance(square))[None] for square in squares)
        network = quantised(network, track(samples, "Quantising", len(drawn)))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "encoder.onnx"
    export_graph(network, size, path)
    graph = Graph(
        file=path.name,
        sha256=checksum(path),
        architecture=recipe.backbone,
        precision="int8" if int8 else "float32",
        preprocessing=Preprocessing(size=size),
    )
    counts = Counter(example.source for example in examples)
    card = Card(
        name=recipe.name,
        task="screening",
        classes=list(CONDITION_IDS),
        graphs={"encoder": graph},
        calibration=Calibration(thresholds={"referable": 0.5}),
        training_data={
            name: TrainingSource(images=counts[name], credit=source.credit, terms=source.terms)
            for name, source in recipe.sources.items()
        },
    )
    card.write(folder)
    return card
