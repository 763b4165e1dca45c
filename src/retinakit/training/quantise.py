"""Turn a network's dense layers to int8 without losing accuracy.

One range for a whole tensor ruins ConvNeXt, whose channels differ widely in size. So each
channel gets its own range (after SmoothQuant), each weight's rounding error is passed to those
not yet rounded (GPTQ), and the residual stream stays in float32. Linear layers become 1x1
convolutions, which OpenVINO runs twice as fast in int8; NNCF's graph gained nothing on AVX2.
"""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from timm.layers import LayerNorm2d
from timm.models.convnext import ConvNeXtBlock
from torch import Tensor, nn
from torch.nn.functional import conv2d

from retinakit.training.network import Network

# Seven bits, because processors without VNNI add pairs of products in 16 bits and would overflow.
_WEIGHT_LEVELS = 63
_ACTIVATION_LEVELS = 255
# 1 gives every channel all its levels, and leaves the differences in size to the weights.
_EQUALISATION = 0.8
_QUIETEST = 0.75
_CELLS_PER_IMAGE = 100
_BLOCK = 64


def quantised(network: Network, samples: Iterable[Tensor]) -> Network:
    """A copy for export, with ranges from `samples`: batches of preprocessed training images."""
    network = copy.deepcopy(network).cpu().eval()
    for block in network.modules():
        if isinstance(block, ConvNeXtBlock) and not block.use_conv_mlp:
            _use_convolutions(block)
    for name, layer in list(network.encoder.named_modules()):
        if isinstance(layer, LayerNorm2d) and not name.startswith("head."):
            network.encoder.set_submodule(name, _ChannelNorm(layer))
    observers = {
        name: _Observer(layer)
        for name, layer in network.encoder.named_modules()
        if _is_dense(layer)
    }
    with torch.no_grad():
        for pixels in samples:
            network(pixels)
        for name, observer in observers.items():
            network.encoder.set_submodule(name, _Int8Conv(observer))
    return network


def normalise_channels(cells: Tensor, eps: float = 1e-5) -> Tensor:
    """A layer norm of (B, C, H, W) without the transposes, which cost a tenth of the time."""
    centred = cells - cells.mean(dim=1, keepdim=True)
    return centred * ((centred * centred).mean(dim=1, keepdim=True) + eps).rsqrt()


class _ChannelNorm(nn.Module):
    def __init__(self, norm: nn.LayerNorm) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = norm.weight, norm.bias, norm.eps

    def forward(self, cells: Tensor) -> Tensor:
        scaled = normalise_channels(cells, self.eps) * self.weight[:, None, None]
        return scaled + self.bias[:, None, None]


def _use_convolutions(block: ConvNeXtBlock) -> None:
    norm = LayerNorm2d(len(block.norm.weight), eps=block.norm.eps)
    norm.load_state_dict(block.norm.state_dict())
    block.norm, block.use_conv_mlp = norm, True
    for name in ("fc1", "fc2"):
        linear = getattr(block.mlp, name)
        convolution = nn.Conv2d(linear.in_features, linear.out_features, 1)
        convolution.load_state_dict({"weight": linear.weight[..., None, None], "bias": linear.bias})
        setattr(block.mlp, name, convolution)


def _is_dense(layer: nn.Module) -> bool:
    # Padding would not be shifted with the input, and the pixels deserve full precision.
    return (
        isinstance(layer, nn.Conv2d)
        and (layer.groups, layer.padding) == (1, (0, 0))
        and layer.in_channels > 3
    )


class _Observer:
    """The range of each channel that enters a layer, and how its inputs vary together."""

    def __init__(self, layer: nn.Conv2d) -> None:
        self.layer = layer
        self.low = self.high = torch.zeros(layer.in_channels)
        width = layer.weight[0].numel()
        self.count, self.sum, self.products = 0, torch.zeros(width), torch.zeros(width, width)
        self._generator = torch.Generator().manual_seed(0)
        layer.register_forward_pre_hook(lambda _, inputs: self._observe(inputs[0]))

    def _observe(self, inputs: Tensor) -> None:
        self.low = self.low.minimum(inputs.amin(dim=(0, 2, 3)))
        self.high = self.high.maximum(inputs.amax(dim=(0, 2, 3)))
        (rows, columns), (down, across) = self.layer.kernel_size, self.layer.stride
        windows = inputs.unfold(2, rows, down).unfold(3, columns, across)
        cells = windows.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(0, 2)
        drawn = torch.randperm(len(cells), generator=self._generator)
        cells = cells[drawn[: _CELLS_PER_IMAGE * len(inputs)]]
        self.count += len(cells)
        self.sum += cells.sum(dim=0)
        self.products.addmm_(cells.T, cells)


class _Int8Conv(nn.Module):
    """Its float weight is `levels * step * gain`, and its bias takes back what `offset` adds."""

    def __init__(self, seen: _Observer) -> None:
        super().__init__()
        layer, self.stride = seen.layer, seen.layer.stride
        observed = seen.high - seen.low + 1e-6
        # A channel that was quiet in the samples may not be for a rare disease.
        span = observed.clamp(min=observed.quantile(_QUIETEST).item())
        gain = _ACTIVATION_LEVELS / (span**_EQUALISATION * span.max() ** (1 - _EQUALISATION))
        spare_below_zero = (_ACTIVATION_LEVELS - observed * gain) * -seen.low.sum() / observed.sum()
        offset = (spare_below_zero - seen.low * gain).round()

        gains, offsets = (x.repeat_interleave(layer.weight[0, 0].numel()) for x in (gain, offset))
        weight, mean = layer.weight.flatten(1) / gains, seen.sum / seen.count * gains
        covariance = seen.products / seen.count * gains.outer(gains) - mean.outer(mean)
        step = weight.abs().amax(dim=1).clamp(min=1e-12) / _WEIGHT_LEVELS
        levels = _rounded(weight / step[:, None], covariance)
        bias = weight @ mean - step * (levels @ (mean + offsets))

        self.gain, self.offset = nn.Buffer(gain[:, None, None]), nn.Buffer(offset[:, None, None])
        self.levels = nn.Buffer(levels.reshape(layer.weight.shape).to(torch.int8))
        self.step = nn.Buffer(step)
        self.bias = nn.Buffer(bias if layer.bias is None else bias + layer.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        scaled = inputs * self.gain + self.offset
        rounded = torch.fake_quantize_per_tensor_affine(scaled, 1.0, 0, 0, _ACTIVATION_LEVELS)
        weight = _Dequantise.apply(self.levels, self.step)
        return conv2d(rounded, weight, self.bias, self.stride)


class _Dequantise(torch.autograd.Function):
    """Keeps the weights as int8 in the exported file."""

    @staticmethod
    def forward(_: Any, levels: Tensor, step: Tensor) -> Tensor:
        return levels * step[:, None, None, None]

    @staticmethod
    def symbolic(graph: Any, levels: Any, step: Any) -> Any:
        weight = graph.op("DequantizeLinear", levels, step, axis_i=0)
        return weight.setType(levels.type().with_dtype(torch.float32))


def _rounded(weight: Tensor, covariance: Tensor) -> Tensor:
    """GPTQ (Frantar et al. 2023) on (outputs, inputs) weights that are already in levels."""
    order = covariance.diagonal().argsort(descending=True)
    damping = (0.02 * covariance.diagonal().mean() + 1e-3) * torch.eye(len(covariance))
    inverse = torch.linalg.inv((covariance[order][:, order] + damping).double())
    factor = torch.linalg.cholesky(inverse, upper=True).float()
    factor /= factor.diagonal().clone()[:, None]
    rows = weight.T[order]  # one an input
    for start in range(0, len(rows), _BLOCK):
        end = min(start + _BLOCK, len(rows))
        errors = torch.empty(end - start, rows.shape[1])
        for row in range(start, end):
            level = rows[row].round().clamp(-_WEIGHT_LEVELS, _WEIGHT_LEVELS)
            errors[row - start], rows[row] = rows[row] - level, level
            rows[row + 1 : end] -= factor[row, row + 1 : end].outer(errors[row - start])
        rows[end:] -= factor[start:end, end:].T @ errors
    return rows[order.argsort()].T
