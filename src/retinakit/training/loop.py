"""The one training loop: any network, batches and loss, resumable at any checkpoint."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import torch
from accelerate import Accelerator
from torch import Tensor, nn

Batch: TypeAlias = dict[str, Tensor]

_STEPS_PER_CHECKPOINT = 25


def fit(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    *,
    batch_at: Callable[[int], Batch],
    loss_of: Callable[[nn.Module, Batch], Tensor],
    rate_at: Callable[[int], float],
    steps: int,
    checkpoint: Path,
    seed: int,
) -> Iterator[tuple[int, float]]:
    """Train, yielding the steps done and the loss; `rate_at` scales every learning rate.

    A step's batch and randomness depend on its number alone, so a resumed run equals an unbroken
    one.
    """
    accelerator = Accelerator()
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    model, stepper = accelerator.prepare(network, optimizer)
    done = _restore(network, optimizer, checkpoint) if checkpoint.exists() else 0
    model.train()
    for step in range(done, steps):
        torch.manual_seed(seed * steps + step)
        for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak * rate_at(step)
        batch = {name: value.to(accelerator.device) for name, value in batch_at(step).items()}
        loss = loss_of(model, batch)
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(model.parameters(), 5.0)
        stepper.step()
        stepper.zero_grad()
        done = step + 1
        if accelerator.is_main_process and (done % _STEPS_PER_CHECKPOINT == 0 or done == steps):
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            _save({**state, "done": done}, checkpoint)
        yield done, loss.item()
    network.eval()


def _restore(network: nn.Module, optimizer: torch.optim.Optimizer, checkpoint: Path) -> int:
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    network.load_state_dict(state["network"])
    optimizer.load_state_dict(state["optimizer"])
    return int(state["done"])


def _save(state: dict[str, Any], checkpoint: Path) -> None:
    # A kill while writing must leave the previous checkpoint whole.
    partial = checkpoint.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(checkpoint)
