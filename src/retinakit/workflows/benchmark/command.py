"""`retinakit benchmark`: a study file to every run and one comparison report."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from retinakit.datasets.dataset import Dataset, read_dataset
from retinakit.datasets.inputs import Paths, StrPath, as_paths
from retinakit.errors import RetinakitError
from retinakit.predictions.labels import ClassNames
from retinakit.runs.output import claim_output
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
    data: StrPath | None = None,
    unlabelled: Paths = (),
    overwrite: bool = False,
    say: Callable[[str], object] = print,
) -> "Benchmarked":
    """Run a study, or go on with it. A backbone that cannot be trained does not stop the others.

    `overwrite` lets a changed study use the same `out`; runs that it has not changed are kept.
    `unlabelled` replaces the study's own images to pretrain on.
    """
    require_training("A benchmark")
    from retinakit.training.backbones.catalogue import find_backbone
    from retinakit.workflows.benchmark import runs as running
    from retinakit.workflows.benchmark.pretraining import pretrain_for_study
    from retinakit.workflows.benchmark.report import write_study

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
    further = as_paths(unlabelled) or [folder / path for path in plan.unlabelled]
    if absent := [path for path in further if not path.exists()]:
        raise RetinakitError(f"{absent[0]} does not exist.")
    source = Path(data) if data else folder / (plan.data or "")
    dataset = read_dataset(source, labels=as_names(plan.label), task=plan.task)
    external = {name: _external(folder / path, dataset) for name, path in plan.external.items()}
    _check_statistics(plan, dataset)

    cache = out / "cache"
    _claim(out, stamp(plan, recipes, further, running.data_stamp(dataset)), overwrite)
    dataset = running.with_holdout(dataset, recipe, cache)
    if "test" not in set(dataset.table["split"]):
        raise RetinakitError(f"A study needs a holdout, and {source} leaves no test rows.")
    external = {name: running.without_copies(x, dataset, cache) for name, x in external.items()}
    notes = (*dataset.notes, *(note for rows in external.values() for note in rows.notes))
    dataset = replace(dataset, notes=notes)
    for note in notes:
        say(note)
    runs = running.plan_runs(plan, dataset, recipe.seed)
    failed: dict[str, str] = {}
    for name, each in recipes.items():
        try:
            if name in pretraining:
                say(f"{name}, pretraining")
                pretrain_for_study(
                    pretraining[name],
                    Path(each.backbones[0]),
                    dataset,
                    unlabelled=further,
                    external=list(external.values()),
                    cache=cache,
                    say=lambda line: say(f"  {line}"),
                )
            for run in runs:
                place = run.folder(out, name)
                say(f"{name}, {place.name}")
                running.carry_out(
                    run,
                    place,
                    replace(dataset, notes=()),
                    each,
                    external=external if run.fraction == 1 else {},
                    cache=cache,
                    say=lambda line: say(f"  {line}"),
                )
        except RetinakitError as error:
            if len(failed) + 1 == len(recipes):
                raise
            failed[name] = str(error)
            say(f"Left out {name}: {error}")
    claim_output(out, _RESULTS, overwrite=True)
    return write_study(out, plan, recipe, dataset, runs, failed)


def _claim(out: Path, stamp: str, overwrite: bool) -> None:
    record = out / "cache" / _STAMP
    if not overwrite and not (record.is_file() and record.read_text() == stamp):
        claim_output(out, [*_RESULTS, "runs", _PRETRAINED], overwrite=False)
    claim_output(record.parent, [], overwrite=False)
    record.write_text(stamp)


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
