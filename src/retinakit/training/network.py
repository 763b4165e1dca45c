"""A timm encoder under a pooled linear head."""

import re

import timm
import torch
from torch import Tensor, nn


class Network(nn.Module):
    """Takes preprocessed pixels, (B, H, W, 3) in 0..255, so that a graph needs no constants."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, backbone: str, outputs: int, *, pretrained: bool = True, drop_path: float = 0.0
    ) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            backbone, pretrained=pretrained, num_classes=0, drop_path_rate=drop_path or None
        )
        self.head = nn.Linear(self.encoder.head_hidden_size, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        for name in ("mean", "std"):
            values = 255 * torch.tensor(self.encoder.pretrained_cfg[name])
            self.register_buffer(name, values, persistent=False)
        self.to(memory_format=torch.channels_last)

    def freeze(self, pattern: str) -> None:
        """Stop training the encoder's parameters whose names match."""
        for name, parameter in self.encoder.named_parameters():
            if pattern and re.search(pattern, name):
                parameter.requires_grad = False

    def feature_maps(self, pixels: Tensor) -> Tensor:
        return self.encoder.forward_features(((pixels - self.mean) / self.std).permute(0, 3, 1, 2))

    def pool(self, feature_maps: Tensor) -> Tensor:
        return self.encoder.forward_head(feature_maps, pre_logits=True)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.pool(self.feature_maps(pixels)))
