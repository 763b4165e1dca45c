"""`retinakit evaluate`: predictions tables to metrics.json and report.html."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from retinakit.errors import RetinakitError
from retinakit.files import StrPath
from retinakit.models.calibration import Calibration
from retinakit.models.card import Card, model_folder
from retinakit.predictions.alignment import main_question
from retinakit.predictions.arrays import Questions
from retinakit.predictions.guard import as_test, check_made_by
from retinakit.predictions.reading import (
    noting,
    questions_of,
    read_predictions,
    with_implied_target,
)
from retinakit.predictions.sheet import Scoring, column_name, read_sheet
from retinakit.reports.document import DOCUMENT_FILES, write_document
from retinakit.reports.evaluation.comparison import comparison_sections
from retinakit.reports.evaluation.metric_tables import headline, metric_name, reported_classes
from retinakit.reports.evaluation.notebook import evaluation_html
from retinakit.reports.evaluation.report import describe, write_evaluation
from retinakit.runs.output import Output
from retinakit.stats.comparison.models import ENSEMBLE, ModelComparison, compare_models
from retinakit.stats.comparison.paired import PValueCorrection
from retinakit.stats.estimate import Estimate
from retinakit.stats.evaluation import Evaluation, EvaluationPlan, evaluate_questions
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.summary import Summary, summarise
from retinakit.stats.units import Unit
from retinakit.tables.source import Source, SourceLike, Sources, as_source, as_sources
from retinakit.workflows.arguments import as_names, as_path
from retinakit.workflows.segmentation.scoring import MaskEvaluation
from retinakit.workflows.segmentation.sheet import evaluate_masks, predicts_masks

EVALUATION_FILES = ("metrics.json", *DOCUMENT_FILES)
EACH_MODEL = "each"

Choice = TypeVar("Choice", bound=StrEnum)


@dataclass(frozen=True, repr=False)
class Evaluated:
    """What `evaluate` measured, on one table or several."""

    models: Mapping[str, Evaluation]
    metrics: dict[str, Any]
    """What metrics.json holds."""
    _: KW_ONLY
    comparison: ModelComparison | None = None
    pictures: bool = True
    images: Path | None = None

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model, question, class and metric, with its 95% interval.

        The main question is `overall`, and `class` is empty for a figure of all rows.
        """
        rows = [
            (name, question, of_class, metric, figure.value, figure.low, figure.high)
            for name, model in self.models.items()
            for question, found in ({"overall": model.main} | model.further).items()
            for of_class, figures in _figures_by_class(found.summary).items()
            for metric, figure in figures.items()
        ]
        numbers = dict.fromkeys(("value", "low", "high"), float)
        columns = ["model", "question", "class", "metric", *numbers]
        return pd.DataFrame(rows, columns=columns).astype(numbers)

    def write(self, folder: Path) -> None:
        """Write metrics.json, report.html and the report's files into an existing folder."""
        write_metrics(folder, self.metrics)
        name, first = next(iter(self.models.items()))
        if self.comparison is None:
            write_evaluation(folder, name, first, pictures=self.pictures, images=self.images)
            return
        write_each(folder, self.comparison, pictures=self.pictures, images=self.images)
        title = f"Comparison of {len(self.models.keys() - {ENSEMBLE})} models"
        lead = f"{describe(first)} Each model's own report is in the folder {EACH_MODEL}."
        sections = comparison_sections(self.comparison)
        write_document(folder, title, lead, notes_of(self.comparison), sections)

    def __repr__(self) -> str:
        first = next(iter(self.models.values()))
        lines = [describe(first), *first.main.summary.table.notes]
        for name, model in self.models.items():
            lines.append(f"{name}: {_briefly(model.main.summary)}")
            lines += [f"  {key}: {_briefly(x.summary)}" for key, x in model.further.items()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return evaluation_html(self.models, self.comparison.tests if self.comparison else ())


@dataclass(frozen=True, repr=False)
class _EvaluatedMasks(Evaluated):
    masks: MaskEvaluation

    @property
    def table(self) -> pd.DataFrame:
        return self.masks.table

    def write(self, folder: Path) -> None:
        write_metrics(folder, self.metrics)
        self.masks.write_report(folder)

    def __repr__(self) -> str:
        return str(self.masks)

    def _repr_html_(self) -> str:
        return self.masks.html()


def evaluate(
    predictions: Sources | Mapping[str, SourceLike],
    *,
    out: StrPath | None = None,
    truth: SourceLike | None = None,
    label: str | None = None,
    target: str | None = None,
    positive: Sequence[str] = (),
    split: str | None = None,
    per: str = "image",
    by: Sequence[str] = (),
    readers: Sequence[str] = (),
    prevalence: float | None = None,
    correction: str = "holm",
    validation: Sources = (),
    model: StrPath | None = None,
    image: str | Sequence[str] = (),
    images: StrPath | None = None,
    pictures: bool = True,
    draws: int = 1000,
    seed: int = 0,
    notes: Sequence[str] = (),
    overwrite: bool = False,
) -> Evaluated:
    """Measure a predictions table against true labels, or compare several.

    A table is a path or a DataFrame; several come as a list, or as a dict by name. With `out`, the
    report is written there, with `notes` at its top.
    """
    sources, validation, folder = _named(predictions), as_sources(validation), as_path(images)
    scoring = Scoring.of(label, target, as_names(positive), as_names(readers))
    by, method = list(map(column_name, as_names(by))), _choice(PValueCorrection, correction)
    labels = None if truth is None else as_source(truth, image=image, images=images)
    inputs = [*sources.values(), *validation, labels]
    names = [*EVALUATION_FILES, EACH_MODEL]
    output = None if out is None else Output(out, names, overwrite=overwrite, inputs=inputs)

    sheets = {
        name: read_sheet(source, labels, columns=[*scoring.columns, *by], split=split)
        for name, source in sources.items()
    }
    if any(map(predicts_masks, sheets.values())):
        if len(sheets) > 1 or scoring != Scoring() or per != "image" or prevalence or model:
            raise RetinakitError(
                "Masks are scored one table at a time, with --truth, --split and --by alone."
            )
        (sheet,) = sheets.values()
        masks = evaluate_masks(sheet, Bootstrap(draws, seed), by=by, split=split, notes=notes)
        return _written(_EvaluatedMasks({}, masks.as_json(), masks), output)

    card = None if model is None else Card.read(model_folder(str(model)) or Path(model))
    scoring = with_implied_target(scoring, list(sheets.values()))
    referred = () if scoring.target else scoring.positive
    plan = EvaluationPlan(Bootstrap(draws, seed), _choice(Unit, per), by, referred, prevalence)
    tables = {}
    for name, sheet in sheets.items():
        if card and len(sheets) == 1:
            check_made_by(sheet, card)
        questions = noting(questions_of(sheet, scoring), *notes)
        tables[name] = as_test(
            questions, card.calibration if card else Calibration(), folder, split
        )

    comparison = None
    if len(tables) == 1:
        models = {name: evaluate_questions(questions, plan) for name, questions in tables.items()}
        (metrics,) = (only.as_json() for only in models.values())
    else:
        comparison = compare_models(tables, plan, method, _weights(tables, validation))
        models, metrics = comparison.models, comparison.as_json()
    result = Evaluated(models, metrics, comparison=comparison, pictures=pictures, images=folder)
    return _written(result, output)


def _written(result: Evaluated, output: Output | None) -> Evaluated:
    if output:
        with output.writing() as aside:
            result.write(aside)
    return result


def write_metrics(out: Path, metrics: Mapping[str, Any]) -> None:
    """Write metrics.json."""
    text = json.dumps(metrics, indent=1, ensure_ascii=False, allow_nan=False)
    (out / "metrics.json").write_text(text + "\n", "utf-8", "backslashreplace")


def write_each(
    out: Path, comparison: ModelComparison, *, pictures: bool, images: Path | None
) -> None:
    """Write each model's own report in a folder under each/."""
    for number, (name, model) in enumerate(comparison.models.items(), 1):
        folder = out / EACH_MODEL / f"{number}-{file_name(name)}"
        write_evaluation(folder, name, model, pictures=pictures, images=images)


def notes_of(comparison: ModelComparison) -> list[str]:
    """The notes of all the tables, each once."""
    tables = (model.main.summary.table for model in comparison.models.values())
    return list(dict.fromkeys(note for table in tables for note in table.notes))


def validation_f1(questions: Questions) -> float:
    """The macro F1 that weights a model in the soft vote."""
    return summarise(main_question(questions), Bootstrap(draws=0)).overall["f1"].value or 0


def file_name(name: str) -> str:
    """A model's name, made fit to name a file."""
    return re.sub(r"[^\w.-]+", "_", name)[-80:]


def _choice(choices: type[Choice], text: str) -> Choice:
    if text.lower() not in list(choices):
        raise RetinakitError(f"{text!r} is not one of {', '.join(choices)}.")
    return choices(text.lower())


def _named(given: Sources | Mapping[str, SourceLike]) -> dict[str, Source]:
    """The tables by whatever tells them apart: the file's name, its folder's, or both."""
    sources = as_sources(given.values() if isinstance(given, Mapping) else given)
    if not sources:
        raise RetinakitError("Give at least one predictions table.")
    keys = list(map(str, given)) if isinstance(given, Mapping) else []
    for number, source in enumerate(sources):
        if source.frame is not None:
            unnamed = f"table {number + 1}" if len(sources) > 1 else "predictions"
            name = keys[number] if keys else unnamed
            sources[number] = replace(source, path=Path(name.replace("/", " ")))
    paths = [source.path for source in sources]
    whole = [Path(os.path.abspath(path)) for path in paths]
    for names in (keys, [p.stem for p in whole], [p.parent.name for p in whole], map(str, paths)):
        named = dict(zip(names, sources, strict=False))
        if len(named) == len(paths) and ENSEMBLE not in named:
            return named
    raise RetinakitError("The same table is given twice.")


def _weights(
    tables: Mapping[str, Questions], given: Sequence[SourceLike]
) -> dict[str, float] | None:
    """Each model's F1 in the validation table given, or in the one that `train` left beside it."""
    mains = [main_question(questions) for questions in tables.values()]
    own = [main.source for main in mains]
    beside = [path.with_name("validation.csv") for path in own]
    if not given and len(set(beside)) == len(mains) and all(map(Path.is_file, [*beside, *own])):
        given = [] if beside == own else beside
    if not given or not mains[0].classes:
        return None
    if len(given) != len(mains):
        raise RetinakitError(f"Give --validation once for each of the {len(mains)} tables.")
    weights = {}
    for name, path, main in zip(tables, as_sources(given), mains, strict=True):
        checked = main_question(questions := read_predictions(path)).rows["image"]
        if len(shared := checked[checked.isin(main.rows["image"])]):
            raise RetinakitError(
                f"{path}, row {shared.index[0]}: {shared.iloc[0]!r} is also in {main.source}. "
                "Rows that weight the ensemble cannot be its test."
            )
        weights[name] = validation_f1(questions)
    return weights


def _figures_by_class(summary: Summary) -> dict[str, dict[str, Estimate]]:
    several = reported_classes(summary.table) if len(summary.per_class) > 1 else ()
    return {"": summary.overall} | {name: summary.per_class[name] for name in several}


def _briefly(summary: Summary) -> str:
    metrics = headline(summary.table)
    shown = dict.fromkeys([*metrics[:2], metrics[-1]])
    return ", ".join(f"{metric_name(metric)} {summary.overall[metric]}" for metric in shown)
