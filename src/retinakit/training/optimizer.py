"""AdamW with layer decay, and its schedule."""

import torch
from timm.optim import param_groups_layer_decay

from retinakit.training.network import Network
from retinakit.training.recipe import Optimisation


def build_optimizer(network: Network, settings: Optimisation) -> torch.optim.Optimizer:
    groups = param_groups_layer_decay(
        network.encoder, weight_decay=settings.weight_decay, layer_decay=settings.layer_decay
    )
    for group in groups:
        group["lr"] = settings.learning_rate * group.pop("lr_scale")
    head = {"params": list(network.head.parameters()), "lr": settings.head_learning_rate}
    return torch.optim.AdamW([*groups, head], weight_decay=0, betas=(0.9, 0.99), fused=True)


def warm_up_then_decay(step: int, *, warm_up: int, steps: int) -> float:
    return min((step + 1) / (warm_up + 1), (steps - step) / max(1, steps - warm_up))
