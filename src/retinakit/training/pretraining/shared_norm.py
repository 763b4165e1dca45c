"""Batch norm over the images of all processes, so that their number does not change the loss."""

import torch
from lightly.utils import dist
from timm.layers import convert_sync_batchnorm
from torch import Tensor, nn


def share_batch_norm(module: nn.Module, device: torch.device) -> None:
    """Make a module's batch norm layers use the images of all processes."""
    if dist.world_size() == 1:
        return
    if device.type != "cpu":
        convert_sync_batchnorm(module)
        return
    # PyTorch's own needs a GPU. Here every process normalises all images, and keeps its own.
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.register_forward_pre_hook(_gathered)
            layer.register_forward_hook(_own_part)


def _gathered(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
    return torch.cat(dist.gather(inputs[0].contiguous())) if layer.training else None


def _own_part(layer: nn.Module, _: tuple[Tensor], output: Tensor) -> Tensor | None:
    each = len(output) // dist.world_size()
    return output.narrow(0, dist.rank() * each, each).clone() if layer.training else None
