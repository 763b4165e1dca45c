"""What a study adds to a comparison: external sets, label efficiency and convergence."""

from collections.abc import Mapping, Sequence

import numpy as np

from retinakit.reports import plots
from retinakit.reports.document import Figure, Section
from retinakit.reports.evaluation.comparison import leading_metrics, paired_tables
from retinakit.reports.evaluation.metric_tables import metric_name, summaries_table
from retinakit.reports.evaluation.report import describe
from retinakit.reports.result_tables import Cell, Table
from retinakit.stats.comparison.models import ModelComparison
from retinakit.stats.convergence import History
from retinakit.stats.summary import Summary


def external_section(number: int, name: str, comparison: ModelComparison) -> Section:
    """The models' figures and paired tests on one external data set."""
    first = next(iter(comparison.models.values()))
    models = {model: evaluation.main.summary for model, evaluation in comparison.models.items()}
    metrics, prefix = leading_metrics(first.main.summary), f"external_{number}_"
    tables = [summaries_table(f"{prefix}models", "Each model", "Model", models, metrics)]
    text = " ".join([describe(first), *first.main.summary.table.notes])
    return Section(f"External test: {name}", text, tables + paired_tables(comparison.tests, prefix))


def efficiency_section(by_model: Mapping[str, Mapping[float, Summary]]) -> Section:
    """Each model's figures against the share of the training rows that it had."""
    first = next(iter(by_model.values()))
    fractions = sorted(first)
    tables, figures = [], []
    for metric in ("accuracy", "auroc") if first[1].table.classes else ("mae",):
        estimates = {
            model: [summaries[fraction].overall[metric] for fraction in fractions]
            for model, summaries in by_model.items()
        }
        name, label = f"label_efficiency_{metric}", metric_name(metric)
        caption = f"{label} on the holdout, by share of the training rows"
        columns = ["Model", *(f"{100 * fraction:g}%" for fraction in fractions)]
        tables.append(Table(name, caption, columns, [[m, *row] for m, row in estimates.items()]))
        ends = {
            model: np.array([(e.value, e.low, e.high) for e in row], float).T
            for model, row in estimates.items()
        }
        plot = plots.lines(
            {model: (100 * np.array(fractions), row[0]) for model, row in ends.items()},
            ("Training rows, %", label),
            bands={model: (row[1], row[2]) for model, row in ends.items()},
            dotted=True,
            limits=None,
        )
        figures.append(Figure(name, f"{caption}.", plot))
    text = "Only the training rows are reduced: every run keeps all its validation rows."
    return Section("Label efficiency", text, tables, figures)


def convergence_section(by_model: Mapping[str, Sequence[History]]) -> Section:
    """How many epochs each model needed, and its validation loss."""
    rows: list[list[Cell]] = []
    for model, runs in by_model.items():
        kept = [run.kept_epoch for run in runs]
        trained = float(np.mean([run.epochs[-1] for run in runs]))
        rows.append([model, float(np.mean(kept)), min(kept), max(kept), trained])
    columns = ["Model", "Mean", "Fewest", "Most", "Epochs trained"]
    table = Table("convergence", "Epochs to the weights that validation chose", columns, rows)
    curves = {model: (runs[0].epochs, runs[0].losses) for model, runs in by_model.items()}
    plot = plots.lines(curves, ("Epoch", "Validation loss"), dotted=True, limits=None)
    return Section("Convergence", "", [table], [Figure("convergence", "Each first run.", plot)])
