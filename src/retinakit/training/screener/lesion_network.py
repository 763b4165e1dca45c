"""A small U-Net that marks lesions a few pixels wide."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

STRIDE = 4
_EMPTY_LOGIT = -5.0


def layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class LesionNetwork(nn.Module):
    """From (B, H, W, 3) `local_contrast` to (B, 2, H / 4, W / 4) log-odds. Sides divide by 16."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(layer(3, 16, 4, 2), layer(16, 32, 3, 2), layer(32, 32))
        self.middle = nn.Sequential(layer(32, 48, 3, 2), layer(48, 48))
        self.coarse = nn.Sequential(layer(48, 64, 3, 2), layer(64, 64), layer(64, 48, 1))
        self.merge = nn.Sequential(layer(48, 48), layer(48, 32, 1))
        self.last, self.head = layer(32, 32, 1), nn.Conv2d(32, 2, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, _EMPTY_LOGIT)
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> Tensor:
        fine = self.fine(pixels.permute(0, 3, 1, 2))
        middle = self.middle(fine)
        merged = self.merge(middle + interpolate(self.coarse(middle), scale_factor=2))
        logits: Tensor = self.head(self.last(fine + interpolate(merged, scale_factor=2)))
        return logits
