"""Fit training to a time budget.

Plans come from counted work and a nominal speed, never from a clock: a clock would give two runs
with one seed different numbers of steps, and so different models.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from retinakit.training.devices import device, precision
from retinakit.training.network import Network
from retinakit.training.processes import start_accelerator
from retinakit.training.recipe import Stage

# Multiply-adds a second, for a core with AVX2 and for a modest GPU.
_CORE_SPEED, _GPU_SPEED = 45e9, 2e12
_SCALING = 0.85  # twice the cores give less than twice the speed
# Writing a layer's output value, and preparing a pixel, take as long as so many multiply-adds.
_PER_ACTIVATION, _PER_PIXEL = 30, 3000
_GAIN_IN_16_BITS = 1.3
_FEWEST_STEPS = 20
_CHECKS_IN_A_HURRY = 3
_MOST_FOR_A_REFIT = 0.35  # of a stage's time


class Speeds(NamedTuple):
    """Nominal multiply-adds a second, over all processes."""

    inference: float
    training: float


def machine_speeds() -> Speeds:
    """The speeds of this device, from its kind and its number of cores."""
    on_cpu = device().type == "cpu"
    each = _CORE_SPEED * torch.get_num_threads() ** _SCALING if on_cpu else _GPU_SPEED
    speed = float(each * start_accelerator().num_processes)
    return Speeds(speed, speed * (1 if precision() is torch.float32 else _GAIN_IN_16_BITS))


def work_per_image(network: Network, size: int, *, frozen: str | None = None) -> float:
    """Multiply-adds of a forward pass; or, given what is `frozen`, of training.

    PyTorch's `FlopCounterMode` leaves out activations, which take most of a MobileNet's time.
    """
    total = float(_PER_PIXEL * size**2)

    def count(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal total
        if not (inputs and isinstance(inputs[0], Tensor) and isinstance(output, Tensor)):
            return
        dense = isinstance(layer, nn.Conv2d | nn.Linear)
        each = _PER_ACTIVATION + (next(layer.parameters())[0].numel() if dense else 0)
        # Backward costs the same again for the inputs, and again for the weights.
        learning = frozen is not None and any(p.requires_grad for p in layer.parameters())
        total += output.numel() * each * (1 + inputs[0].requires_grad + learning)

    network.freeze("." if frozen is None else frozen)
    idle = nn.Identity | nn.Dropout
    leaves = [x for x in network.modules() if not list(x.children()) and not isinstance(x, idle)]
    hooks = [layer.register_forward_hook(count) for layer in leaves]
    try:
        network.eval()(torch.zeros(1, size, size, 3, device=network.head.weight.device))
    finally:
        for hook in hooks:
            hook.remove()
    return total


@dataclass(frozen=True)
class Schedule:
    """A stage, as much of it as the time budget allows."""

    stage: Stage
    batch: int
    steps_per_epoch: int
    steps: int
    checks: frozenset[int]
    """The steps after which the weights are validated."""
    seconds: float
    refits: bool = False
    """Whether the head is tuned afresh before the last check."""


def schedule(
    stage: Stage,
    images: int,
    *,
    per_image: float,
    per_check: float,
    per_refit: float,
    seconds: float,
) -> Schedule | None:
    """The whole stage if it fits in `seconds`, else as much as does; None if that is too little."""
    batch = min(stage.batch, images)
    per_epoch, per_step = images // batch, batch * per_image
    steps, checks = stage.epochs * per_epoch, stage.epochs
    refits = stage.refit_head and per_refit <= _MOST_FOR_A_REFIT * seconds
    seconds -= refits * per_refit
    if steps * per_step + checks * per_check > seconds:
        # Weights on the way to a refitted head seldom beat it, so their checks go first.
        ample = 10 * per_check < seconds and not refits
        checks = min(checks, _CHECKS_IN_A_HURRY if ample else 1)
        steps = min(steps, int((seconds - checks * per_check) / per_step))
        if steps < _FEWEST_STEPS:
            return None
    after = frozenset(np.linspace(0, steps, checks + 1)[1:].round().astype(int).tolist())
    total = steps * per_step + checks * per_check + refits * per_refit
    return Schedule(stage, batch, per_epoch, steps, after, total, refits)
