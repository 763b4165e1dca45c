"""Write a network as an ONNX graph that gives its heatmaps from the same pass."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from timm.layers import NormMlpClassifierHead
from torch import Tensor, nn

from retinakit.training.network import Network


class WithMaps(nn.Module):
    """A network that also gives its pooled features and class activation maps."""

    NAMES = ("logits", "features", "maps")

    def __init__(self, network: Network, size: int) -> None:
        super().__init__()
        self.network = network.eval()
        # A class token or a hidden layer after pooling leaves no exact map: it gets one cell.
        with torch.no_grad():
            noise = torch.rand(1, size, size, 3, generator=torch.Generator().manual_seed(0))
            feature_maps = network.feature_maps(255 * noise.to(network.mean.device))
            features, cells = network.pool(feature_maps), self.cells(feature_maps)
        self.exact = cells.shape[-1] == features.shape[-1] and torch.allclose(
            cells.mean(dim=(1, 2)), features, atol=1e-3 * features.abs().max().item()
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        feature_maps = self.network.feature_maps(pixels)
        return self.with_maps(feature_maps, self.network.pool(feature_maps))

    def with_maps(self, feature_maps: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, features and (B, outputs, rows, columns) maps."""
        cells = self.cells(feature_maps) if self.exact else features[:, None, None]
        return self.network.head(features), features, self.network.head(cells).permute(0, 3, 1, 2)

    def cells(self, feature_maps: Tensor) -> Tensor:
        """A (B, rows, columns, width) grid whose mean is the pooled features, if one exists."""
        encoder = self.network.encoder
        cells, head = as_grid(encoder, feature_maps), getattr(encoder, "head", None)
        norm = head.norm if isinstance(head, NormMlpClassifierHead) else None
        norm = getattr(encoder, "fc_norm", norm)
        if not isinstance(norm, nn.LayerNorm) or len(norm.weight) != int(cells.shape[-1]):
            return cells
        # Some normalise after pooling. With the pooled scale, that is linear in each cell.
        variance = cells.mean(dim=(1, 2), keepdim=True).var(-1, keepdim=True, correction=0)
        scaled: Tensor = (cells - cells.mean(-1, keepdim=True)) / (variance + norm.eps).sqrt()
        return scaled * norm.weight + norm.bias


def as_grid(encoder: nn.Module, maps: Tensor) -> Tensor:
    """Tokens, or maps in either order of axes, as a (B, rows, columns, width) grid."""
    if maps.ndim == 3:
        count = int(maps.shape[1])
        rows = math.isqrt(count - getattr(encoder, "num_prefix_tokens", 0))
        return maps[:, count - rows * rows :].reshape(len(maps), rows, rows, -1)
    return maps if getattr(encoder, "output_fmt", "") == "NHWC" else maps.permute(0, 2, 3, 1)


def export_graph(network: Network, size: int, path: Path) -> None:
    """Write a network as an ONNX graph with the outputs of `WithMaps`."""
    export_module(WithMaps(network.cpu(), size), size, path, WithMaps.NAMES)


def export_module(module: nn.Module, size: int, path: Path, outputs: Sequence[str]) -> None:
    """Write any module that takes (1, size, size, 3) pixels as an ONNX graph."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.cpu().eval(),
            (torch.zeros(1, size, size, 3),),
            path,
            input_names=["pixels"],
            output_names=outputs,
            opset_version=20,
            # Weights keep their names and layout, so the graph is also the checkpoint.
            do_constant_folding=False,
            # The newer exporter takes ten times as long, and records source paths in the file.
            dynamo=False,
        )
