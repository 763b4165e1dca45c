"""See what layers took and gave during a network's own forward pass."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from torch import Tensor, nn


class Call(NamedTuple):
    """A layer's first input, and its output."""

    input: Tensor
    output: Tensor


@contextmanager
def recorded(layers: Iterable[nn.Module]) -> Iterator[dict[nn.Module, Call]]:
    """Record each layer's last call within the block."""
    calls: dict[nn.Module, Call] = {}

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if inputs:
            calls[layer] = Call(inputs[0], output)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        yield calls
