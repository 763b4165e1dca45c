"""The one training loop: any network, batches and loss, resumable at any checkpoint."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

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
    passes: int = 1,
    loaders: int = 0,
) -> Iterator[tuple[int, float]]:
    """Train, yielding the steps done and the loss; `rate_at` scales every learning rate.

    A step's batch and randomness depend on its number alone, so a resumed run equals an unbroken
    one. `notes` are the caller's own, saved and restored in place with the weights.

    A step adds up the gradients of several `passes`, and `batch_at` then counts passes. `loaders`
    are processes that make batches ahead. The loss is the mean over passes and processes.
    """
    accelerator = start_accelerator()
    notes = {} if notes is None else notes
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    model, stepper = accelerator.prepare(network, optimizer)
    done = _restore(network, optimizer, notes, checkpoint) if checkpoint.exists() else 0
    model.train()
    batches = _batches(batch_at, range(done * passes, steps * passes), loaders)
    for step in range(done, steps):
        torch.manual_seed(seed * steps + step)
        for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak * rate_at(step)
        total = torch.zeros((), device=accelerator.device)
        for left in reversed(range(passes)):
            batch = {name: value.to(accelerator.device) for name, value in next(batches).items()}
            with accelerator.no_sync(model) if left else nullcontext():
                loss = loss_of(model, batch) / passes
                accelerator.backward(loss)
            total += loss.detach()
        if clip:
            accelerator.clip_grad_norm_(model.parameters(), clip)
        stepper.step()
        stepper.zero_grad()
        done = step + 1
        yield done, accelerator.reduce(total, "mean").item()
        # Only now, so that whatever the caller does at this step is never skipped on resuming.
        if accelerator.is_main_process and (done % steps_per_checkpoint == 0 or done == steps):
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            save_whole({**state, "done": done, "notes": notes}, checkpoint)
    network.eval()


@dataclass
class _Numbered(Dataset[Batch]):
    batch_at: Callable[[int], Batch]

    def __getitem__(self, number: int) -> Batch:
        return self.batch_at(number)


def _batches(batch_at: Callable[[int], Batch], numbers: range, loaders: int) -> Iterator[Batch]:
    if not loaders:
        return map(batch_at, numbers)
    loader = DataLoader(
        _Numbered(batch_at),
        batch_size=None,
        sampler=numbers,
        num_workers=loaders,
        pin_memory=torch.cuda.is_available(),
        multiprocessing_context="fork",
    )
    return iter(loader)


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
