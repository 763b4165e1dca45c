"""RELPROP (Chefer, Gur and Wolf 2021) for timm's plain vision transformers."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import torch
from timm.layers import Mlp
from timm.models.vision_transformer import Attention, Block, VisionTransformer
from torch import Tensor, nn

from retinakit.attribution.choices import UnfitMethodError
from retinakit.attribution.recording import Call, recorded
from retinakit.attribution.relevance import (
    through_linear,
    through_mean,
    through_product,
    through_sum,
)
from retinakit.training.network import Network

Calls: TypeAlias = Mapping[nn.Module, Call]


class Relprop:
    """From (size, size, 3) pixels to the (rows, columns) relevance of the patches."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._encoder: Any = network.encoder
        if fault := _beyond_the_rules(self._encoder):
            raise UnfitMethodError(f"{fault}. Use --method grad-cam.")
        for block in self._encoder.blocks:
            block.attn.fused_attn = False  # a fused kernel never shows its attention

    def __call__(self, pixels: Tensor, readout: Tensor) -> Tensor:
        encoder, blocks = self._encoder, self._encoder.blocks
        with recorded(self._network.modules()) as calls:
            score = self._network(pixels[None].clone().requires_grad_()) @ readout
        attentions = [calls[block.attn.attn_drop].output for block in blocks]
        gradients = torch.autograd.grad(score.sum(), attentions)
        with torch.no_grad():
            relevances = self.attention_relevances(calls, readout)
        # The product of every block's (I + flow), less I, which would swamp it in float32.
        rolled = pixels.new_zeros(attentions[0].shape[-2:])
        for gradient, relevance in zip(gradients, relevances, strict=True):
            flow = (gradient * relevance)[0].relu().mean(dim=0)  # (tokens, tokens)
            rolled = rolled + flow + flow @ rolled
        patches = rolled[self._pooled_tokens(), encoder.num_prefix_tokens :].mean(dim=0)
        return patches.reshape(math.isqrt(len(patches)), -1)

    def attention_relevances(self, calls: Calls, readout: Tensor) -> list[Tensor]:
        """Each block's (1, heads, tokens, tokens) relevance, first to last."""
        head, pooled = self._network.head, self._pooled_tokens()
        weight = (readout @ head.weight)[None]
        of_features = through_linear(weight.new_ones(1), calls[head].input[0], weight)
        tokens = calls[self._encoder.norm].output
        relevance = torch.zeros_like(tokens)
        relevance[0, pooled] = through_mean(of_features, tokens[0, pooled])
        found = []
        for block in reversed(self._encoder.blocks):
            relevance, of_attention = through_block(relevance, block, calls)
            found.append(of_attention)
        return found[::-1]

    def _pooled_tokens(self) -> slice:
        if self._encoder.global_pool == "token":
            return slice(0, 1)
        with_prefix = getattr(self._encoder, "pool_include_prefix", False)
        return slice(0 if with_prefix else self._encoder.num_prefix_tokens, None)


def through_block(relevance: Tensor, block: Any, calls: Calls) -> tuple[Tensor, Tensor]:
    """The relevance of a block's input, and of its attention. Norms and GELU pass it unchanged."""
    mlp, attention = block.mlp, block.attn
    skip, branch = through_sum(relevance, calls[block.norm2].input, calls[block.ls2].output)
    branch = through_linear(branch, calls[mlp.fc2].input, _scaled(mlp.fc2, block.ls2))
    relevance = skip + through_linear(branch, calls[mlp.fc1].input, mlp.fc1.weight)

    skip, branch = through_sum(relevance, calls[block.norm1].input, calls[block.ls1].output)
    branch = through_linear(branch, calls[attention.proj].input, _scaled(attention.proj, block.ls1))
    branch, of_attention = _through_attention(branch, attention, calls)
    return skip + branch, of_attention


def _through_attention(relevance: Tensor, attention: Any, calls: Calls) -> tuple[Tensor, Tensor]:
    def by_head(tokens: Tensor) -> Tensor:  # (1, heads, tokens, head width)
        return tokens.reshape(*tokens.shape[:2], attention.num_heads, -1).transpose(1, 2)

    queries, keys = calls[attention.q_norm].output, calls[attention.k_norm].output
    values = by_head(calls[attention.qkv].output.chunk(3, dim=-1)[2])
    weights = calls[attention.attn_drop].output
    of_attention, of_values = through_product(by_head(relevance), weights, values)
    of_queries, of_keys = through_product(of_attention, queries, keys.mT)
    fused = torch.cat(
        [x.transpose(1, 2).flatten(2) for x in (of_queries, of_keys.mT, of_values)], 2
    )
    return through_linear(fused, calls[attention.qkv].input, attention.qkv.weight), of_attention


def _scaled(linear: nn.Linear, layer_scale: nn.Module) -> Tensor:
    """LayerScale is part of the layer before it: a negative scale changes which products count."""
    gamma: Tensor | None = getattr(layer_scale, "gamma", None)
    return linear.weight if gamma is None else gamma[:, None] * linear.weight


def _beyond_the_rules(encoder: Any) -> str:
    # Exact types, since a subclass may compute anything.
    if type(encoder) is not VisionTransformer:
        return "it is not a plain vision transformer"
    if encoder.global_pool not in ("token", "avg"):
        return f"it pools by {encoder.global_pool!r}, not by a class token or the mean"
    for block in encoder.blocks:
        plain = type(block) is Block and (type(block.attn), type(block.mlp)) == (Attention, Mlp)
        if not plain or getattr(block.attn, "gate", None) is not None:
            return "its blocks are gated, parallel or otherwise not the standard ones"
    return ""
