"""A timm encoder under a pooled linear head."""

import re
from collections.abc import Mapping
from typing import Any, Self, cast

import timm
import torch
from torch import Tensor, nn

HIDDEN_LAYER = "hidden_layer"
"""An option of ours among timm's: 0 removes the layer that a MobileNet has after its pooling."""


class Network(nn.Module):
    """A timm encoder and a linear head. It takes (B, H, W, 3) pixels in 0..255."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: str,
        outputs: int,
        *,
        pretrained: bool = True,
        drop_path: float = 0.0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        settings = {"pretrained": pretrained, "num_classes": 0, **(options or {})}
        hidden_layer = settings.pop(HIDDEN_LAYER, 1)
        try:
            self.encoder = timm.create_model(backbone, drop_path_rate=drop_path or None, **settings)
        except TypeError as error:
            if "drop_path_rate" not in str(error):
                raise
            # VGG, DenseNet and Inception have no residual paths to drop.
            self.encoder = timm.create_model(backbone, **settings)
        if not hidden_layer and self.encoder.head_hidden_size != self.encoder.num_features:
            self.encoder.conv_head = self.encoder.norm_head = self.encoder.act2 = nn.Identity()
            self.encoder.head_hidden_size = self.encoder.num_features
        self.head = nn.Linear(self.encoder.head_hidden_size, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        for name in ("mean", "std"):
            values = 255 * torch.tensor(self.encoder.pretrained_cfg[name])
            self.register_buffer(name, values, persistent=False)
        self.to(memory_format=torch.channels_last)

    def freeze(self, pattern: str) -> None:
        """Train all of the encoder's parameters but those whose names match."""
        for name, parameter in self.encoder.named_parameters():
            parameter.requires_grad = not (pattern and re.search(pattern, name))

    def train(self, mode: bool = True) -> Self:
        """Set the training mode, but keep frozen batch norm layers in evaluation."""
        super().train(mode)
        for layer in self.modules():
            # Its running statistics would go on changing a frozen layer.
            if isinstance(layer, nn.BatchNorm2d) and not layer.weight.requires_grad:
                layer.eval()
        return self

    def normalised(self, pixels: Tensor) -> Tensor:
        """The pixels as the (B, 3, H, W) tensor that the encoder takes."""
        return ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)

    def feature_maps(self, pixels: Tensor) -> Tensor:
        """The encoder's last feature maps or tokens."""
        return cast(Tensor, self.encoder.forward_features(self.normalised(pixels)))

    def pool(self, feature_maps: Tensor) -> Tensor:
        """The (B, width) features that the head reads."""
        return cast(Tensor, self.encoder.forward_head(feature_maps, pre_logits=True))

    def forward(self, pixels: Tensor) -> Tensor:
        return cast(Tensor, self.head(self.pool(self.feature_maps(pixels))))
