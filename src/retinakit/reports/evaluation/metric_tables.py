"""Summaries as tables, with the names that papers use."""

from collections.abc import Mapping, Sequence
from itertools import compress

from retinakit.clinical.conditions import CONDITION_BY_ID
from retinakit.datasets.targets import Task
from retinakit.predictions.arrays import REFERRAL, TOP_1, Predictions
from retinakit.predictions.screener_targets import FLAGS
from retinakit.reports.result_tables import Cell, Table
from retinakit.stats.estimate import across_runs
from retinakit.stats.summary import NEED_SCORES, Summary

_NAMES = {
    **{name: name.upper() for name in ("auroc", "aupr", "ece", "mcc", "mae", "rmse", "ppv", "npv")},
    **{name: name.upper() for name in ("tp", "fp", "fn", "tn", "icc")},
    "r2": "R²",
    "kappa": "Cohen's kappa",
    "brier": "Brier score",
    "referrals_per_1000": "Referrals per 1,000",
    "needless_per_1000": "Needless referrals per 1,000",
    "missed_per_1000": "Missed cases per 1,000",
}
_AVERAGED = ("sensitivity", "specificity", "precision", "f1", "auroc", "aupr")
_WHOLE = (
    *("accuracy", "kappa", "quadratic_kappa", "mcc", "brier", "ece", "coverage", "set_size"),
    *("mae", "rmse", "mean_error", "r2", "icc"),
    *("lower_limit_of_agreement", "upper_limit_of_agreement"),
)
_QUESTIONS = {
    REFERRAL: "Referral",
    TOP_1: "Likeliest condition",
    "bigclasses": "Referable classes",
    **{name: flag.title for name, flag in FLAGS.items()},
}


def metric_name(metric: str) -> str:
    """A metric's key in metrics.json, as papers print it."""
    return _NAMES.get(metric, metric.replace("_", " ").capitalize())


def question_title(question: str) -> str:
    """The heading of a question other than a table's main one."""
    return _QUESTIONS[question]


def class_names(table: Predictions) -> list[str]:
    """The classes as a reader knows them, which for the 39 conditions is by id and name."""
    if set(table.classes) != set(CONDITION_BY_ID):
        return list(table.classes)
    return [f"{name} {CONDITION_BY_ID[name].name}" for name in table.classes]


def reported_classes(table: Predictions) -> dict[str, str]:
    """The classes that have cases, or all if none has, each with its name."""
    names = dict(zip(table.classes, class_names(table), strict=True))
    return dict(compress(names.items(), (table.truth == 1).any(axis=0))) or names


def headline(table: Predictions) -> tuple[str, ...]:
    """The few metrics by which such a table is judged."""
    if table.task is Task.REGRESSION:
        return "mae", "rmse", "r2"
    ranked = ("auroc",) * table.scored
    if len(table.classes) == 1:
        return "sensitivity", "specificity", "precision", "npv", *ranked
    if table.ordinal and len(table.classes) > 2:
        return "accuracy", "quadratic_kappa", "sensitivity", "specificity", "f1", *ranked
    return "accuracy", "f1", "sensitivity", "specificity", "kappa", *ranked


def summaries_table(
    name: str,
    caption: str,
    heading: str,
    summaries: Mapping[str, Summary],
    metrics: Sequence[str] = (),
) -> Table:
    """A table with a row for each summary, and a column for each metric."""
    metrics = metrics or headline(next(iter(summaries.values())).table)
    rows: list[list[Cell]] = [
        [label, len(summary.table), *map(summary.overall.get, metrics)]
        for label, summary in summaries.items()
    ]
    return Table(name, caption, [heading, "n", *map(metric_name, metrics)], rows)


def _measured(table: Predictions, metrics: Sequence[str]) -> list[str]:
    return [metric for metric in metrics if table.scored or metric not in NEED_SCORES]


def overall_tables(summary: Summary, prefix: str = "") -> list[Table]:
    """The figures of all rows, and the averages over classes."""
    overall, table = summary.overall, summary.table
    leading = headline(table) if len(table.classes) == 1 else ()
    whole = [metric for metric in _measured(table, (*leading, *_WHOLE)) if metric in overall]
    names = [metric_name(metric) for metric in whole]
    if table.task is Task.MULTILABEL and len(table.classes) > 1:
        names[0] = "Subset accuracy"
    tables = [Table(f"{prefix}overall", "All rows", names, [[overall[m] for m in whole]])]
    if len(table.classes) > 1:
        averaged = _measured(table, _AVERAGED)
        rows: list[list[Cell]] = [
            [label, *(overall.get(kind + metric, overall[metric]) for metric in averaged)]
            for label, kind in (("Macro", ""), ("Frequency-weighted", "weighted_"))
        ]
        columns = ["Average", *map(metric_name, averaged)]
        tables.append(Table(f"{prefix}averages", "Averages over classes", columns, rows))
    return tables


def class_tables(summary: Summary, prefix: str = "", *, folded: bool = False) -> list[Table]:
    """The figures and counts of each class that has cases."""

    def table(name: str, caption: str, keys: Sequence[str], folded: bool) -> Table:
        keys = _measured(summary.table, keys)
        rows: list[list[Cell]] = []
        for key, label in reported_classes(summary.table).items():
            counts, figures = summary.counts[key], summary.per_class[key]
            rows.append([label, *(counts[k] if k in counts else figures[k] for k in keys)])
        return Table(prefix + name, caption, ["Class", *map(metric_name, keys)], rows, folded)

    further = ("tp", "fp", "fn", "tn", "npv", "kappa", "brier", "ece")
    tables = [
        table("per_class", "Each class against the rest", ("cases", *_AVERAGED), folded),
        table("counts", "Counts, agreement and calibration of each class", further, True),
    ]
    if summary.table.sets is not None:
        measured = next(iter(summary.per_class.values()))
        keys = ("cases", *(key for key in measured if key.endswith(("coverage", "set_size"))))
        tables.append(table("conformal", "Conformal sets of each class's cases", keys, False))
    return tables


def runs_table(summaries: Mapping[str, Summary]) -> Table:
    """Each model's mean and interval across training runs."""
    metrics = headline(next(iter(summaries.values())).table)
    rows: list[list[Cell]] = [
        [
            name,
            len(s.table.runs),
            *(across_runs(s.by_run[m]) if m in s.by_run else None for m in metrics),
        ]
        for name, s in summaries.items()
    ]
    caption = "Mean and 1.96 standard errors across runs, as RETFound reports: training noise only"
    return Table("across_runs", caption, ["Model", "Runs", *map(metric_name, metrics)], rows)
