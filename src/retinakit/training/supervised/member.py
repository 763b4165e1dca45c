"""One network being trained on a user's labels: its head first, then the recipe's stages."""

import json
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import linear

from retinakit.datasets.dataset import Dataset
from retinakit.errors import RetinakitError
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.models.predictor import mean_logits
from retinakit.progress import track
from retinakit.training.backbones.catalogue import Backbone
from retinakit.training.crops import cached_squares
from retinakit.training.depthwise import keep_depthwise_in_float32
from retinakit.training.devices import device, mixed_precision
from retinakit.training.features import features_of
from retinakit.training.files import written_whole
from retinakit.training.loop import Batch, fit, save_whole
from retinakit.training.network import Network
from retinakit.training.optimizer import build_optimizer, warm_up_then_cosine
from retinakit.training.processes import loader_count, once
from retinakit.training.recipe import Recipe
from retinakit.training.supervised.augmenter import Augmenter
from retinakit.training.supervised.batches import Batches
from retinakit.training.supervised.budget import Schedule
from retinakit.training.supervised.head import tuned_head
from retinakit.training.supervised.objective import Objective, merit

_SECONDS_PER_CHECKPOINT = 60


@dataclass(frozen=True)
class TrainingJob:
    """What all members of a run share: the rows of each split, the recipe and the folders."""

    dataset: Dataset
    train: list[int]
    val: list[int]
    test: list[int]
    recipe: Recipe
    objective: Objective
    work: Path
    cache: Path
    say: Callable[[str], object]


@dataclass(frozen=True)
class Check:
    """One row of history.csv."""

    stage: str
    epoch: float
    train_loss: float | None
    figures: dict[str, float]

    def __str__(self) -> str:
        when = f", epoch {self.epoch:.3g}" if self.epoch else ""
        shown = ", ".join(f"{name} {value:.4f}" for name, value in self.figures.items())
        return f"{self.stage}{when}: validation {shown}"


@dataclass
class Member:
    """One network of the model, with its crops and its validation history."""

    job: TrainingJob
    backbone: Backbone
    preprocessing: Preprocessing
    network: Network
    history: list[Check] = field(default_factory=list)

    def __post_init__(self) -> None:
        crop = (self.job.dataset, self.preprocessing, self.job.cache)
        once(lambda: len(cached_squares(*crop)))
        self.squares = cached_squares(*crop)
        # Weights are chosen on one view; only the final predictions pay for all.
        self._one_view = self.preprocessing.model_copy(update={"views": "single"})

    @property
    def best(self) -> Check:
        """The validation of the weights that are kept."""
        return max(self.history, key=self.merit)

    def merit(self, check: Check) -> tuple[float, float]:
        """A key that sorts validations from worst to best."""
        return merit(check.figures, self.job.recipe.select_by)

    def features(self, rows: Sequence[int], *, one_view: bool = False) -> NDArray[np.float32]:
        """The (rows, views, width) pooled features of these rows."""
        how = self._one_view if one_view else self.preprocessing
        return features_of(self.network, how, self.squares, rows, self.job.cache)

    def logits(self, rows: Sequence[int]) -> NDArray[np.float32]:
        """The (rows, views, outputs) logits of these rows."""
        return self._through_head(self.features(rows))

    def probe(self, train: list[int], val: list[int]) -> None:
        """Tune the head on frozen features."""
        self.history = [Check("frozen", 0, *self._tune_head(train, val))]
        self.job.say(f"{self.backbone.name}, {self.best}")

    def _tune_head(self, train: list[int], val: list[int]) -> tuple[float, dict[str, float]]:
        """Gives the training loss and the validation figures."""
        objective, truth = self.job.objective, self.job.dataset.truth
        features = self.features(train + val, one_view=True)
        seen, unseen = torch.tensor(features[:, 0]).tensor_split([len(train)])
        targets, val_targets = (objective.targets(truth[rows]) for rows in (train, val))
        weight, bias = once(
            lambda: tuned_head(
                seen,
                objective.outputs,
                loss_of=lambda logits: objective.loss(logits, targets),
                validation_loss=lambda *head: objective.plain_loss(
                    linear(unseen, *head), val_targets
                ),
            )
        )
        self.network.head.load_state_dict({"weight": weight, "bias": bias})
        figures = objective.measure(linear(unseen, weight, bias).numpy(), truth[val])
        return objective.loss(linear(seen, weight, bias), targets).item(), figures

    def fine_tune(self, plan: Schedule, *, place: int, number: int) -> None:
        """Run or resume a stage, and end on the best weights that any stage has had.

        `place` is the member's in its ensemble, and `number` the stage's.
        """
        # A run begun offline may resume with another backbone, and must not mix their weights.
        start = zlib.crc32(f"{self.backbone.name} {self.preprocessing.size} {plan.steps}".encode())
        stem = self.job.work / f"member-{place}-stage-{number}-{start:08x}"
        best, running, finished = (stem.with_suffix(x) for x in (".best.pt", ".pt", ".json"))
        if not once(finished.exists):
            if not once(best.exists):
                once(lambda: save_whole(self.network.state_dict(), best))
            seed = int(np.random.default_rng([self.job.recipe.seed, place, number]).integers(2**31))
            checks = self._run(plan, f"stage {number}", seed, best, running)
            once(lambda: _finish(checks, finished, running))
        self.history += [Check(**check) for check in json.loads(finished.read_text("utf-8"))]
        if not math.isfinite(self.best.figures["loss"]):
            raise RetinakitError(
                f"Training {self.backbone.name} diverged. Lower the learning rate."
            )
        self.network.load_state_dict(torch.load(best, map_location="cpu", weights_only=True))

    def _run(
        self, plan: Schedule, name: str, seed: int, best: Path, running: Path
    ) -> list[dict[str, Any]]:
        job, stage = self.job, plan.stage
        self.network.freeze(stage.frozen)
        keep_depthwise_in_float32(self.network.to(device()))
        batches = Batches(
            self.squares,
            job.train,
            job.objective.targets(job.dataset.truth[job.train]),
            Augmenter(job.recipe.augmentation, self.preprocessing),
            job.recipe,
            size=plan.batch,
            seed=seed,
        )
        notes: dict[str, Any] = {"losses": [], "checks": []}
        steps = fit(
            self.network,
            build_optimizer(self.network, stage),
            batch_at=batches,
            loss_of=self._loss,
            rate_at=lambda step: rate_at(plan, step),
            steps=plan.steps,
            checkpoint=running,
            seed=seed,
            steps_per_checkpoint=math.ceil(_SECONDS_PER_CHECKPOINT * plan.steps / plan.seconds),
            clip=stage.clip,
            notes=notes,
            loaders=loader_count(),
        )
        for done, loss in track(steps, "Fine-tuning", plan.steps):
            notes["losses"].append(loss)
            if done not in plan.checks:
                continue
            epoch, train_loss = done / plan.steps_per_epoch, float(np.mean(notes["losses"]))
            if plan.refits and done == plan.steps:
                check = Check(name, epoch, train_loss, self._tune_head(job.train, job.val)[1])
            else:
                check = Check(name, epoch, train_loss, self._validated())
            job.say(f"{self.backbone.name}, {check}")
            checks = [*(Check(**each) for each in notes["checks"]), check]
            notes.update(losses=[], checks=[vars(each) for each in checks])
            if max([*self.history, *checks], key=self.merit) is check:
                once(lambda: save_whole(self.network.state_dict(), best))
            if len(checks) - 1 - checks.index(max(checks, key=self.merit)) == stage.patience:
                break
        return list(notes["checks"])

    def _loss(self, network: nn.Module, batch: Batch) -> Tensor:
        with mixed_precision():
            logits = network(batch["pixels"]).float()
        loss = self.job.objective.loss
        own, other = loss(logits, batch["targets"]), loss(logits, batch["targets"].flip(0))
        return torch.lerp(other, own, batch["share"])

    def _validated(self) -> dict[str, float]:
        job = self.job
        features = features_of(self.network, self._one_view, self.squares, job.val)
        self.network.train()
        return job.objective.measure(self._through_head(features)[:, 0], job.dataset.truth[job.val])

    def _through_head(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        head = self.network.head
        with torch.no_grad():
            return np.asarray(head(torch.from_numpy(features).to(head.weight.device)).cpu().numpy())


def ensemble_logits(members: Sequence[Member], rows: Sequence[int]) -> NDArray[np.float64]:
    """The members' mean (rows, outputs) logits, as `predict` computes them."""
    opinions = np.concatenate([member.logits(rows) for member in members], axis=1)
    return mean_logits(opinions, members[0].job.objective.task)


def rate_at(plan: Schedule, step: int) -> float:
    """The learning rate's factor at a step. A shortened stage keeps its schedule's shape."""
    stage = plan.stage
    if stage.epoch_rates:
        return stage.epoch_rates[min(step * stage.epochs // plan.steps, len(stage.epoch_rates) - 1)]
    warm_up = stage.warm_up_steps + round(plan.steps * stage.warm_up_epochs / stage.epochs)
    floor = stage.final_learning_rate / stage.learning_rate
    return warm_up_then_cosine(step, warm_up=warm_up, steps=plan.steps, floor=floor)


def _finish(checks: list[dict[str, Any]], finished: Path, running: Path) -> None:
    with written_whole(finished) as partial:
        partial.write_text(json.dumps(checks), "utf-8")
    running.unlink(missing_ok=True)
