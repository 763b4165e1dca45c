"""A small U-Net of plain convolutions, which a CPU trains quickly."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from retinakit.training.segmentation.recipe import Part

_PRIOR = -3.0  # log-odds: most pixels are background


def _convolution(inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class UNet(nn.Module):
    """From (B, side, side, 3) pixels to (B, classes, side, side) logits.

    No layer works at full resolution: the last one predicts each cell's four pixels.
    """

    def __init__(self, widths: Sequence[int], classes: int, *, standardise: bool) -> None:
        super().__init__()
        self.standardise = standardise
        first = nn.Sequential(
            _convolution(3, widths[0], kernel=4, stride=2), _convolution(widths[0], widths[0])
        )
        deeper = (
            nn.Sequential(_convolution(fine, coarse, stride=2), _convolution(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.down = nn.ModuleList([first, *deeper])
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(_convolution(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 4 * classes, 1)
        nn.init.constant_(self.head.get_parameter("bias"), _PRIOR)

    def forward(self, pixels: Tensor) -> Tensor:
        if self.standardise:
            pixels = pixels - pixels.mean(dim=(1, 2), keepdim=True)
            pixels = pixels / (pixels.square().mean(dim=(1, 2), keepdim=True).sqrt() + 2)
        maps, skips = pixels.permute(0, 3, 1, 2), []
        for block in self.down:
            maps = block(maps)
            skips.append(maps)
        for level in reversed(range(len(self.up))):
            enlarged = functional.interpolate(self.narrow[level](maps), scale_factor=2.0)
            maps = self.up[level](skips[level] + enlarged)
        return functional.pixel_shuffle(self.head(maps), 2)


class Probabilities(nn.Module):
    """A trained U-Net that gives probabilities, in which no kind exceeds its whole."""

    def __init__(self, network: UNet, part: Part) -> None:
        super().__init__()
        self.network = network
        whole = {kind: name for name, kinds in part.kinds.items() for kind in kinds}
        self.wholes = [part.classes.index(whole.get(name, name)) for name in part.classes]

    def forward(self, pixels: Tensor) -> Tensor:
        logits = self.network(pixels)
        return torch.minimum(logits, logits[:, self.wholes]).sigmoid()
