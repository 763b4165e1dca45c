"""`retinakit evaluate`: predictions tables to metrics.json and report.html."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from retinakit.datasets.inputs import Paths, StrPath, as_paths
from retinakit.errors import RetinakitError
from retinakit.predictions.alignment import main_view
from retinakit.predictions.guard import as_test
from retinakit.predictions.reading import Questions, noting, read_predictions
from retinakit.reports.document import DOCUMENT_FILES, write_document
from retinakit.reports.evaluation.comparison import comparison_sections
from retinakit.reports.evaluation.metric_tables import headline, metric_name
from retinakit.reports.evaluation.report import describe, write_evaluation
from retinakit.runs.output import claim_output
from retinakit.stats.comparison.models import ENSEMBLE, ModelComparison, compare_models
from retinakit.stats.comparison.paired import Correction
from retinakit.stats.evaluation import Evaluation, EvaluationPlan, evaluate_views
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.summary import Summary, summarise
from retinakit.stats.units import Unit
from retinakit.workflows.arguments import as_names, as_path

EVALUATION_FILES = ("metrics.json", *DOCUMENT_FILES)
EACH_MODEL = "each"

Choice = TypeVar("Choice", bound=StrEnum)


@dataclass(frozen=True)
class Evaluated:
    models: Mapping[str, Evaluation]
    metrics: dict[str, Any]
    """What metrics.json holds."""

    def __str__(self) -> str:
        first = next(iter(self.models.values()))
        lines = [describe(first), *first.main.summary.table.notes]
        for name, model in self.models.items():
            lines.append(f"{name}: {_briefly(model.main.summary)}")
            if model.referral and model.referral.chosen is not model.main:
                lines.append(f"  referral: {_briefly(model.referral.chosen.summary)}")
        return "\n".join(lines)


def evaluate(
    predictions: Paths,
    *,
    out: StrPath,
    truth: StrPath | None = None,
    label: str | None = None,
    split: str | None = None,
    per: str = "image",
    by: Sequence[str] = (),
    readers: Sequence[str] = (),
    positive: Sequence[str] = (),
    prevalence: float | None = None,
    correction: str = "holm",
    validation: Paths = (),
    model: StrPath | None = None,
    images: StrPath | None = None,
    pictures: bool = True,
    draws: int = 1000,
    seed: int = 0,
    notes: Sequence[str] = (),
    overwrite: bool = False,
) -> Evaluated:
    """Measure one table, or compare several. docs/evaluation.md describes each option.

    `notes` are shown at the top of the report.
    """
    paths, out = as_paths(predictions), Path(out)
    by, readers, positive = map(as_names, (by, readers, positive))
    plan = EvaluationPlan(Bootstrap(draws, seed), _choice(Unit, per), by, positive, prevalence)
    method, folder = _choice(Correction, correction), as_path(images)
    tables = {}
    for name, path in _named(paths).items():
        views = read_predictions(
            path, as_path(truth), label=label, readers=readers, columns=by, split=split
        )
        tables[name] = as_test(noting(views, *notes), as_path(model), folder, split)

    comparison = None
    if len(tables) == 1:
        models = {name: evaluate_views(views, plan) for name, views in tables.items()}
        (metrics,) = (only.as_json() for only in models.values())
    else:
        comparison = compare_models(tables, plan, method, _weights(tables, as_paths(validation)))
        models, metrics = comparison.models, comparison.as_json()

    claim_output(out, [*EVALUATION_FILES, *[EACH_MODEL] * bool(comparison)], overwrite=overwrite)
    write_metrics(out, metrics)
    first_name, first = next(iter(models.items()))
    if comparison:
        write_each(out, comparison, pictures=pictures, images=folder)
        lead = f"{describe(first)} Each model's own report is in the folder {EACH_MODEL}."
        title = f"Comparison of {len(tables)} models"
        write_document(out, title, lead, notes_of(comparison), comparison_sections(comparison))
    else:
        write_evaluation(out, first_name, first, pictures=pictures, images=folder)
    return Evaluated(models, metrics)


def write_metrics(out: Path, metrics: Mapping[str, Any]) -> None:
    text = json.dumps(metrics, indent=1, ensure_ascii=False, allow_nan=False)
    (out / "metrics.json").write_text(text + "\n", "utf-8", "backslashreplace")


def write_each(
    out: Path, comparison: ModelComparison, *, pictures: bool, images: Path | None
) -> None:
    for number, (name, model) in enumerate(comparison.models.items(), 1):
        folder = out / EACH_MODEL / f"{number}-{file_name(name)}"
        write_evaluation(folder, name, model, pictures=pictures, images=images)


def notes_of(comparison: ModelComparison) -> list[str]:
    tables = (model.main.summary.table for model in comparison.models.values())
    return list(dict.fromkeys(note for table in tables for note in table.notes))


def validation_f1(views: Questions) -> float:
    return summarise(main_view(views), Bootstrap(draws=0)).overall["f1"].value or 0


def file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[-80:]


def _choice(choices: type[Choice], text: str) -> Choice:
    if text.lower() not in list(choices):
        raise RetinakitError(f"{text!r} is not one of {', '.join(choices)}.")
    return choices(text.lower())


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """By whatever tells them apart: the file's name, its folder's, or both."""
    if not paths:
        raise RetinakitError("Give at least one predictions table.")
    whole = [Path(os.path.abspath(path)) for path in paths]
    for names in ([p.stem for p in whole], [p.parent.name for p in whole], map(str, paths)):
        named = dict(zip(names, paths, strict=True))
        if len(named) == len(paths) and ENSEMBLE not in named:
            return named
    raise RetinakitError("The same table is given twice.")


def _weights(tables: Mapping[str, Questions], given: Sequence[Path]) -> dict[str, float] | None:
    """From the validation tables given, or from the validation.csv that `train` left by each."""
    mains = [main_view(views) for views in tables.values()]
    beside = [main.source.with_name("validation.csv") for main in mains]
    if not given and len(set(beside)) == len(mains) and all(map(Path.is_file, beside)):
        given = [] if beside == [main.source for main in mains] else beside
    if not given or not mains[0].classes:
        return None
    if len(given) != len(mains):
        raise RetinakitError(f"Give --validation once for each of the {len(mains)} tables.")
    weights = {}
    for name, path, main in zip(tables, given, mains, strict=True):
        checked = main_view(views := read_predictions(path)).rows["image"]
        if len(shared := checked[checked.isin(main.rows["image"])]):
            raise RetinakitError(
                f"{path}, row {shared.index[0]}: {shared.iloc[0]!r} is also in {main.source}. "
                "Rows that weight the ensemble cannot be its test."
            )
        weights[name] = validation_f1(views)
    return weights


def _briefly(summary: Summary) -> str:
    metrics = headline(summary.table)
    shown = dict.fromkeys([*metrics[:2], metrics[-1]])
    return ", ".join(f"{metric_name(metric)} {summary.overall[metric]}" for metric in shown)
