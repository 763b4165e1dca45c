"""Train the lesion network: on outlines first, then on the places that it suspects.

A photograph's label says only that a lesion is somewhere. So before each later round the network
looks over whole photographs, and then learns from its few best guesses in each: in a diseased eye
one of them should be right, and in a healthy eye none.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool2d

from retinakit.clinical.conditions import CONDITION_IDS
from retinakit.datasets.mapping import Evidence
from retinakit.datasets.masks import Masked
from retinakit.datasets.sources import Example
from retinakit.errors import RetinakitError
from retinakit.imaging.contrast import local_contrast
from retinakit.progress import track
from retinakit.screening.lesions import BRIGHT, EDGE, RED, peaks, trimmed
from retinakit.training.loop import Batch, fit
from retinakit.training.optimizer import warm_up_then_decay
from retinakit.training.recipe import Lesions
from retinakit.training.screener.lesion_network import STRIDE, LesionNetwork
from retinakit.training.screener.lesion_patches import (
    Donor,
    anywhere,
    outlined_patch,
    plain_patch,
    transplanted_patch,
)

_RETINOPATHY = np.isin(CONDITION_IDS, ["0.3", "1.0", "1.1"])
_DEPOSITS = np.isin(CONDITION_IDS, ["20", "21"])
_SUSPECTS, _SUSPECTS_SHOWN = 6, 3
_OUTLINED, _TRANSPLANTED = 6, 10
# A step's whole-photograph questions: which lesion, and whether the eye has it.
_QUESTIONS = [(RED, 1)] * 4 + [(RED, 0)] * 4 + [(BRIGHT, 1), (BRIGHT, 0)]
_WARM_UP = 50
# A graded lesion may be invisible in this copy, and a "normal" eye may have one.
_WRONG_YES, _WRONG_NO = 0.15, 0.03


def train_lesions(
    settings: Lesions,
    outlined: Sequence[Masked],
    examples: Sequence[Example],
    crops: NDArray[np.uint8],
    work: Path,
    seed: int,
) -> LesionNetwork:
    torch.manual_seed(seed)
    network = LesionNetwork()
    donors = [d for each in outlined if len((d := Donor.of(each, crops.shape[1])).lesions)]
    answers = np.array([_has_lesions(example.evidence) for example in examples])
    pools = {
        question: np.flatnonzero(answers[:, question[0]] == question[1]) for question in _QUESTIONS
    }
    if not donors or not len(pools[RED, 0]):
        raise RetinakitError("The lesion network needs outlined lesions and healthy eyes in train.")
    for index, (steps, rate) in enumerate(settings.rounds):
        looked = work / f"suspects-{index + 1}.npy"
        if index and not looked.exists():
            rows = np.flatnonzero(~np.isnan(answers).all(axis=1))
            np.save(work / "suspects.npy", _suspects(network, crops, rows))
            (work / "suspects.npy").replace(looked)
        suspects = np.load(looked) if index else None
        losses = fit(
            network,
            torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05),
            batch_at=partial(_batch, donors, crops, pools, suspects, (seed, index)),
            loss_of=_loss,
            rate_at=partial(warm_up_then_decay, warm_up=_WARM_UP, steps=steps),
            steps=steps,
            checkpoint=work / f"lesions-{index + 1}.pt",
            seed=seed,
            steps_per_checkpoint=100,
        )
        for _ in track(losses, f"Lesions, round {index + 1}", steps):
            pass
    return network


def _has_lesions(evidence: Evidence) -> tuple[float, float]:
    """Red and bright: 1, 0 or NaN for unknown."""
    named = evidence.named
    retinopathy = evidence.classes[1] == 1 or (named.any() and not named[~_RETINOPATHY].any())
    if evidence.referable is False:
        return float(named[_RETINOPATHY].any()), 0
    return 1 if retinopathy else np.nan, 1 if named[_DEPOSITS].any() else np.nan


@torch.no_grad()
def _suspects(
    network: LesionNetwork, crops: NDArray[np.uint8], rows: NDArray[np.intp]
) -> NDArray[np.float64]:
    """(examples, 2, suspects, 2) rows and columns, likeliest first; only `rows` are looked at."""
    places, device = np.zeros((len(crops), 2, _SUSPECTS, 2)), network.head.weight.device
    for row in track(rows, "Looking for lesions"):
        logits = network.eval()(torch.tensor(local_contrast(crops[row]), device=device)[None])[0]
        places[row] = [
            STRIDE * peaks(x, _SUSPECTS)[1] for x in trimmed(logits.contiguous().cpu().numpy())
        ]
    return places


def _batch(
    donors: Sequence[Donor],
    crops: NDArray[np.uint8],
    pools: dict[tuple[int, int], NDArray[np.intp]],
    suspects: NDArray[np.float64] | None,
    seed: tuple[int, int],
    step: int,
) -> Batch:
    rng, times = np.random.default_rng([*seed, step]), 2 if suspects is None else 1
    marked = [outlined_patch(donors[n], rng) for n in rng.choice(len(donors), times * _OUTLINED)]
    for row in rng.choice(pools[RED, 0], times * _TRANSPLANTED):
        place = anywhere(crops.shape[1], rng)
        if suspects is not None and rng.random() < 0.5:
            place = suspects[row, rng.integers(2), rng.integers(_SUSPECTS)]
        marked.append(
            transplanted_patch(crops[row], place, donors[int(rng.integers(len(donors)))], rng)
        )
    patches, asked = [patch for patch, _ in marked], []
    for kind, answer in _QUESTIONS:
        if suspects is not None and len(pools[kind, answer]):
            row = rng.choice(pools[kind, answer])
            shown = [0, *1 + rng.permutation(_SUSPECTS - 1)[: _SUSPECTS_SHOWN - 1]]
            patches += [plain_patch(crops[row], x, rng) for x in suspects[row, kind, shown]]
            asked.append((kind, answer))
    return {
        "pixels": torch.from_numpy(np.stack(list(map(local_contrast, patches)))),
        "masks": torch.from_numpy(np.stack([masks for _, masks in marked])).permute(0, 3, 1, 2),
        "asked": torch.tensor(asked),
    }


def _loss(network: nn.Module, batch: Batch) -> Tensor:
    logits = network(batch["pixels"])[..., EDGE:-EDGE, EDGE:-EDGE]
    count = len(batch["masks"])
    loss = _outline_loss(logits[:count], batch["masks"])
    if not len(batch["asked"]):
        return loss
    kinds, answers = batch["asked"].T
    likeliest = logits[count:].unflatten(0, (len(kinds), -1)).amax(dim=(1, 3, 4))
    chance = likeliest.gather(1, kinds[:, None])[:, 0].sigmoid()
    right = torch.where(answers == 1, _WRONG_YES + chance, _WRONG_NO + 1 - chance)
    return loss - right.log().mean()


def _outline_loss(logits: Tensor, masks: Tensor) -> Tensor:
    marked = max_pool2d(masks.float(), STRIDE)
    # Outlines are loose, so the cells beside a lesion count for little.
    weights = torch.where(max_pool2d(marked, 3, 1, 1) > marked, 0.3, 1 + marked)
    marked, weights = (x[..., EDGE:-EDGE, EDGE:-EDGE] for x in (marked, weights))
    return 15 * binary_cross_entropy_with_logits(logits, marked, weights)
