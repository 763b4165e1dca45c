"""Write trained U-Nets as a model folder."""

from collections.abc import Mapping
from pathlib import Path

from retinakit.datasets.segmentation import SUFFIX
from retinakit.files import checksum
from retinakit.models.card import Card, Graph, Segmentation, TrainingSource
from retinakit.training.export import export_module
from retinakit.training.segmentation.fitting import preprocessing_of
from retinakit.training.segmentation.network import Probabilities, UNet
from retinakit.training.segmentation.recipe import SegmentationRecipe


def write_segmenter(
    folder: Path,
    networks: Mapping[str, UNet],
    recipe: SegmentationRecipe,
    training_data: dict[str, TrainingSource],
    *,
    fundus: bool,
) -> None:
    """Export the network of each of the recipe's parts, and write the card."""
    folder.mkdir(exist_ok=True)
    graphs = {}
    for name, part in recipe.parts.items():
        path, how = folder / f"{name}.onnx", preprocessing_of(part, recipe.size, fundus=fundus)
        export_module(Probabilities(networks[name], part), how.size, path, ["probabilities"])
        graphs[name] = Graph(
            file=path.name,
            sha256=checksum(path),
            architecture="unet",
            precision="float32",
            preprocessing=how,
        )
    Card(
        name=recipe.name,
        task="segmentation",
        classes=recipe.classes,
        label_columns=[name + SUFFIX for name in recipe.classes],
        graphs=graphs,
        members=list(graphs),
        segmentation=Segmentation(
            size=recipe.size,
            fundus=fundus,
            classes={name: part.classes for name, part in recipe.parts.items()},
            round_disc=[name for name, part in recipe.parts.items() if part.region == "disc"],
        ),
        training_data=training_data,
        recipe=recipe.model_dump(mode="json"),
    ).write(folder)
