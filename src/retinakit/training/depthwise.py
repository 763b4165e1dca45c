"""Keep depthwise convolutions quick when a processor trains in bfloat16."""

from functools import partial

import torch
from torch import Tensor, nn


def keep_depthwise_in_float32(network: nn.Module) -> None:
    """Use float32 on a processor where oneDNN's bfloat16 gradients are up to 40 times slower.

    Those are the gradients of a wide depthwise layer's weights, and of a strided one's input.
    """
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups > 1:
            layer.forward = partial(_forward, layer)  # type: ignore[method-assign]


def _forward(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    wide = layer.kernel_size[0] > 3 and layer.weight.requires_grad
    strided = layer.stride[0] > 1 and maps.requires_grad
    if not (torch.is_autocast_enabled("cpu") and (wide or strided)):
        return nn.Conv2d.forward(layer, maps)
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(layer, maps.float()).to(maps.dtype)
