"""Check a request to train, and hand it to the trainer for its kind of recipe."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from retinakit.datasets.dataset import Dataset, read_dataset
from retinakit.datasets.segmentation import MaskSource, read_masked
from retinakit.errors import RetinakitError
from retinakit.imaging.oct import Slices
from retinakit.imaging.preprocessing import mostly_fundus
from retinakit.predictions.masks import MASKS
from retinakit.runs.output import Output, write_errors
from retinakit.tables.source import Source
from retinakit.tables.spreadsheet import write_table
from retinakit.training.backbones.catalogue import deciding_files
from retinakit.training.devices import describe_device, using_device
from retinakit.training.files import file_stamps
from retinakit.training.folder import training_source
from retinakit.training.memory import reusing_memory
from retinakit.training.processes import once, start_accelerator
from retinakit.training.recipe import AdaptationRecipe, AnyRecipe, Recipe, ScreenerRecipe, Split
from retinakit.training.segmentation.recipe import SegmentationRecipe
from retinakit.workflows.evaluate import evaluate
from retinakit.workflows.screener.clinic import CLINIC_OUTPUTS, adapt_screener, starting_screener
from retinakit.workflows.screener.clinic_labels import read_clinic_labels
from retinakit.workflows.screener.train import SCREENER_OUTPUTS, train_from_sources
from retinakit.workflows.segmentation.train import (
    MaskTable,
    train_segmenter,
    with_classes,
    write_results,
)
from retinakit.workflows.train.folds import cross_validate
from retinakit.workflows.train.labels import train_on_labels
from retinakit.workflows.train.splits import (
    describe_splits,
    divided,
    grouped,
    noting_untaught,
    with_slices,
)
from retinakit.workflows.work_folder import OUTPUTS, open_work


@dataclass(frozen=True)
class Request:
    """The arguments of `train`."""

    data: Source | Dataset
    out: Path
    labels: list[str]
    task: str | None
    slices: Slices
    splits: list[str] | None
    folds: int | None
    cache: Path | None
    device: str | None
    report: bool
    overwrite: bool
    say: Callable[[str], object]

    def claim(
        self, names: Sequence[str], run: object, inputs: Sequence[Path]
    ) -> tuple[Output, Path]:
        """The output that will hold `names`, and the work folder for `run`."""
        output = Output(self.out, names, overwrite=self.overwrite, inputs=inputs)
        return output, open_work(self.out, run, overwrite=self.overwrite, inputs=inputs)


def carry_out(request: Request, recipe: AnyRecipe) -> None:
    """Train as requested, or resume."""
    advice = "Lower `batch` or `sizes` in a copy of the recipe, or choose a smaller --backbone."
    with reusing_memory(), using_device(request.device, advice), write_errors(request.out):
        if not start_accelerator().is_main_process:
            request = replace(request, say=lambda _: None)
        if isinstance(recipe, SegmentationRecipe):
            _from_masks(request, recipe)
            return
        starts = recipe.backbones if isinstance(recipe, Recipe) else [recipe.backbone]
        if isinstance(recipe, ScreenerRecipe) and recipe.teacher:
            starts = [*starts, recipe.teacher]
        model = (request.out / "model").resolve()
        if any(x.resolve().is_relative_to(model) for name in starts for x in deciding_files(name)):
            raise RetinakitError(
                "The new model would replace its own --backbone. Choose another --out."
            )
        if isinstance(recipe, Recipe):
            _from_labels(request, recipe)
        elif request.folds is not None:
            raise RetinakitError(f"The recipe {recipe.name} has no use for --folds.")
        elif isinstance(request.data, Dataset):
            raise RetinakitError(f"The recipe {recipe.name} takes a table, not a dataset.")
        elif isinstance(recipe, ScreenerRecipe):
            _from_sources(request, request.data.path, recipe)
        else:
            once(partial(_from_clinic, request, request.data, recipe))


def _from_labels(request: Request, recipe: Recipe) -> None:
    say, whole, folds = request.say, request.data, request.folds
    if folds is not None and (folds < 2 or request.splits is not None or recipe.split.by_date):
        raise RetinakitError("--folds must be 2 or more, and cannot go with `splits` or `by_date`.")
    if not isinstance(whole, Dataset):
        whole = read_dataset(whole, labels=request.labels, task=request.task)
    say(f"Target: {whole.target}.")
    say(describe_device(training=True))
    files = [*whole.paths, *(path for name in recipe.backbones for path in deciding_files(name))]
    choices = (recipe, whole.target, request.slices, request.splits, folds)
    run = (choices, whole.table.to_csv(), file_stamps(files))
    output, work = once(partial(request.claim, OUTPUTS, run, [whole.source, *files]))
    cache = request.cache or work
    cache.mkdir(parents=True, exist_ok=True)

    linked = once(partial(grouped, whole, cache))
    # After cross-validation, the model that is kept needs no test rows of its own.
    shares = recipe.split.model_copy(update={"test": 0}) if folds else recipe.split
    dataset = divided(linked, shares, recipe.seed, request.splits)
    dataset = noting_untaught(once(partial(with_slices, dataset, request.slices)))
    if folds:
        pooled = cross_validate(linked, recipe, folds, request.slices, work, cache, say)
        say("The final model:")
    say(describe_splits(dataset))
    model = train_on_labels(dataset, recipe, work=work, cache=cache, say=say)
    model = model.exported(work / "model")
    notes = [*dataset.notes, *model.notes]
    if folds:
        # No validation.csv: its rows are among the pooled ones, so it must not tune for them.
        tables = {"predictions.csv": pooled}
        notes = [*linked.notes, f"These are the pooled predictions of {folds} folds.", *model.notes]
    else:
        tables = {"validation.csv": model.predictions(model.job.val)}
        if model.job.test:  # they meet the model here, once, when nothing is left to choose
            tables["predictions.csv"] = model.predictions(model.job.test)

    def finish() -> None:
        with output.writing() as folder:
            shutil.move(work / "model", folder / "model")
            model.write_history(folder / "history.csv")
            for name, rows in tables.items():
                write_table(folder / name, list(rows[0]), rows)
            said = "\n".join(model.notes)
            if request.report:
                last = list(tables)[-1]
                split = "val" if last == "validation.csv" else None
                evaluated = evaluate(folder / last, images=dataset.folder, notes=notes, split=split)
                evaluated.write(folder)
                said = str(evaluated)
        shutil.rmtree(work)
        if said:
            say(said)

    once(finish)


def _from_masks(request: Request, recipe: SegmentationRecipe) -> None:
    data, say = request.data, request.say
    if start_accelerator().num_processes > 1:
        raise RetinakitError(f"The recipe {recipe.name} runs in one process.")
    if request.folds is not None or request.task not in (None, "segmentation"):
        raise RetinakitError(f"The recipe {recipe.name} has no use for --folds or another --task.")
    if isinstance(data, Dataset):
        raise RetinakitError(f"The recipe {recipe.name} takes a table, not a dataset.")
    if recipe.sources:
        tables = [
            MaskTable(name, source, *read_masked(data.path / name / "labels.csv", source))
            for name, source in recipe.sources.items()
        ]
        if unsplit := [x.dataset.source for x in tables if "split" not in x.dataset.table]:
            raise RetinakitError(f"{unsplit[0]} has no split column.")
    else:
        whole, rows = read_masked(data, MaskSource(), request.labels)
        (name,) = training_source(whole.source, 0)
        tables = [MaskTable(name, MaskSource(), whole, rows)]
    pictures = [path for table in tables for path in table.dataset.paths]
    files = [*pictures, *(x for table in tables for row in table.rows.values() for x in row.files)]
    contents = [(table.dataset.target, table.dataset.table.to_csv()) for table in tables]
    run = (recipe, request.splits, contents, file_stamps(files))
    inputs = [*(table.dataset.source for table in tables), *files]
    output, work = request.claim([*OUTPUTS, MASKS], run, inputs)
    if not recipe.sources:
        dataset = divided(grouped(tables[0].dataset, work), Split(), recipe.seed, request.splits)
        tables = [replace(tables[0], dataset=dataset)]
        say(describe_splits(dataset))
    say(describe_device(training=True))
    fundus = mostly_fundus(pictures)
    train_segmenter(tables, with_classes(recipe, tables), work, fundus=fundus, say=say)
    with output.writing() as folder:
        said = write_results(tables, work, folder, report=request.report)
    shutil.rmtree(work)
    if said:
        say(said)


def _from_sources(request: Request, data: Path, recipe: ScreenerRecipe) -> None:
    if start_accelerator().num_processes > 1:
        raise RetinakitError(f"The recipe {recipe.name} runs in one process.")
    tables = [recipe.mapping, *(data / source / "labels.csv" for source in recipe.sources)]
    if missing := [table for table in tables if not table.is_file()]:
        raise RetinakitError(f"{missing[0]} does not exist.")
    run = (recipe.model_dump(exclude={"mapping"}), file_stamps(tables))
    output, work = request.claim(SCREENER_OUTPUTS, run, tables)
    request.say(describe_device(training=True))
    with output.writing() as folder:
        train_from_sources(data, folder, recipe, work=work)


def _from_clinic(request: Request, data: Source, recipe: AdaptationRecipe) -> None:
    start = starting_screener(recipe)
    whole, evidence = read_clinic_labels(data, request.labels, recipe.mapping)
    files = [*whole.paths, start / "card.json"]
    run = (recipe, whole.table.to_csv(), file_stamps(files))
    output, work = request.claim(CLINIC_OUTPUTS, run, [whole.source, *files])
    dataset = divided(grouped(whole, work), recipe.split, recipe.seed, request.splits)
    request.say(describe_splits(dataset))
    with output.writing() as folder:
        adapt_screener(dataset, evidence, recipe, folder=folder, work=work, say=request.say)
    shutil.rmtree(work)
