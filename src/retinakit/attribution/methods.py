"""Every method behind one signature."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from retinakit.attribution.cam import ModifiedCam, grad_cam
from retinakit.attribution.choices import AttributionMethod
from retinakit.attribution.deepshap import deep_shap
from retinakit.attribution.relprop import Relprop
from retinakit.training.network import Network

Attribute: TypeAlias = Callable[[Tensor, Tensor, Sequence[Tensor]], Tensor]
"""From (size, size, 3) pixels, a readout and references like the pixels, to (size, size) shares."""


def attributor(method: AttributionMethod, network: Network, size: int, *, steps: int) -> Attribute:
    """A method's function for a network, which it freezes. It raises `UnfitMethodError` now."""
    network.eval().requires_grad_(False)
    if method == "cam":
        return _enlarging(ModifiedCam(network, size))
    if method == "relprop":
        return _enlarging(Relprop(network))
    if method == "expected-gradients":
        from retinakit.attribution.expected_gradients import path_gradients  # Captum loads slowly

        return _averaging(partial(path_gradients, network, steps=steps))
    attribute = (
        _enlarging(partial(grad_cam, network))
        if method == "grad-cam"
        else _averaging(partial(deep_shap, network))
    )
    # These two learn only by running whether they fit.
    trial = 255 * torch.rand(size, size, 3, generator=torch.Generator().manual_seed(0))
    trial = trial.to(network.mean.device)
    attribute(trial, torch.eye(network.head.out_features).to(trial)[0], [trial])
    return attribute


def _enlarging(grid_of: Callable[[Tensor, Tensor], Tensor]) -> Attribute:
    def attribute(pixels: Tensor, readout: Tensor, _: Sequence[Tensor]) -> Tensor:
        grid, size = grid_of(pixels, readout), len(pixels)
        enlarged: Tensor = functional.interpolate(grid[None, None], (size, size), mode="bilinear")
        return enlarged[0, 0] / size**2

    return attribute


def _averaging(shares_of: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Attribute:
    def attribute(pixels: Tensor, readout: Tensor, references: Sequence[Tensor]) -> Tensor:
        return torch.stack([shares_of(pixels, readout, each) for each in references]).mean(dim=0)

    return attribute
