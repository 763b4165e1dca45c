"""The one training loop: any network, batches and loss, resumable at any checkpoint."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.amp.grad_scaler import GradScaler
from torch.utils.data import DataLoader, Dataset, default_convert

from retinakit.training.devices import device, precision
from retinakit.training.files import written_whole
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
    `loss_of` may run its forward pass under `mixed_precision`. The network stays on the device.
    """
    accelerator, target = start_accelerator(), device()
    notes = {} if notes is None else notes
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    model = accelerator.prepare(network.to(target))
    # Small gradients vanish in float16 unless the loss is scaled up.
    scaler = GradScaler(target.type, enabled=precision() is torch.float16)
    parts: dict[str, Any] = {"network": network, "optimizer": optimizer, "scaler": scaler}
    done = _restore(parts, notes, checkpoint) if checkpoint.exists() else 0
    model.train()
    batches = _batches(batch_at, range(done * passes, steps * passes), loaders)
    for step in range(done, steps):
        torch.manual_seed(seed * steps + step)
        for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak * rate_at(step)
        total = torch.zeros((), device=target)
        for left in reversed(range(passes)):
            batch = {name: value.to(target) for name, value in next(batches).items()}
            # Dropout must differ between processes, and not depend on who made the batch.
            entropy = np.random.SeedSequence([seed, step, left, accelerator.process_index])
            torch.manual_seed(int(entropy.generate_state(1)[0]))
            with accelerator.no_sync(model) if left else nullcontext():
                loss = loss_of(model, batch) / passes
                torch.autograd.backward(scaler.scale(loss))
            total += loss.detach()
        if clip:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        done = step + 1
        yield done, accelerator.reduce(total, "mean").item()
        # Only now, so that whatever the caller does at this step is never skipped on resuming.
        if accelerator.is_main_process and (done % steps_per_checkpoint == 0 or done == steps):
            state = {name: part.state_dict() for name, part in parts.items()}
            save_whole({**state, "done": done, "notes": notes}, checkpoint)
    network.eval()


@dataclass
class _Numbered(Dataset[dict[str, NDArray[Any]]]):
    batch_at: Callable[[int], Batch]

    def __getitem__(self, number: int) -> dict[str, NDArray[Any]]:
        # Arrays travel by pipe. Tensors would go through /dev/shm, of which Docker allows 64 MB.
        return {name: value.numpy() for name, value in self.batch_at(number).items()}


def _batches(batch_at: Callable[[int], Batch], numbers: range, loaders: int) -> Iterator[Batch]:
    if not loaders:
        return map(batch_at, numbers)
    loader = DataLoader(
        _Numbered(batch_at),
        batch_size=None,
        sampler=numbers,
        num_workers=loaders,
        collate_fn=lambda arrays: arrays,
        multiprocessing_context="fork",
    )
    return map(default_convert, loader)


def _restore(parts: dict[str, Any], notes: dict[str, Any], checkpoint: Path) -> int:
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    for name, part in parts.items():
        if state.get(name):  # a scaler has no state outside float16
            part.load_state_dict(state[name])
    notes.update(state.get("notes", {}))
    return int(state["done"])


def save_whole(state: dict[str, Any], checkpoint: Path) -> None:
    """Save a checkpoint. A kill while writing leaves the previous one whole."""
    with written_whole(checkpoint) as partial, partial.open("wb") as stream:
        try:
            torch.save(state, stream)
        except RuntimeError as error:  # on a full disk, PyTorch's own error hides the OSError
            raise error.__context__ or error from None
