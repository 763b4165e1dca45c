"""What can be explained: each class's score, as a weighted sum of the network's outputs."""

import difflib

import torch
from torch import Tensor

from retinakit.attribution.choices import REGRESSION_TARGET
from retinakit.clinical.conditions import CLASS_COUNT, CLASS_OF_CONDITION, CONDITION_IDS
from retinakit.errors import RetinakitError
from retinakit.models.card import Card


def readouts(card: Card) -> dict[str, Tensor]:
    """By class name, the weights that sum the network's outputs to its score."""
    if card.is_screener:
        return _screening_readouts()
    names = card.classes or [REGRESSION_TARGET]
    return dict(zip(names, torch.eye(len(names)), strict=True))


def readout_of(card: Card, name: str) -> Tensor:
    """One class's weights. The error for an unknown name lists the known ones."""
    known = readouts(card)
    if name not in known:
        near = "".join(f" Did you mean {x!r}?" for x in difflib.get_close_matches(name, known, 1))
        raise RetinakitError(f"The model has no class {name!r}, only {', '.join(known)}.{near}")
    return known[name]


def _screening_readouts() -> dict[str, Tensor]:
    """A class's score is its logit. A condition's adds its lead over the others in its class."""
    classes = torch.eye(CLASS_COUNT + len(CONDITION_IDS))[:CLASS_COUNT]
    membership = torch.eye(CLASS_COUNT)[list(CLASS_OF_CONDITION)]  # (conditions, classes)
    siblings = membership @ membership.T
    # The logits within a class meet in a softmax, so only their differences mean anything.
    lead = torch.eye(len(siblings)) - siblings / siblings.sum(dim=1, keepdim=True)
    conditions = torch.cat([membership, lead], dim=1)
    named = dict(zip(CONDITION_IDS, conditions, strict=True))
    return named | {str(number): row for number, row in enumerate(classes)}
