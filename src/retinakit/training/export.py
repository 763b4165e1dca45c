"""Write a network as an ONNX graph that gives its heatmaps from the same pass."""

import warnings
from pathlib import Path

import torch
from timm.layers import NormMlpClassifierHead
from torch import Tensor, nn

from retinakit.training.network import Network


class _WithMaps(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        feature_maps = self.network.feature_maps(pixels)
        features = self.network.pool(feature_maps)
        local = feature_maps.permute(0, 2, 3, 1)  # (B, rows, columns, width)
        head = getattr(self.network.encoder, "head", None)
        if isinstance(head, NormMlpClassifierHead):
            # ConvNeXt normalises after pooling. With the pooled scale, that is linear in each cell.
            variance = local.mean(dim=(1, 2), keepdim=True).var(-1, keepdim=True, correction=0)
            local = (local - local.mean(-1, keepdim=True)) / (variance + head.norm.eps).sqrt()
            local = local * head.norm.weight + head.norm.bias
        return self.network.head(features), features, self.network.head(local).permute(0, 3, 1, 2)


def export_graph(network: Network, size: int, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _WithMaps(network).cpu().eval(),
            (torch.zeros(1, size, size, 3),),
            path,
            input_names=["pixels"],
            output_names=["logits", "features", "maps"],
            opset_version=20,
            # Weights keep their names and layout, so the graph is also the checkpoint.
            do_constant_folding=False,
            # The newer exporter takes ten times as long, and records source paths in the file.
            dynamo=False,
        )
