"""Follow a recipe: choose among its backbones, plan the time, and train."""

import json
import math
import time
from collections.abc import Sequence

import numpy as np
import torch

from retinakit.errors import RetinakitError
from retinakit.imaging.preprocessing import Preprocessing, mostly_fundus
from retinakit.training.backbones.catalogue import Backbone, find_backbone
from retinakit.training.backbones.hub import UnavailableWeightsError
from retinakit.training.features import features_of
from retinakit.training.files import written_whole
from retinakit.training.network import Network
from retinakit.training.processes import once, start_accelerator
from retinakit.training.supervised.budget import (
    Schedule,
    Speeds,
    machine_speeds,
    schedule,
    work_per_image,
)
from retinakit.training.supervised.member import Member, TrainingJob

# Rival backbones are compared on at most so many rows.
_TRIAL_TRAIN, _TRIAL_VAL = 256, 160
# The most of the budget that a backbone's frozen features may take. A rival's may be wasted.
_SHARE_FOR_FEATURES, _SHARE_FOR_A_RIVAL = 0.35, 0.15
# Starting, exporting and reporting; and checking and cropping an image.
_SECONDS_A_RUN, _SECONDS_AN_IMAGE = 40, 0.02
_LARGEST_GRAPH = 2**31
_TIMED_IMAGES = 4


def train_members(job: TrainingJob) -> tuple[list[Member], list[Member]]:
    """Train the recipe's members. Also gives the rivals that validation put aside."""
    planner = _Planner(job)
    members = _candidates(job, planner)
    rivalry = job.recipe.combine == "best" and len(members) > 1
    spent = planner.trial_seconds(members) if rivalry else 0.0
    job.say(planner.expectation(members[:1] if rivalry else members, spent))
    rivals = []
    if rivalry:
        rng = np.random.default_rng(job.recipe.seed)
        train, val = (
            sorted(rng.permutation(rows)[:limit].tolist())
            for rows, limit in ((job.train, _TRIAL_TRAIN), (job.val, _TRIAL_VAL))
        )
        for member in members:
            member.probe(train, val)
        winner, *rivals = sorted(members, key=lambda x: x.merit(x.best), reverse=True)
        job.say(f"Going on with {winner.backbone.name}.")
        members = [winner]
        winner.history.clear()
    for place, (member, plans) in enumerate(
        zip(members, planner.plans(members, spent), strict=True)
    ):
        if job.recipe.probe or not plans:
            member.probe(job.train, job.val)
        for number, plan in enumerate(plans, 1):
            member.fine_tune(plan, place=place, number=number)
        job.say(f"Kept {member.backbone.name}, {member.best}")
        member.network.cpu()
    return members, rivals


def _candidates(job: TrainingJob, planner: "_Planner") -> list[Member]:
    recipe, images = job.recipe, job.recipe.images
    built: list[tuple[Backbone, Network, int]] = []
    for name in recipe.backbones:
        try:
            backbone = find_backbone(name, pretrained=recipe.pretrained)
            size = _size_for(backbone, images.sizes)
            network = _network(job, backbone, size)
            if len(images.sizes) > 1:
                rival = bool(built) and recipe.combine == "best"
                chosen = backbone.size_near(planner.affordable_size(network, size, rival=rival))
                if chosen != size:
                    network, size = _network(job, backbone, chosen), chosen
            built.append((backbone, network, size))
        except UnavailableWeightsError as error:
            # A laptop that is offline can still start from the bundled encoder.
            if not (built and recipe.combine == "best"):
                raise
            job.say(f"Left out: {error}")

    modality = images.modality
    fundus = mostly_fundus(job.dataset.paths) if modality == "auto" else modality == "fundus"
    members = []
    for backbone, network, size in built:
        # An encoder of ours goes on seeing pictures as it learnt them.
        method = (backbone.preprocessing or images).method
        preprocessing = Preprocessing(
            size=size, method=method, zoom=images.zoom, views=images.views
        )
        if not fundus:
            preprocessing = preprocessing.without_field()
        job.say(f"Backbone: {backbone.name} at {size} px, preprocessing {preprocessing.method}.")
        members.append(Member(job, backbone, preprocessing, network))
    return members


def _size_for(backbone: Backbone, sizes: Sequence[int]) -> int:
    """A single size is an order; several are preferences, which the backbone may not suit."""
    if len(sizes) == 1:
        return sizes[0]
    return backbone.size_near(sizes[0]) if sizes else backbone.size


def _network(job: TrainingJob, backbone: Backbone, size: int) -> Network:
    stages = [stage for stage in job.recipe.stages if stage.applies_to(backbone.architecture)]
    torch.manual_seed(job.recipe.seed)
    drop_path = max((stage.drop_path for stage in stages), default=0.0)
    network = backbone.network(job.objective.outputs, size, drop_path=drop_path)
    if sum(parameter.nbytes for parameter in network.parameters()) >= _LARGEST_GRAPH:
        raise RetinakitError(f"{backbone.name} is past the 2 GB that an ONNX file can hold.")
    processes = start_accelerator().num_processes
    if any(min(stage.batch, len(job.train)) < processes for stage in stages):
        raise RetinakitError(
            f"The recipe's batch is too small to share among {processes} processes."
        )
    return network


class _Planner:
    def __init__(self, job: TrainingJob) -> None:
        self._job = job
        self._speeds = once(self._first_speeds)
        minutes = job.recipe.minutes
        self._budget = math.inf if minutes is None else 60 * minutes
        self._overhead = _SECONDS_A_RUN + _SECONDS_AN_IMAGE * len(job.dataset)
        self._trial_rows = min(len(job.train), _TRIAL_TRAIN) + min(len(job.val), _TRIAL_VAL)

    def _first_speeds(self) -> Speeds:
        """A run that resumes on another machine keeps its plan."""
        record = self._job.work / "speeds.json"
        if not record.exists():
            with written_whole(record) as partial:
                partial.write_text(json.dumps(machine_speeds()))
        return Speeds(*json.loads(record.read_bytes()))

    def affordable_size(self, network: Network, size: int, *, rival: bool) -> int:
        """The recipe's first size at which frozen features leave most of the budget."""
        sizes = self._job.recipe.images.sizes
        seconds = work_per_image(network, size) * len(self._job.dataset) / self._speeds.inference
        share = _SHARE_FOR_A_RIVAL if rival else _SHARE_FOR_FEATURES
        # A budget of 0 asks for no fine-tuning, not for a hurry.
        allowed = share * (self._budget or math.inf)
        return next((x for x in sizes if seconds * (x / size) ** 2 <= allowed), sizes[-1])

    def trial_seconds(self, members: Sequence[Member]) -> float:
        """The winner's features are used again."""
        return self._trial_rows * sum(map(self._seconds, members[1:]))

    def plans(self, members: Sequence[Member], spent: float) -> list[list[Schedule]]:
        job = self._job
        left = self._budget - self._overhead - spent - sum(map(self._frozen_seconds, members))
        plans: list[list[Schedule]] = []
        for member in members:
            plans.append([])
            seconds, forward = left / len(members), self._seconds(member)
            for stage in job.recipe.stages:
                if not stage.applies_to(member.backbone.architecture):
                    continue
                plan = schedule(
                    stage,
                    len(job.train),
                    per_image=self._seconds(member, stage.frozen),
                    per_check=len(job.val) * forward,
                    per_refit=len(job.train) * forward,
                    seconds=seconds,
                )
                if plan:
                    plans[-1].append(plan)
                    seconds -= plan.seconds
        return plans

    def expectation(self, members: Sequence[Member], spent: float) -> str:
        """The plan's nominal time, corrected by timing a few images on this machine."""
        plans = [plan for each in self.plans(members, spent) for plan in each]
        nominal = spent + sum(map(self._frozen_seconds, members)) + sum(x.seconds for x in plans)
        first, rows = members[0], [0] * _TIMED_IMAGES * start_accelerator().num_processes
        timings = []
        for _ in range(2):  # the first pass also sets the kernels up
            start = time.perf_counter()
            views = features_of(first.network, first.preprocessing, first.squares, rows).shape[1]
            timings.append(time.perf_counter() - start)
        slowness = min(timings) / (len(rows) * views * self._seconds(first))
        minutes = math.ceil((self._overhead + slowness * nominal) / 60)
        steps = sum(plan.steps for plan in plans)
        tuning = f"up to {steps} steps of fine-tuning" if steps else "frozen features only"
        return f"Expected time: about {minutes} minute{'s' * (minutes > 1)} ({tuning})."

    def _seconds(self, member: Member, frozen: str | None = None) -> float:
        size = member.preprocessing.size
        speed = self._speeds.inference if frozen is None else self._speeds.training
        return work_per_image(member.network, size, frozen=frozen) / speed

    def _frozen_seconds(self, member: Member) -> float:
        """For the head's features and for the final predictions."""
        job = self._job
        views = len(member.preprocessing.inputs(member.squares[0]))
        probed = (len(job.train) + len(job.val)) * job.recipe.probe
        return (probed + views * (len(job.val) + len(job.test))) * self._seconds(member)
