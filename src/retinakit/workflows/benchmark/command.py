"""`retinakit benchmark`: a study file to every run and one comparison report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from retinakit.datasets.dataset import Dataset, read_dataset
from retinakit.errors import RetinakitError
from retinakit.files import StrPath
from retinakit.predictions.labels import ClassNames
from retinakit.runs.output import Output, write_errors
from retinakit.tables.source import SourceLike, Sources, as_source, as_sources
from retinakit.training.files import stamp
from retinakit.workflows.arguments import as_names
from retinakit.workflows.benchmark.study import Study, read_study
from retinakit.workflows.evaluate import EACH_MODEL, EVALUATION_FILES, file_name
from retinakit.workflows.extras import require_training

if TYPE_CHECKING:
    from retinakit.workflows.benchmark.report import Benchmarked

_STAMP, _PRETRAINED = "study.txt", "pretrained"
_RESULTS = (*EVALUATION_FILES, EACH_MODEL, "predictions")


def benchmark(
    study: StrPath,
    *,
    out: StrPath,
    data: SourceLike | None = None,
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    unlabelled: Sources = (),
    device: str | None = None,
    overwrite: bool = False,
    say: Callable[[str], object] = print,
) -> "Benchmarked":
    """Run a study, or go on with it. A backbone that cannot be trained does not stop the others.

    `overwrite` lets a changed study use the same `out`; runs that it has not changed are kept.
    `unlabelled` replaces the study's own images to pretrain on.
    """
    require_training("A benchmark")
    from retinakit.training.backbones.catalogue import find_backbone
    from retinakit.training.devices import find_device
    from retinakit.workflows.benchmark import runs as running
    from retinakit.workflows.benchmark.pretraining import pretrain_for_study
    from retinakit.workflows.benchmark.report import write_study

    find_device(device)
    plan, folder = read_study(Path(study))
    if data is None and plan.data is None:
        raise RetinakitError(f"The study {plan.name} names no data. Give it with --data.")
    out, recipes = Path(out), plan.recipes(folder)
    pretraining = plan.pretraining_recipes(folder)
    starts = [x.backbones[0] for x in recipes.values()] + [x.backbone for x in pretraining.values()]
    for start in starts:
        find_backbone(start, pretrained=False)  # a misspelling must not cost a night
    for name in pretraining:
        recipes[name] = plan.recipe_for(str(out.resolve() / _PRETRAINED / file_name(name)), folder)
    recipe = next(iter(recipes.values()))
    further = as_sources(unlabelled) or as_sources(folder / path for path in plan.unlabelled)
    if absent := [x for x in further if x.frame is None and not x.path.exists()]:
        raise RetinakitError(f"{absent[0]} does not exist.")
    given = folder / (plan.data or "") if data is None else data
    source = as_source(given, image=image, images=images)
    dataset = read_dataset(source, labels=as_names(plan.label), task=plan.task)
    external = {name: _external(folder / path, dataset) for name, path in plan.external.items()}
    _check_statistics(plan, dataset)

    cache = out / "cache"
    deciding = stamp(plan, recipes, list(map(str, further)), running.data_stamp(dataset))
    datasets = [dataset, *external.values()]
    inputs = [study, *(path for rows in datasets for path in (rows.source, *rows.paths))]
    with write_errors(out):
        output = _claim(out, deciding, inputs, overwrite=overwrite)
        dataset = running.with_holdout(dataset, recipe, cache)
        external = {name: running.without_copies(x, dataset, cache) for name, x in external.items()}
    if "test" not in set(dataset.table["split"]):
        raise RetinakitError(f"A study needs a holdout, and {source} leaves no test rows.")
    notes = (*dataset.notes, *(note for rows in external.values() for note in rows.notes))
    dataset = replace(dataset, notes=notes)
    for note in notes:
        say(note)
    runs = running.plan_runs(plan, dataset, recipe.seed)
    shared = running.Shared(dataset, external, cache, device, lambda line: say(f"  {line}"))
    failed: dict[str, str] = {}
    for name, each in recipes.items():
        try:
            if name in pretraining:
                say(f"{name}, pretraining")
                pretrain_for_study(pretraining[name], Path(each.backbones[0]), further, shared)
            for run in runs:
                place = run.folder(out, name)
                say(f"{name}, {place.name}")
                running.carry_out(run, place, each, shared)
        except RetinakitError as error:
            if len(failed) + 1 == len(recipes):
                raise
            failed[name] = str(error)
            say(f"Left out {name}: {error}")
    with output.writing() as results:
        return write_study(results, out, plan, recipe, dataset, runs, failed)


def _claim(out: Path, deciding: str, inputs: Sequence[StrPath], *, overwrite: bool) -> Output:
    """The study's output. One that has not changed goes on in `out` without `overwrite`."""
    record = out / "cache" / _STAMP
    overwrite = overwrite or (record.is_file() and record.read_text() == deciding)
    Output(out, ["runs", _PRETRAINED], overwrite=overwrite, inputs=inputs)  # each run fills its own
    output = Output(out, _RESULTS, overwrite=overwrite, inputs=inputs)
    record.parent.mkdir(parents=True, exist_ok=True)
    record.write_text(deciding)
    return output


def _external(path: Path, own: Dataset) -> Dataset:
    """Its test rows if it has any, so that figures compare with those published on it."""
    rows = read_dataset(path, labels=own.target.columns, task=own.target.task)
    names = ClassNames(own.target.classes)
    if strange := [name for name in rows.target.classes if names.find(name) is None]:
        raise RetinakitError(f"{path}: the label {strange[0]!r} is not one of {names}.")
    if "split" in rows.table and (rows.table["split"] == "test").any():
        rows = rows.take(rows.table["split"] == "test")
    if shared := {file.resolve() for file in rows.paths} & {file.resolve() for file in own.paths}:
        raise RetinakitError(f"{path} is no external set: {min(shared)} is in the study's data.")
    return rows


def _check_statistics(plan: Study, dataset: Dataset) -> None:
    names = ClassNames(dataset.target.classes)
    if strange := [name for name in plan.statistics.positive if names.find(name) is None]:
        raise RetinakitError(f"statistics.positive: {strange[0]!r} is not one of {names}.")
    if absent := [name for name in plan.statistics.by if name not in dataset.table]:
        raise RetinakitError(f"statistics.by: {dataset.source} has no column {absent[0]!r}.")
