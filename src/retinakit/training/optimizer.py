"""AdamW with layer decay, and its schedules."""

import math

import torch
from timm.optim import Lookahead, param_groups_layer_decay

from retinakit.training.network import Network
from retinakit.training.recipe import Optimisation


def build_optimizer(network: Network, settings: Optimisation) -> torch.optim.Optimizer:
    """AdamW with lower rates for earlier layers, and a rate of its own for the head."""
    groups = param_groups_layer_decay(
        network.encoder,
        weight_decay=settings.weight_decay,
        no_weight_decay_list=getattr(network.encoder, "no_weight_decay", set)(),
        layer_decay=settings.layer_decay,
    )
    for group in groups:
        group["lr"] = settings.learning_rate * group.pop("lr_scale")
    head = {"params": list(network.head.parameters()), "lr": settings.head_learning_rate}
    adam = torch.optim.AdamW([*groups, head], weight_decay=0, betas=settings.betas, fused=True)
    return Lookahead(adam, alpha=0.5, k=settings.lookahead) if settings.lookahead else adam


def warm_up_then_cosine(step: int, *, warm_up: int, steps: int, floor: float = 0.0) -> float:
    """The learning rate's factor at a step: a linear rise, then a cosine to `floor`."""
    if step < warm_up:
        return (step + 1) / (warm_up + 1)
    return floor + (1 - floor) * (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2
