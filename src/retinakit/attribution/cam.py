"""Class activation maps: Cen et al. 2021's modified CAM, and Selvaraju et al. 2017's Grad-CAM.

Each takes (size, size, 3) pixels and gives a (rows, columns) grid, on the scale of the score.
"""

import torch
from torch import Tensor, nn

from retinakit.attribution.choices import UnfitMethodError
from retinakit.attribution.recording import recorded
from retinakit.training.export import WithMaps, as_grid
from retinakit.training.network import Network


class ModifiedCam:
    """max(0, sum of max(0, weight) * feature map): plain CAM without the negative weights."""

    def __init__(self, network: Network, size: int) -> None:
        self._network, self._exported = network, WithMaps(network, size)
        if not self._exported.exact:
            raise UnfitMethodError(
                "its head does not read the mean of its feature maps. Use --method grad-cam."
            )

    @torch.no_grad()
    def __call__(self, pixels: Tensor, readout: Tensor) -> Tensor:
        cells = self._exported.cells(self._network.feature_maps(pixels[None]))[0]
        return (cells @ (readout @ self._network.head.weight).relu()).relu()


def grad_cam(network: Network, pixels: Tensor, readout: Tensor) -> Tensor:
    """max(0, sum of pooled gradient * feature map), at the last maps that the score reads."""
    encoder = network.encoder
    with torch.no_grad():
        last = network.feature_maps(pixels[None])
    score = network.head(network.pool(last.requires_grad_().clone())) @ readout
    cells, slopes = _cells_and_slopes(encoder, last, score)
    if not slopes.any() and last.ndim == 3:
        # A class token has gathered the patches by then, so go back to where it last read them.
        attention = _last_attention(encoder)
        with recorded([attention]) as calls:
            score = network(pixels[None].clone().requires_grad_()) @ readout
        cells, slopes = _cells_and_slopes(encoder, calls[attention].input, score)
    return (cells @ slopes.sum(dim=(0, 1))).relu()


def _cells_and_slopes(encoder: nn.Module, maps: Tensor, score: Tensor) -> tuple[Tensor, Tensor]:
    if maps.ndim not in (3, 4):
        raise UnfitMethodError("it has no grid of features. Use --method expected-gradients.")
    [gradient] = torch.autograd.grad(score.sum(), maps)
    return as_grid(encoder, maps.detach())[0], as_grid(encoder, gradient)[0]


def _last_attention(encoder: nn.Module) -> nn.Module:
    attention = getattr(getattr(encoder, "blocks", [None])[-1], "attn", None)
    if not isinstance(attention, nn.Module):
        raise UnfitMethodError(
            "its score does not depend on its last patch tokens. Use --method expected-gradients."
        )
    return attention
