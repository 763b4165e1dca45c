"""A stand-in for a GPU: the meta device holds no data, but refuses to mix with the CPU."""

from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


class _Readable(TorchDispatchMode):
    """Gives made-up values for what is read back, and is as strict as a GPU about devices."""

    operations = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options = options or {}
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor)]
        if not any(x.is_meta for x in tensors):
            return function(*arguments, **options)
        self.operations += 1
        first = tensors[0]
        if function is aten._local_scalar_dense.default:
            return 0.5 if first.is_floating_point() else first.dtype is torch.bool or 1
        if function is aten._to_copy.default and str(options.get("device")) == "cpu":
            return (0.1 + torch.rand(first.shape) / 10).to(options.get("dtype") or first.dtype)
        if function is aten.copy_.default:
            return first
        if function not in (aten.index.Tensor, aten.index_put_.default):
            assert all(x.is_meta or not x.ndim for x in tensors), f"{function} mixes devices"
        return function(*arguments, **options)


@contextmanager
def meta_gpu():
    """Inside, the default device is meta. Yields a counter of the `operations` that ran on it."""
    adamw, mode = torch.optim.AdamW, _Readable()
    with (
        patch("torch.accelerator.current_accelerator", return_value=torch.device("meta")),
        patch("torch.accelerator.is_available", return_value=False),  # to Accelerate and autograd
        patch("torch.accelerator.device_count", return_value=1),
        patch("retinakit.training.processes._MOST_LOADERS", 0),
        patch("torch.optim.AdamW", lambda *x, fused, **options: adamw(*x, **options)),
        patch("torch.autocast", lambda *_, **__: nullcontext()),
        mode,
    ):
        yield mode
