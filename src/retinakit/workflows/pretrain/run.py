"""Check a request to pretrain, say what it will cost, and carry it out."""

import hashlib
import math
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from retinakit.errors import RetinakitError
from retinakit.imaging.oct import Slices
from retinakit.imaging.preprocessing import Preprocessing, mostly_fundus
from retinakit.reports.pretraining import duration
from retinakit.runs.output import Output, write_errors
from retinakit.tables.source import SourceLike, as_sources
from retinakit.training.backbones.catalogue import Backbone, deciding_files, find_backbone
from retinakit.training.backbones.folder import RECORD, read_record
from retinakit.training.devices import describe_device, device, using_device
from retinakit.training.files import file_stamps
from retinakit.training.memory import reusing_memory
from retinakit.training.pretraining.cost import SMALLER, measure_memory, seconds_per_image
from retinakit.training.pretraining.method import PretrainingMethod
from retinakit.training.pretraining.pictures import PICTURES, PictureCache
from retinakit.training.pretraining.plan import Planner
from retinakit.training.pretraining.recipe import PretrainingRecipe
from retinakit.training.pretraining.session import Session, build_method, starting_backbone
from retinakit.training.processes import once, start_accelerator
from retinakit.workflows.pretrain.cache import Cached, fill_cache, picture_keys, require_space
from retinakit.workflows.pretrain.corpus import Corpus, collect_corpus
from retinakit.workflows.pretrain.results import (
    HISTORY,
    OUTPUTS,
    SKIPPED,
    description,
    write_results,
    write_skipped,
)
from retinakit.workflows.work_folder import open_work

_CACHED_ZOOM = 256 / 224
_TIMED_ON_CPU = 4
_LONG_RUN = 24 * 3600
# A checkpoint a minute, or fewer where a slow disk would spend a twentieth of the time on them.
_SECONDS_PER_CHECKPOINT, _CHECKPOINT_BYTES_A_SECOND = 60, 1e7


@dataclass(frozen=True)
class PretrainingRequest:
    """The arguments of `pretrain` that are not the recipe's."""

    paths: Sequence[SourceLike]
    out: Path
    accumulate: int | None = None
    label: str | None = None
    slices: Slices = "middle"
    device: str | None = None
    cache: Path | None = None
    overwrite: bool = False
    say: Callable[[str], object] = print
    keep_finished: bool = False
    """Do nothing if `out` holds the result of this very run."""

    @property
    def pictures(self) -> PictureCache:
        """The cache of preprocessed images."""
        # Not in `work`, which is emptied when the settings change.
        return PictureCache((self.cache or self.out / "cache") / PICTURES)


@dataclass(frozen=True)
class Pretrained(os.PathLike[str]):
    """The result of `pretrain`. It stands for its folder, so it can be passed as a `backbone`."""

    folder: Path
    images: int
    problems: list[tuple[str, str]]
    """The images that were skipped, and why."""

    @property
    def table(self) -> pd.DataFrame:
        """Each step's loss, and the monitor's figures."""
        return pd.read_csv(self.folder / HISTORY)

    def __fspath__(self) -> str:
        return str(self.folder)

    __str__ = __fspath__


def carry_out(request: PretrainingRequest, recipe: PretrainingRecipe) -> Pretrained:
    """Pretrain as requested, or resume."""
    advice = f"Raise --accumulate. {SMALLER}"
    with reusing_memory(), using_device(request.device, advice), write_errors(request.out):
        if not start_accelerator().is_main_process:
            request = replace(request, say=lambda _: None)
        return _pretrain(request, recipe)


def _pretrain(request: PretrainingRequest, recipe: PretrainingRecipe) -> Pretrained:
    out = request.out
    if request.accumulate is not None and request.accumulate < 1:
        raise RetinakitError("--accumulate must be 1 or more.")
    starts = deciding_files(recipe.backbone)
    # Two mistakes that should not wait for a download, or for a million files to be listed.
    inputs = [*(source.path for source in as_sources(request.paths)), *starts]
    output = once(lambda: Output(out, OUTPUTS, overwrite=request.overwrite, inputs=inputs))
    if not starts:
        find_backbone(recipe.backbone, pretrained=False)

    source = _Files(request, recipe)
    fundus, listed = once(source.list_images)
    backbone = starting_backbone(recipe)
    preprocessing = _preprocessing(backbone, recipe, fundus)
    run = once(lambda: source.stamp(preprocessing))
    if request.keep_finished and (out / RECORD).is_file() and read_record(out).run == run:
        request.say("Finished earlier.")
        return Pretrained(out, listed, [])
    method = build_method(backbone, recipe, preprocessing)
    backbone = replace(backbone, weights=None)  # the method has its own copy
    planner, per_image = _estimate(request, recipe, method, listed)
    work = once(lambda: open_work(out, run, overwrite=request.overwrite, inputs=inputs))
    checkpoint_size = 3 * sum(parameter.nbytes for parameter in method.parameters())
    once(lambda: require_space(work, 2 * checkpoint_size, "Keeping checkpoints", "--out"))

    cached = once(lambda: source.cached(preprocessing, work))
    plan = planner.plan(len(cached.numbers))
    pause = max(_SECONDS_PER_CHECKPOINT, checkpoint_size / _CHECKPOINT_BYTES_A_SECOND)
    session = Session(
        method,
        recipe,
        plan,
        request.pictures,
        cached.numbers,
        work / "checkpoint.pt",
        steps_per_checkpoint=math.ceil(pause / (per_image * plan.batch)),
    )
    history = session.run(cached.sample, request.say)

    def finish() -> None:
        with output.writing() as folder:
            write_results(folder, session, backbone, cached, history, run)
        shutil.rmtree(work)
        if not request.cache:
            request.pictures.path.unlink()
            with suppress(OSError):  # it holds something else too
                request.pictures.path.parent.rmdir()

    once(finish)
    return Pretrained(out, len(cached.numbers), cached.skipped)


class _Files:
    """The list of files, which only the first process holds, and only until they are cached."""

    def __init__(self, request: PretrainingRequest, recipe: PretrainingRecipe) -> None:
        self._request, self._recipe, self._corpus = request, recipe, Corpus()

    def list_images(self) -> tuple[bool, int]:
        """Whether the images are fundus photographs, and how many there are."""
        request, modality = self._request, self._recipe.modality
        ours = [request.pictures.path, *(request.out / name for name in ("work", *OUTPUTS))]
        self._corpus = collect_corpus(
            request.paths, slices=request.slices, label=request.label, ours=ours
        )
        for note in self._corpus.notes:
            request.say(note)
        files = [item.scan.input.path for item in self._corpus.items]
        return mostly_fundus(files) if modality == "auto" else modality == "fundus", len(files)

    def stamp(self, preprocessing: Preprocessing) -> str:
        start = file_stamps(deciding_files(self._recipe.backbone))
        digest = hashlib.sha256(ascii((self._recipe, start, self._request.label)).encode())
        for key in picture_keys(self._corpus.items, preprocessing):
            digest.update(key)
        return digest.hexdigest()

    def cached(self, preprocessing: Preprocessing, work: Path) -> Cached:
        request, corpus, self._corpus = self._request, self._corpus, Corpus()
        request.pictures.path.parent.mkdir(parents=True, exist_ok=True)
        monitored = self._recipe.monitored
        cached = fill_cache(
            corpus, preprocessing, request.pictures, monitored=monitored, say=request.say
        )
        write_skipped(work, cached.skipped)
        if cached.skipped:
            request.say(f"Skipping {len(cached.skipped):,} unreadable: see {work / SKIPPED}.")
        return cached


def _preprocessing(backbone: Backbone, recipe: PretrainingRecipe, fundus: bool) -> Preprocessing:
    wanted = Preprocessing(size=recipe.size or backbone.size, method="field", zoom=_CACHED_ZOOM)
    # An encoder of ours goes on seeing pictures as it learnt them, if they are of that kind.
    if (learnt := backbone.preprocessing) and learnt.crops_field == fundus:
        return wanted.model_copy(update={"method": learnt.method})
    return wanted if fundus else wanted.without_field()


def _estimate(
    request: PretrainingRequest, recipe: PretrainingRecipe, method: PretrainingMethod, images: int
) -> tuple[Planner, float]:
    """Says what is about to happen. Also gives the seconds that an image adds to a step."""
    on_cpu, processes = device().type == "cpu", start_accelerator().num_processes
    memory = measure_memory(method)
    planner = Planner(recipe, memory, method.compares_images, processes, on_cpu, request.accumulate)
    plan = planner.plan(images)
    timed = min(plan.at_once, _TIMED_ON_CPU) if on_cpu else plan.at_once
    per_image = seconds_per_image(method, timed) / processes
    seconds = per_image * plan.batch * plan.steps
    request.say(description(recipe, method, plan, images))
    request.say(describe_device(training=True))
    request.say(f"Expected time: {duration(seconds)}, once the images are preprocessed.")
    if seconds > _LONG_RUN:
        request.say(f"Too long? Interrupt it, and give fewer --epochs. {SMALLER}")
    return planner, per_image
