"""The device that PyTorch works on, and the precision in which it trains."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import torch

from retinakit.errors import RetinakitError

_PRECISIONS = {"no": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_chosen: ContextVar[torch.device | None] = ContextVar("device", default=None)


def find_device(name: str | None = None) -> torch.device:
    """The device of that name, such as `cpu` or `cuda:1`; by default a GPU if there is one."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    count = torch.accelerator.device_count() if gpu else 0
    present = ["cpu", *(f"{gpu.type}:{index}" for index in range(count) if gpu)]
    if gpu and name in (None, gpu.type):
        # A launcher gives each of its processes a GPU of its own.
        return torch.device(gpu.type, int(os.environ.get("LOCAL_RANK", 0)) % count)
    if name not in (None, *present):
        raise RetinakitError(f"There is no device {name!r}. PyTorch finds {', '.join(present)}.")
    return torch.device(name or "cpu")


def device() -> torch.device:
    """The device of the enclosing `using_device`, or else the default one."""
    return _chosen.get() or find_device()


@contextmanager
def using_device(name: str | None, advice: str) -> Iterator[torch.device]:
    """Work on the named device. If its memory runs out, the error gives the `advice`."""
    chosen = find_device(name)
    token = _chosen.set(chosen)
    try:
        yield chosen
    except torch.OutOfMemoryError as error:
        raise RetinakitError(
            f"The device {chosen} ran out of memory. {advice} Or use --device cpu."
        ) from error
    finally:
        _chosen.reset(token)


def precision() -> torch.dtype:
    """The type of a training step's forward pass: 16 bits where the hardware has them."""
    if asked := os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower():
        if asked not in _PRECISIONS:
            raise RetinakitError(f"The precision {asked!r} is not one of {', '.join(_PRECISIONS)}.")
        return _PRECISIONS[asked]
    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    # Emulated bfloat16 is slower than float32.
    native = device().type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def mixed_precision() -> AbstractContextManager[object]:
    """A context for a training step's forward pass."""
    dtype = precision()
    return nullcontext() if dtype is torch.float32 else torch.autocast(device().type, dtype)


def describe_device(*, training: bool = False) -> str:
    """A line for the terminal."""
    name = f" ({torch.cuda.get_device_name(device())})" if device().type == "cuda" else ""
    dtype = str(precision()).removeprefix("torch.")
    return f"Device: {device()}{name}{f', training in {dtype}' if training else ''}."
