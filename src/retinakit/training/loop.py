"""The one training loop: any network, batches and loss, resumable at any checkpoint."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from retinakit.training.processes import start_accelerator

Batch: TypeAlias = dict[str, Tensor]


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
    steps_per_checkpoint: int = 25,
    clip: float | None = 5.0,
    notes: dict[str, Any] | None = None,
) -> Iterator[tuple[int, float]]:
    """Train, yielding the steps done and the loss; `rate_at` scales every learning rate.

    A step's batch and randomness depend on its number alone, so a resumed run equals an unbroken
    one. `notes` are the caller's own, saved and restored in place with the weights.
    """
    accelerator = start_accelerator()
    notes = {} if notes is None else notes
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    model, stepper = accelerator.prepare(network, optimizer)
    done = _restore(network, optimizer, notes, checkpoint) if checkpoint.exists() else 0
    model.train()
    for step in range(done, steps):
        torch.manual_seed(seed * steps + step)
        for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak * rate_at(step)
        batch = {name: value.to(accelerator.device) for name, value in batch_at(step).items()}
        loss = loss_of(model, batch)
        accelerator.backward(loss)
        if clip:
            accelerator.clip_grad_norm_(model.parameters(), clip)
        stepper.step()
        stepper.zero_grad()
        done = step + 1
        yield done, loss.item()
        # Only now, so that whatever the caller does at this step is never skipped on resuming.
        if accelerator.is_main_process and (done % steps_per_checkpoint == 0 or done == steps):
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            save_whole({**state, "done": done, "notes": notes}, checkpoint)
    network.eval()


def _restore(
    network: nn.Module, optimizer: torch.optim.Optimizer, notes: dict[str, Any], checkpoint: Path
) -> int:
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    network.load_state_dict(state["network"])
    optimizer.load_state_dict(state["optimizer"])
    notes.update(state.get("notes", {}))
    return int(state["done"])


def save_whole(state: dict[str, Any], checkpoint: Path) -> None:
    # A kill while writing must leave the previous checkpoint whole.
    partial = checkpoint.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(checkpoint)
