"""Chefer, Gur and Wolf 2021's rules, which hand an output's relevance back to its inputs."""

import torch
from torch import Tensor

_GUARD = 1e-9


def through_linear(relevance: Tensor, inputs: Tensor, weight: Tensor) -> Tensor:
    """Share relevance by the positive products of `inputs` and an (out, in) `weight`."""
    signed = [(inputs.relu(), weight.relu()), (inputs.clamp(max=0), weight.clamp(max=0))]
    positive_total = torch.add(*(x @ w.T for x, w in signed))
    per_unit = _ratio(relevance, positive_total)
    return torch.add(*(x * (per_unit @ w) for x, w in signed))


def through_product(relevance: Tensor, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Share the relevance of `left @ right`, half to each factor."""
    per_unit = _ratio(relevance, left @ right) / 2
    return left * (per_unit @ right.mT), right * (left.mT @ per_unit)


def through_sum(relevance: Tensor, skip: Tensor, branch: Tensor) -> tuple[Tensor, Tensor]:
    """Share the relevance of one picture's residual sum, with both totals normalised."""
    per_unit = _ratio(relevance, skip + branch)
    shares = torch.stack([skip * per_unit, branch * per_unit])
    totals = shares.flatten(1).sum(dim=1)
    wanted = relevance.sum() * _ratio(totals.abs(), totals.abs().sum())
    scales = _ratio(wanted, totals)
    return shares[0] * scales[0], shares[1] * scales[1]


def through_mean(relevance: Tensor, tokens: Tensor) -> Tensor:
    """Each channel's (width,) relevance goes to the (count, width) tokens by their values."""
    return tokens * _ratio(relevance, tokens.sum(dim=0))


def _ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    return torch.where(denominator == 0, 0, numerator / (denominator + _GUARD * denominator.sign()))
