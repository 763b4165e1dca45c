"""Fit a linear head on frozen features, as strongly penalised as validation finds best."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

_PENALTIES = torch.logspace(1, -4, 11).tolist()
_ITERATIONS = 100
_PATIENCE = 3


def tuned_head(
    features: Tensor,
    outputs: int,
    *,
    loss_of: Callable[[Tensor], Tensor],
    validation_loss: Callable[[Tensor, Tensor], float],
) -> tuple[Tensor, Tensor]:
    """Fit a head's (outputs, width) weight and its bias to (N, width) training `features`.

    `loss_of` takes their (N, outputs) logits, and `validation_loss` a weight and a bias.
    """
    tried = []
    for weight, bias in _path(features, outputs, loss_of):
        tried.append((validation_loss(weight, bias), weight, bias))
        best = min(range(len(tried)), key=lambda place: tried[place][0])
        if len(tried) - best > _PATIENCE:
            break
    return tried[best][1:]


def _path(
    features: Tensor, outputs: int, loss_of: Callable[[Tensor], Tensor]
) -> Iterator[tuple[Tensor, Tensor]]:
    """From the strongest penalty down, each fit starting from the one before."""
    mean, spread = features.mean(dim=0), features.std(dim=0, correction=0)
    # A feature that barely varies in training must not be magnified in other data.
    spread = spread + 0.1 * spread.mean() + 1e-6
    standard = (features - mean) / spread
    weight = torch.zeros(outputs, features.shape[1], requires_grad=True)
    bias = torch.zeros(outputs, requires_grad=True)

    def fit(penalty: float) -> None:
        solver = torch.optim.LBFGS(
            [weight, bias], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            solver.zero_grad()
            # The bias is held just enough to stay finite for a class with no case.
            size = penalty * weight.square().sum() + 1e-5 * bias.square().sum()
            loss = loss_of(standard @ weight.T + bias) + size / 2
            torch.autograd.backward(loss)
            return loss.detach()

        solver.step(objective)  # type: ignore[no-untyped-call]

    for penalty in _PENALTIES:
        fit(penalty)
        raw = weight.detach() / spread
        yield raw, bias.detach() - raw @ mean
