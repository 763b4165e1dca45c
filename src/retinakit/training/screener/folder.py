"""Write a trained screener as a model folder."""

from pathlib import Path

from torch import Tensor, nn

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.files import checksum
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.calibration import Calibration
from retinakit.models.card import Card, Graph
from retinakit.models.screener_outputs import ATTRIBUTES
from retinakit.models.selftest import record_known_outputs
from retinakit.training.export import export_module
from retinakit.training.screener.network import ScreenerNetwork


class _Exported(nn.Module):
    NAMES = ("logits", "features", "maps", "attributes", "masks")

    def __init__(self, network: ScreenerNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        logits, attributes, masks, grid = self.network.predict(pixels)
        features = self.network.pool(grid)[:, : self.network.encoder.num_features]
        maps = self.network.head(grid.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return logits, features, maps, attributes[:, : len(ATTRIBUTES)], masks


def write_screener(
    network: ScreenerNetwork, folder: Path, *, name: str, architecture: str, size: int
) -> Card:
    """Write the graph, its self-test, and a card whose thresholds are still even odds."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "encoder.onnx"
    export_module(_Exported(network), size, path, _Exported.NAMES)
    graph = Graph(
        file=path.name,
        sha256=checksum(path),
        architecture=architecture,
        options=network.options,
        precision="float32",
        preprocessing=Preprocessing(size=size, method="field"),
    )
    card = Card(
        name=name,
        task="screening",
        classes=list(CONDITION_IDS),
        graphs={"encoder": graph},
        calibration=Calibration(thresholds={"referable": 0.5, "urgent": 0.5}),
    )
    card.write(folder)
    record_known_outputs(folder)
    return card
