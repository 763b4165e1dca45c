"""DeepSHAP (Lundberg and Lee 2017): DeepLIFT's multipliers, for one reference at a time.

The rules are applied to each operation as it runs. Hooks on modules, as in Captum, miss functional
and in-place activations, mix up a module that is used twice, and take any layer that they do not
know for linear.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from retinakit.attribution.choices import UnfitMethodError
from retinakit.training.network import Network

# Their ordinary gradient is their multiplier. Dropout and batch norm are linear in evaluation.
_LINEAR = {
    *("add", "sub", "rsub", "neg", "sum", "mean", "dropout", "batch_norm", "pad"),
    *("avg_pool2d", "adaptive_avg_pool2d", "cat", "stack", "chunk", "split", "getitem"),
    *("view", "reshape", "flatten", "permute", "transpose", "squeeze", "unsqueeze"),
    *("expand", "expand_as", "contiguous", "clone", "to", "float"),
    *("new_ones", "new_zeros", "new_full", "ones_like", "zeros_like"),
}
_LINEAR_IN_FIRST = {"conv2d", "linear", "matmul", "div", "truediv"}
_ELEMENTWISE = {
    *("relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "softplus"),
    *("sigmoid", "tanh", "hardsigmoid", "hardswish", "hardtanh"),
}
_SMALLEST_STEP = 1e-4
_OFFER = "Use --method expected-gradients, which fits any network."


def deep_shap(network: Network, pixels: Tensor, readout: Tensor, reference: Tensor) -> Tensor:
    """A (size, size) map that adds up to the score of `pixels` less that of `reference`."""
    pair = torch.stack([pixels, reference]).requires_grad_()
    with _DeepLiftRules():
        logits = network(pair)
    [multipliers] = torch.autograd.grad(logits[0] @ readout, pair)
    return (multipliers[0] * (pixels - reference)).sum(dim=-1)


class _DeepLiftRules(TorchFunctionMode):
    """On a batch of a picture and its reference: the same values, with multipliers as gradients.

    The network's weights must be frozen, so that only what depends on the picture has a gradient.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        options, name = kwargs or {}, func.__name__.strip("_")
        varying = [x for x in _tensors([*args, *options.values()]) if x.requires_grad]
        first_alone = len(varying) == 1 and bool(args) and varying[0] is args[0]
        if name in _ELEMENTWISE and first_alone:
            outputs = _rescaled(args[0], lambda x: func(x.clone(), *args[1:], **options))
        elif name == "mul" and len(varying) == 2:
            outputs = _shared_product(*varying)
        elif name == "max_pool2d" and first_alone:
            return _max_pooled(*args, **options)
        else:
            outputs = func(*args, **options)
            linear = name in _LINEAR or name == "mul" or (name in _LINEAR_IN_FIRST and first_alone)
            # Asking for a shape gives no tensor, and changes none.
            if varying and not linear and (_tensors([outputs]) or name == "setitem"):
                raise UnfitMethodError(f"no rule covers its {name}. {_OFFER}")
            return outputs
        in_place = options.get("inplace") or func.__name__ == f"{name}_"
        return args[0].copy_(outputs) if in_place else outputs


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    flat = (x for value in values for x in (value if isinstance(value, list | tuple) else [value]))
    return [x for x in flat if isinstance(x, Tensor)]


def _rescaled(pair: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
    """The rescale rule: the slope of the line between the reference's point and the picture's."""
    own, other = pair.detach()
    other = torch.where((own - other).abs() < _SMALLEST_STEP, own - _SMALLEST_STEP, other)
    outputs = activation(pair.detach())
    return outputs + _slope(outputs[0] - activation(other), own - other) * _change(pair)


def _shared_product(left: Tensor, right: Tensor) -> Tensor:
    """Shapley's split of a product, as in squeeze-and-excitation: each meets the other's mean."""
    a, b = left.detach(), right.detach()
    return a * b + b.mean(dim=0) * _change(left) + a.mean(dim=0) * _change(right)


def _max_pooled(pair: Tensor, *args: Any, **options: Any) -> Tensor:
    """A window's change goes to where the higher of its two maxima stands."""
    outputs, places = functional.max_pool2d_with_indices(pair.detach(), *args, **options)
    place = torch.where(outputs[0] >= outputs[1], places[0], places[1]).flatten(1)
    chosen = pair.flatten(2).gather(2, place.expand(2, -1, -1)).reshape(outputs.shape)
    own, other = chosen.detach()
    return outputs + _slope(outputs[0] - outputs[1], own - other) * _change(chosen)


def _slope(rise: Tensor, run: Tensor) -> Tensor:
    return torch.where(run == 0, 1, rise / run)


def _change(values: Tensor) -> Tensor:
    """Zero, with the gradient of `values`."""
    return values - values.detach()
