"""Write trained members as a model folder, and check it against them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from retinakit.errors import RetinakitError
from retinakit.models.card import Card, Graph, TrainingSource, checksum
from retinakit.models.runner import Runner
from retinakit.training.export import export_graph
from retinakit.training.supervised.member import Member

_CHECKED_IMAGES = 3
_TOLERANCE = 2e-3


def unstandardise(member: Member) -> None:
    """Make a regression's head answer in the label's own unit. It changes no other head."""
    head, objective = member.network.head, member.job.objective
    head.weight.data *= objective.spread
    head.bias.data = head.bias.data * objective.spread + objective.centre


def write_model(members: Sequence[Member], folder: Path) -> Card:
    job = members[0].job
    folder.mkdir(parents=True, exist_ok=True)
    names = ["encoder", *(f"member-{place}" for place in range(2, len(members) + 1))]
    graphs = {name: _graph(x, folder, name) for name, x in zip(names, members, strict=True)}
    inherited = {name: x for each in members for name, x in each.backbone.training_data.items()}
    source = job.dataset.source
    card = Card(
        name=job.recipe.name,
        task=job.objective.task.value,
        classes=list(job.dataset.target.classes),
        label_columns=list(job.dataset.target.columns),
        graphs=graphs,
        members=names,
        training_data=inherited | training_source(source, len(job.train)),
        figures={"validation": {x.backbone.name: dict(x.best.figures) for x in members}},
        recipe=job.recipe.model_dump(mode="json"),
    )
    card.write(folder)
    return card


def training_source(source: Path, images: int) -> dict[str, TrainingSource]:
    return {"/".join(source.resolve().parts[-2:]): TrainingSource(images=images)}


def _graph(member: Member, folder: Path, name: str) -> Graph:
    path, preprocessing = folder / f"{name}.onnx", member.preprocessing
    export_graph(member.network, preprocessing.size, path)
    graph = Graph(
        file=path.name,
        sha256=checksum(path),
        architecture=member.backbone.architecture,
        options=member.backbone.options_at(preprocessing.size),
        precision="float32",
        preprocessing=preprocessing,
    )
    run, network = Runner(folder, graph, concurrent=False), member.network.eval()
    for row in member.job.val[:_CHECKED_IMAGES]:
        pixels = preprocessing.inputs(member.squares[row])[0]
        with torch.no_grad():
            features = network.pool(network.feature_maps(torch.from_numpy(pixels)[None]))[0]
            expected = {"features": features.numpy(), "logits": network.head(features).numpy()}
        outputs = vars(run(pixels))
        for output, values in expected.items():
            error = np.abs(outputs[output] - values).max()
            if not error <= _TOLERANCE * max(1, np.abs(values).max()):
                raise RetinakitError(
                    f"{member.backbone.name} does not export faithfully: its graph's {output} are "
                    f"off by {error:.2g}. Choose another --backbone."
                )
    return graph
