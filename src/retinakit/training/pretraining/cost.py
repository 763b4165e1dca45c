"""What a method needs in memory and time, measured on this machine before training begins."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from retinakit.errors import RetinakitError
from retinakit.training.devices import device, mixed_precision
from retinakit.training.loop import Batch
from retinakit.training.pretraining.method import PretrainingMethod
from retinakit.training.pretraining.pictures import packed
from retinakit.training.processes import once, processes_here, start_accelerator

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_USABLE_SHARE = 0.85
# The backward pass and the allocator take more than the forward pass has saved.
_ACTIVATION_MARGIN = 1.5
_TRIAL_IMAGES = 2
SMALLER = "Choose a smaller --size, or a smaller --backbone such as vit_tiny_patch16_224."


@dataclass(frozen=True)
class Memory:
    """The memory at hand and needed, in bytes, for one process whose weights are already loaded."""

    free: int
    fixed: int
    per_image: int = 0

    def holds(self, images: int) -> bool:
        """Whether a pass of so many `images` fits."""
        return self.fixed + images * self.per_image <= self.free

    def require(self, images: int, advice: str = SMALLER) -> None:
        """Refuse a pass of so many `images` if it does not fit."""
        if not self.holds(images):
            needed = self.fixed + images * self.per_image
            raise RetinakitError(
                f"Pretraining needs at least {needed / 1e9:.1f} GB more memory, and "
                f"{self.free / 1e9:.1f} GB is free. {advice}"
            )


def free_memory() -> int:
    """The bytes that one process may take on its device."""
    if device().type == "cuda":
        return int(_USABLE_SHARE * torch.cuda.mem_get_info(device())[0])
    free = psutil.virtual_memory().available // processes_here()
    with suppress(OSError, ValueError):  # there is no container, or it has no limit
        limit = int(_CONTAINER_LIMIT.read_text()) // processes_here()
        free = min(free, limit - psutil.Process().memory_info().rss)
    return max(0, int(_USABLE_SHARE * free))


def measure_memory(method: PretrainingMethod) -> Memory:
    """Measure what training needs, and move the method to its device if it can fit there."""
    # A gradient, two moments, and the copy of the gradient that processes exchange.
    copies = 3 + (start_accelerator().num_processes > 1)
    fixed = copies * sum(x.nbytes for x in method.parameters() if x.requires_grad)
    if device().type != "cpu":
        fixed += sum(x.nbytes for x in method.parameters())
    free = once(free_memory)
    Memory(free, fixed).require(0)
    method.to(device())
    saved: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with _trial(method, _TRIAL_IMAGES) as batch:
        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            loss = method(batch)
        torch.autograd.backward(loss)
    weights = {x.untyped_storage().data_ptr() for x in method.parameters()}
    activations = sum(size for address, size in saved.items() if address not in weights)
    # Addresses may be used again differently in each process, and all must plan alike.
    return once(lambda: Memory(free, fixed, int(_ACTIVATION_MARGIN * activations / _TRIAL_IMAGES)))


def seconds_per_image(method: PretrainingMethod, images: int) -> float:
    """The time that an image adds to a step in one process, from a pass of so many `images`."""
    with _trial(method, images) as batch:
        start = time.perf_counter()
        with mixed_precision():
            loss = method(batch)
        torch.autograd.backward(loss)
        loss.item()  # waits for a GPU
        return (time.perf_counter() - start) / images


@contextmanager
def _trial(method: PretrainingMethod, images: int) -> Iterator[Batch]:
    """A batch of noise, which leaves no trace in gradients or running statistics."""
    side = method.views.preprocessing.side
    noise = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    batch = method.views.batch([packed(noise)] * images, [[seed] for seed in range(images)])
    buffers = [buffer.clone() for buffer in method.train().buffers()]
    yield {name: value.to(device()) for name, value in batch.items()}
    method.zero_grad()
    for buffer, before in zip(method.buffers(), buffers, strict=True):
        buffer.copy_(before)
