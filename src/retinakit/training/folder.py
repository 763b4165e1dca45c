"""Write trained members as a model folder, and check it against them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from retinakit.datasets.targets import Task
from retinakit.errors import RetinakitError
from retinakit.files import checksum
from retinakit.models.calibration import Calibration
from retinakit.models.card import Card, Graph, TrainingSource
from retinakit.models.outliers import OutlierTest, appearance
from retinakit.models.runner import Runner
from retinakit.training.export import export_graph
from retinakit.training.supervised.member import Member, ensemble_logits

_CHECKED_IMAGES = 3
_SAMPLE = 2000  # the most pictures of a split that the outlier test is fitted on
_TOLERANCE = 2e-3


def unstandardise(member: Member) -> None:
    """Make a regression's head answer in the label's own unit. It changes no other head."""
    head, objective = member.network.head, member.job.objective
    head.weight.data *= objective.spread
    head.bias.data = head.bias.data * objective.spread + objective.centre


def card_of(members: Sequence[Member]) -> Card:
    """The card of trained members, without their graphs."""
    job = members[0].job
    inherited = {name: x for each in members for name, x in each.backbone.training_data.items()}
    return Card(
        name=job.recipe.name,
        task=job.objective.task.value,
        classes=list(job.dataset.target.classes),
        label_columns=list(job.dataset.target.columns),
        graphs={},
        members=["encoder", *(f"member-{place}" for place in range(2, len(members) + 1))],
        calibration=_calibration(members),
        outliers=_outlier_test(members[0]),
        training_data=inherited | training_source(job.dataset.source, len(job.train)),
        figures={"validation": {x.backbone.name: dict(x.best.figures) for x in members}},
        recipe=job.recipe.model_dump(mode="json"),
    )


def write_model(members: Sequence[Member], card: Card, folder: Path) -> Card:
    """Export each member's graph, and write the `card` with them."""
    folder.mkdir(exist_ok=True)
    graphs = {name: _graph(x, folder, name) for name, x in zip(card.members, members, strict=True)}
    card = card.model_copy(update={"graphs": graphs})
    card.write(folder)
    return card


def training_source(source: Path, images: int) -> dict[str, TrainingSource]:
    """A card's entry for a table or folder, which does not give away its whole path."""
    return {"/".join(source.resolve().parts[-2:]): TrainingSource(images=images)}


def best_threshold(chances: NDArray[np.float64], is_case: NDArray[np.bool_]) -> float | None:
    """The threshold with the highest sensitivity plus specificity (Youden's index).

    Of equals it takes the most sensitive, midway to the next score. None if all are useless.
    """
    if is_case.all() or not is_case.any():
        return None
    false, true, scores = roc_curve(is_case, chances, drop_intermediate=False)
    index = (true - false).round(9)
    best = np.flatnonzero(index == index.max())[-1]
    return float(scores[best : best + 2].mean()) if index[best] > 0 else None


def _calibration(members: Sequence[Member]) -> Calibration:
    """A binary model's threshold, from its validation rows."""
    job, plain = members[0].job, Calibration()
    if job.objective.task is not Task.BINARY:
        return plain
    chances = plain.probabilities(ensemble_logits(members, job.val), multilabel=False)
    if (threshold := best_threshold(chances[:, 1], job.dataset.truth[job.val] == 1)) is None:
        return plain
    positive = job.dataset.target.classes[1]
    return Calibration(thresholds={"referable": threshold}, referable_classes=[positive])


def _outlier_test(member: Member) -> OutlierTest:
    train, val = (
        np.array([appearance(member.squares[row]) for row in rows[:: 1 + len(rows) // _SAMPLE]])
        for rows in (member.job.train, member.job.val)
    )
    return OutlierTest.fit(train, val)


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
    run, network = Runner(folder, graph, concurrent=False), member.network.cpu().eval()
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
