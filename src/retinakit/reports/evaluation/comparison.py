"""The report on several models."""

from collections.abc import Mapping, Sequence

from retinakit.reports import plots
from retinakit.reports.document import Figure, Section
from retinakit.reports.evaluation.figures import curve_figures
from retinakit.reports.evaluation.metric_tables import (
    headline,
    metric_name,
    question_title,
    reported_classes,
    runs_table,
    summaries_table,
)
from retinakit.reports.evaluation.report import closing_sections
from retinakit.reports.result_tables import Cell, Table
from retinakit.stats.comparison.models import ModelComparison
from retinakit.stats.comparison.paired import PairedTest
from retinakit.stats.summary import Summary

_LEVEL = 0.05
_MANY = 12


def comparison_sections(
    comparison: ModelComparison, extra: Sequence[Section] = ()
) -> list[Section]:
    """The sections of the report on several models. `extra` goes before the methods."""
    models = {name: model.main.summary for name, model in comparison.models.items()}
    first = next(iter(comparison.models.values()))
    sections = [_models(comparison, models)]
    if comparison.tests:
        tables = paired_tables(comparison.tests, "")
        sections.append(Section("Paired tests", _verdict(comparison, comparison.tests), tables))
    for question, tests in comparison.further_tests.items():
        asked = {
            name: model.further[question].summary
            for name, model in comparison.models.items()
            if question in model.further
        }
        tables = [summaries_table(question, "Each model", "Model", asked)]
        tables += paired_tables(tests, f"{question}_")
        sections.append(Section(question_title(question), _verdict(comparison, tests), tables))
    if first.images.classes:
        sections.append(Section("Each class", tables=[_class_table(models)]))
    methods = (
        "Between independent rows, accuracy has McNemar's exact test and a class's AUROC has "
        "DeLong's. Other figures, repeated patients and means over runs have a paired bootstrap "
        "test. The t-test across runs ignores the sampling of the test set, and folds share "
        "training rows, so it is the less cautious. Each overall metric is one family of tests, "
        "and the classes' AUROCs are one."
    )
    return [*sections, *extra, *closing_sections(first, [methods])]


def leading_metrics(summary: Summary) -> tuple[str, ...]:
    """The metrics by which models are set side by side."""
    table = summary.table
    if len(table.classes) < 2 or not table.scored or (table.ordinal and len(table.classes) > 2):
        return headline(table)
    return "accuracy", "f1", "auroc", "aupr", "kappa", "brier", "ece"


def _models(comparison: ModelComparison, models: Mapping[str, Summary]) -> Section:
    first = next(iter(models.values()))
    metrics = leading_metrics(first)
    caption = "Each model" + "; F1, AUROC and AUPR are macro averages" * ("aupr" in metrics)
    tables = [summaries_table("models", caption, "Model", models, metrics)]
    if repeated := {name: s for name, s in models.items() if len(s.table.runs) > 1}:
        tables.append(runs_table(repeated))
    panels = {metric_name(m): [s.overall[m] for s in models.values()] for m in metrics[:3]}
    plot = plots.forest(panels, list(models))
    figures = [Figure("forest", "Each model, with 95% intervals.", plot, wide=True)]
    text = ""
    if comparison.weights:
        shares = ", ".join(f"{name} {share:.2f}" for name, share in comparison.weights.items())
        basis = comparison.weighted_by
        text = f"The soft vote is the mean of the probabilities, by {basis}: {shares}."
    if first.table.classes:
        figures += curve_figures(models, {})
    return Section("Models", text, tables, figures)


def _verdict(comparison: ModelComparison, tests: Sequence[PairedTest]) -> str:
    leading = [
        test for test in tests if (test.metric, test.test) == (tests[0].metric, tests[0].test)
    ]
    differing = sum(test.adjusted_p is not None and test.adjusted_p < _LEVEL for test in leading)
    return (
        f"{metric_name(tests[0].metric)} differs in {differing} of {len(leading)} pair(s) at "
        f"p < {_LEVEL}, after {comparison.correction.capitalize()}'s correction. A pair that does "
        "not differ is not shown to be equal: see the interval, which is not corrected."
    )


def paired_tables(tests: Sequence[PairedTest], prefix: str) -> list[Table]:
    """A table for each family of paired tests."""
    families: dict[tuple[str, str], list[PairedTest]] = {}
    for test in tests:
        name, caption = test.metric, metric_name(test.metric)
        if test.of_class is not None:
            name, caption = "per_class", "AUROC of each class"
        elif test.test.startswith("t-test"):
            name, caption = "across_runs", "Between runs, as RETFound tests"
        families.setdefault((name, caption), []).append(test)
    tables: list[Table] = []
    for (name, caption), family in families.items():
        # Thousands of rows would bury the page. metrics.json has them all.
        if name == "per_class" and len(family) > 10 * _MANY:
            family = [t for t in family if t.adjusted_p is not None and t.adjusted_p < _LEVEL]
            caption += f": the {len(family)} that differ after correction"
        rows: list[list[Cell]] = [
            [
                t.of_class or metric_name(t.metric),
                t.first,
                t.second,
                t.test,
                t.difference,
                t.p,
                t.adjusted_p,
            ]
            for t in family
        ]
        columns = ["Of", "First", "Second", "Test", "First less second", "p", "Corrected p"]
        folded = len(tests) > _MANY and bool(tables)
        tables.append(Table(f"{prefix}tests_{name}", caption, columns, rows, folded))
    return tables


def _class_table(models: Mapping[str, Summary]) -> Table:
    first = next(iter(models.values()))
    metric = "auroc" if all(summary.table.scored for summary in models.values()) else "f1"
    rows: list[list[Cell]] = [
        [label, first.counts[key]["cases"], *(s.per_class[key][metric] for s in models.values())]
        for key, label in reported_classes(first.table).items()
    ]
    return Table("per_class", metric_name(metric), ["Class", "Cases", *models], rows)
