"""Check a request to train, and hand it to the trainer for its kind of recipe."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from retinakit.datasets.dataset import Dataset, read_dataset
from retinakit.errors import RetinakitError
from retinakit.imaging.oct import Slices
from retinakit.runs.output import claim_output
from retinakit.training.backbones.catalogue import deciding_files
from retinakit.training.devices import describe_device, using_device
from retinakit.training.files import file_stamps
from retinakit.training.memory import reusing_memory
from retinakit.training.processes import once, start_accelerator
from retinakit.training.recipe import AdaptationRecipe, AnyRecipe, Recipe, ScreenerRecipe
from retinakit.workflows.evaluate import evaluate
from retinakit.workflows.screener.clinic import CLINIC_OUTPUTS, adapt_screener, starting_screener
from retinakit.workflows.screener.clinic_labels import read_clinic_labels
from retinakit.workflows.screener.train import SCREENER_OUTPUTS, train_from_sources
from retinakit.workflows.train.labels import train_on_labels
from retinakit.workflows.train.splits import (
    describe_splits,
    divided,
    grouped,
    noting_untaught,
    with_slices,
)
from retinakit.workflows.work_folder import mark_finished, open_work


@dataclass(frozen=True)
class Request:
    """The arguments of `train`."""

    data: Path | Dataset
    out: Path
    labels: list[str]
    task: str | None
    slices: Slices
    splits: Sequence[str] | None
    cache: Path | None
    device: str | None
    report: bool
    overwrite: bool
    say: Callable[[str], object]


def carry_out(request: Request, recipe: AnyRecipe) -> None:
    """Train as requested, or resume."""
    advice = "Lower `batch` or `sizes` in a copy of the recipe, or choose a smaller --backbone."
    with reusing_memory(), using_device(request.device, advice):
        if not start_accelerator().is_main_process:
            request = replace(request, say=lambda _: None)
        _dispatch(request, recipe)


def _dispatch(request: Request, recipe: AnyRecipe) -> None:
    starts = recipe.backbones if isinstance(recipe, Recipe) else [recipe.backbone]
    if any(
        Path(name).resolve().is_relative_to((request.out / "model").resolve()) for name in starts
    ):
        raise RetinakitError(
            "The new model would replace its own --backbone. Choose another --out."
        )
    if isinstance(recipe, Recipe):
        _from_labels(request, recipe)
    elif isinstance(request.data, Dataset):
        raise RetinakitError(f"The recipe {recipe.name} takes a path, not a dataset.")
    elif isinstance(recipe, ScreenerRecipe):
        _from_sources(request, request.data, recipe)
    else:
        once(partial(_from_clinic, request, request.data, recipe))


def _from_labels(request: Request, recipe: Recipe) -> None:
    say, out = request.say, request.out
    whole = request.data
    if not isinstance(whole, Dataset):
        whole = read_dataset(whole, labels=request.labels, task=request.task)
    say(f"Target: {whole.target}.")
    say(describe_device(training=True))
    starts = [path for name in recipe.backbones for path in deciding_files(name)]
    splits = None if request.splits is None else list(map(str, request.splits))
    stamps = file_stamps([*whole.paths, *starts])
    run = (recipe, whole.table.to_csv(), whole.target, stamps, request.slices, splits)
    work = once(lambda: open_work(out, run, overwrite=request.overwrite))
    cache = request.cache or work
    once(lambda: claim_output(cache, [], overwrite=False))

    linked = once(lambda: grouped(whole, cache))
    dataset = divided(linked, recipe.split, recipe.seed, splits)
    dataset = once(partial(with_slices, dataset, request.slices))
    dataset = noting_untaught(dataset)
    say(describe_splits(dataset))
    notes = train_on_labels(dataset, recipe, work=work, cache=cache, say=say)

    def finish() -> None:
        if request.report:
            say(str(_evaluated(out, dataset, [*dataset.notes, *notes])))
        elif notes:
            say("\n".join(notes))
        shutil.rmtree(work)

    once(finish)


def _evaluated(out: Path, dataset: Dataset, notes: list[str]) -> object:
    images = dataset.source if dataset.source.is_dir() else dataset.source.parent
    if (out / "predictions.csv").exists():
        return evaluate(out / "predictions.csv", out=out, images=images, notes=notes)
    return evaluate(out / "validation.csv", out=out, images=images, notes=notes, split="val")


def _from_sources(request: Request, data: Path, recipe: ScreenerRecipe) -> None:
    if start_accelerator().num_processes > 1:
        raise RetinakitError(f"The recipe {recipe.name} runs in one process.")
    tables = [recipe.mapping, *(data / source / "labels.csv" for source in recipe.sources)]
    if missing := [table for table in tables if not table.is_file()]:
        raise RetinakitError(f"{missing[0]} does not exist.")
    run = (recipe.model_dump(exclude={"mapping"}), [table.read_bytes() for table in tables])
    work = open_work(request.out, run, overwrite=request.overwrite, outputs=SCREENER_OUTPUTS)
    claim_output(request.out, SCREENER_OUTPUTS, overwrite=True)
    train_from_sources(data, request.out, recipe, work=work)
    mark_finished(work)


def _from_clinic(request: Request, data: Path, recipe: AdaptationRecipe) -> None:
    start = starting_screener(recipe)
    whole, evidence = read_clinic_labels(data, request.labels, recipe.mapping)
    run = (recipe, whole.table.to_csv(), file_stamps([*whole.paths, start / "card.json"]))
    work = open_work(request.out, run, overwrite=request.overwrite, outputs=CLINIC_OUTPUTS)
    dataset = divided(grouped(whole, work), recipe.split, recipe.seed, request.splits)
    request.say(describe_splits(dataset))
    claim_output(request.out, CLINIC_OUTPUTS, overwrite=True)
    adapt_screener(dataset, evidence, recipe, folder=request.out, work=work, say=request.say)
    shutil.rmtree(work)
