"""A study's finished runs, gathered into metrics.json and one report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from retinakit.datasets.dataset import Dataset
from retinakit.datasets.targets import Task
from retinakit.predictions.alignment import main_question
from retinakit.predictions.reading import Questions, read_predictions
from retinakit.reports.document import write_document
from retinakit.reports.evaluation.comparison import comparison_sections
from retinakit.reports.evaluation.report import describe
from retinakit.reports.evaluation.study import (
    convergence_section,
    efficiency_section,
    external_section,
)
from retinakit.stats.comparison.models import compare_models
from retinakit.stats.convergence import History
from retinakit.stats.evaluation import EvaluationPlan
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.summary import summarise
from retinakit.training.recipe import Recipe
from retinakit.workflows.benchmark.runs import Run, external_folder, gather
from retinakit.workflows.benchmark.study import Study
from retinakit.workflows.evaluate import (
    Evaluated,
    file_name,
    notes_of,
    validation_f1,
    write_each,
    write_metrics,
)


@dataclass(frozen=True, repr=False)
class Benchmarked(Evaluated):
    """The result of `benchmark`."""

    failed: Mapping[str, str]
    """Backbones that could not be trained, and why."""


def write_study(
    results: Path,
    out: Path,
    study: Study,
    recipe: Recipe,
    dataset: Dataset,
    runs: Sequence[Run],
    failed: Mapping[str, str],
) -> Benchmarked:
    """Write into `results` the comparison of the runs that lie in `out`."""
    names = [name for name in study.names if name not in failed]
    whole = [run for run in runs if run.fraction == 1]
    settings = study.statistics
    plan = EvaluationPlan(Bootstrap(settings.draws), by=settings.by, positive=settings.positive)

    def table(name: str, *, fraction: float = 1, external: str | None = None) -> Questions:
        chosen = [run for run in runs if run.fraction == fraction]
        folders = [run.folder(out, name) for run in chosen]
        kind = "holdout" if fraction == 1 else f"holdout-{100 * fraction:g}-percent"
        if external is not None:
            folders = [external_folder(folder, external) for folder in folders]
            kind = folders[0].name
        path = results / "predictions" / kind / f"{file_name(name)}.csv"
        return read_predictions(gather(folders, chosen, path))

    weights = None
    if dataset.target.task is not Task.REGRESSION:
        weights = {
            name: fmean(
                validation_f1(read_predictions(run.folder(out, name) / "validation.csv"))
                for run in whole
            )
            for name in names
        }
    comparison = compare_models(
        {name: table(name) for name in names}, plan, settings.correction, weights
    )
    metrics = {
        "study": study.model_dump(mode="json"),
        **comparison.as_json(),
        "failed": dict(failed),
    }

    sections, metrics["external"] = [], {}
    for number, external in enumerate(study.external, 1):
        tables = {name: table(name, external=external) for name in names}
        tested = compare_models(tables, replace(plan, by=()), settings.correction, weights)
        metrics["external"][external] = tested.as_json()
        sections.append(external_section(number, external, tested))
    if fractions := sorted({run.fraction for run in runs} - {1}):
        efficiency = {
            name: {
                f: summarise(main_question(table(name, fraction=f)), plan.bootstrap)
                for f in fractions
            }
            | {1: comparison.models[name].main.summary}
            for name in names
        }
        metrics["label_efficiency"] = {
            name: {f"{f:g}": summary.as_json(classes=False) for f, summary in summaries.items()}
            for name, summaries in efficiency.items()
        }
        sections.append(efficiency_section(efficiency))
    histories = {
        n: [History.read(run.folder(out, n) / "history.csv") for run in whole] for n in names
    }
    metrics["kept_epochs"] = {n: [run.kept_epoch for run in each] for n, each in histories.items()}
    if any(run.epochs[-1] for each in histories.values() for run in each):
        sections.append(convergence_section(histories))

    write_metrics(results, metrics)
    write_each(results, comparison, pictures=True, images=dataset.folder)
    notes = [*study.notes, *dataset.notes, *notes_of(comparison)]
    notes += [f"Left out {name}: {why}" for name, why in failed.items()]
    lead = f"{_protocol(study, recipe, whole)} The holdout: "
    lead += describe(next(iter(comparison.models.values())))
    write_document(results, study.name, lead, notes, comparison_sections(comparison, sections))
    return Benchmarked(
        comparison.models, metrics, failed, comparison=comparison, images=dataset.folder
    )


def _protocol(study: Study, recipe: Recipe, runs: Sequence[Run]) -> str:
    counts = Counter(runs[0].splits)
    how = "fine-tuned" if recipe.stages else "a linear head on frozen features"
    rows = f"{counts['train']:,} training and {counts['val']:,} validation images"
    if study.folds:
        rows = f"{study.folds} folds of {counts['train'] + counts['val']:,} images"
    elif len(runs) > 1:
        rows = f"{len(runs)} seeds on {rows}"
    return f"Each backbone: the recipe {recipe.name} ({how}), with {rows}."
