"""Fit how the screener weighs its networks, on validation rows that none of them has seen."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from retinakit.clinical.conditions import CLASS_COUNT, CONDITION_IDS, DR_CLASS, HEALTHY_CLASS
from retinakit.datasets.mapping import Evidence
from retinakit.models.judgement import BIAS, OWN, Fusion, Judgement
from retinakit.screening.looks import Sighting
from retinakit.training.recipe import Judging
from retinakit.training.screener.loss import screener_loss, stacked

_TERMS = {
    HEALTHY_CLASS: ("red", "bright"),
    DR_CLASS: ("red", "bright"),
    CLASS_COUNT + CONDITION_IDS.index("0.3"): ("red",),
}
_PENALTY = 2.0
_SPARE_FOR_FEW = 0.5


def fit_judgement(
    settings: Judging, second_look: int, seen: Sequence[Sighting], evidence: Sequence[Evidence]
) -> Judgement:
    healthy = [x for x, known in zip(seen, evidence, strict=True) if known.referable is False]
    return Judgement(
        second_look=second_look,
        doubtful=settings.doubtful,
        decisive=settings.decisive,
        fusion=fit_fusion(seen, evidence),
        foreign=_limit("foreign", seen, settings.passing),
        unusual=_limit("unusual", healthy, settings.usual),
    )


def _limit(clue: str, seen: Sequence[Sighting], share: float) -> float:
    values = [each.clues[clue] for each in seen]
    # So few that the share would leave none out say little about where the limit lies.
    spare = _SPARE_FOR_FEW * max(1, *map(abs, values)) if len(values) * (1 - share) < 1 else 0
    return round(float(np.quantile(values, share)) + spare, 3)


def fit_fusion(seen: Sequence[Sighting], evidence: Sequence[Evidence]) -> Fusion:
    own, targets = torch.from_numpy(np.stack([x.logits for x in seen])).double(), stacked(evidence)
    inputs = {
        output: torch.tensor(
            [[x.logits[output], 1, *(x.clues[name] for name in names)] for x in seen]
        ).double()
        for output, names in _TERMS.items()
    }
    log_scale = torch.zeros((), dtype=torch.double, requires_grad=True)
    weights = {output: torch.zeros_like(x[0], requires_grad=True) for output, x in inputs.items()}
    free = [log_scale, *weights.values()]
    solver = torch.optim.LBFGS(free, max_iter=200, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        solver.zero_grad()
        fused = own * log_scale.exp()
        for output, values in inputs.items():
            fused[:, output] += values @ weights[output]
        size = torch.stack([each.square().sum() for each in free]).sum()
        loss = screener_loss(fused, **targets) + _PENALTY * size / len(seen)
        torch.autograd.backward(loss)
        return loss.detach()

    solver.step(objective)  # type: ignore[no-untyped-call]
    terms = {
        output: dict(
            zip((OWN, BIAS, *names), weights[output].round(decimals=4).tolist(), strict=True)
        )
        for output, names in _TERMS.items()
    }
    return Fusion(scale=round(log_scale.exp().item(), 4), terms=terms)
