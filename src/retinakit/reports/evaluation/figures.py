"""The figures of an evaluation, for one model or several."""

from collections.abc import Mapping

import numpy as np

from retinakit.datasets.targets import Task
from retinakit.reports import plots
from retinakit.reports.document import Figure
from retinakit.reports.evaluation.metric_tables import class_names, metric_name, reported_classes
from retinakit.stats.curves import confusion, reliability, roc_and_precision_recall
from retinakit.stats.estimate import Estimate
from retinakit.stats.intervals import sole_class
from retinakit.stats.referral import net_benefit
from retinakit.stats.summary import Summary

ROC_AXES = ("1 - specificity", "Sensitivity")
_BLAND_ALTMAN = ("lower_limit_of_agreement", "mean_error", "upper_limit_of_agreement")
_RECALL_AXES = ("Sensitivity", "Precision")


def curve_figures(
    models: Mapping[str, Summary], points: Mapping[str, Summary], prefix: str = ""
) -> list[Figure]:
    """ROC, precision-recall and reliability. `points` are decisions to mark on the ROC curve."""
    tables = {name: summary.table for name, summary in models.items() if summary.table.scored}
    if not any(table.classes for table in tables.values()):
        return []
    first = next(iter(tables.values()))
    sole = sole_class(first)
    places = list(range(len(first.classes))) if sole is None else [sole]
    scope = "mean over classes" if sole is None else f"for {first.classes[sole]}"
    found = {name: roc_and_precision_recall(table, places) for name, table in tables.items()}
    figures = []
    if curves := {name: pair for name, pair in found.items() if pair}:
        marks = {
            name: point
            for name, summary in points.items()
            if (point := _point(summary.overall if sole is None else _of(summary, sole)))
        }
        roc, recall = ({name: pair[side] for name, pair in curves.items()} for side in (0, 1))
        figures += [
            Figure(
                f"{prefix}roc",
                f"ROC curve, {scope}.",
                plots.lines(roc, ROC_AXES, points=marks, diagonal=True),
            ),
            Figure(
                f"{prefix}precision_recall",
                f"Precision and recall, {scope}.",
                plots.lines(recall, _RECALL_AXES),
            ),
        ]
    binned = {name: reliability(table)[:2] for name, table in tables.items()}
    plot = plots.lines(binned, ("Probability", "Share that came true"), diagonal=True, dotted=True)
    of = "the likeliest class" if first.task is Task.MULTICLASS else "all probabilities"
    caption = f"Reliability of {of}, in 15 bins. Under the diagonal, they are too high."
    return [*figures, Figure(f"{prefix}reliability", caption, plot)]


def class_figures(summary: Summary, readers: Mapping[str, Summary]) -> list[Figure]:
    """A forest plot of the classes that have cases, and each one's curves."""
    table, names = summary.table, reported_classes(summary.table)
    metrics = ("sensitivity", "specificity", "auroc")[: 2 + table.scored]
    columns = {metric_name(m): [summary.per_class[key][m] for key in names] for m in metrics}
    caption = "Each class, with 95% intervals."
    figures = [Figure("forest", caption, plots.forest(columns, [*names.values()]), wide=True)]
    if not table.scored or sole_class(table) is not None:
        return figures
    rocs, recalls, marks = {}, {}, {}
    for place, name in enumerate(class_names(table)):
        if pair := roc_and_precision_recall(table, [place]):
            auroc, aupr = (_of(summary, place)[metric].value for metric in ("auroc", "aupr"))
            title = f"{name}\nAUROC {auroc:.3f}"
            rocs[title], recalls[f"{name}\nAUPR {aupr:.3f}"] = pair
            marks[title] = [_point(_of(r, place)) or (np.nan, np.nan) for r in readers.values()]
    if rocs:
        caption = "ROC curve of each class." + " Marks are the readers." * bool(readers)
        plot = plots.panels(recalls, _RECALL_AXES, {})
        figures += [
            Figure("roc_per_class", caption, plots.panels(rocs, ROC_AXES, marks), wide=True),
            Figure("precision_recall_per_class", "Precision and recall of each class.", plot, True),
        ]
    return figures


def agreement_figures(summary: Summary) -> list[Figure]:
    """Predictions against the truth: a confusion matrix, or scatter and Bland-Altman plots."""
    table, names = summary.table, class_names(summary.table)
    if table.task is Task.REGRESSION:
        pair = table.truth[:, 0], table.scores.mean(axis=0)[:, 0]
        values = {metric_name(name): summary.overall[name].value for name in _BLAND_ALTMAN}
        plot = plots.bland_altman(*pair, {k: v for k, v in values.items() if v is not None})
        return [
            Figure("scatter", "Predicted against true values.", plots.scatter(*pair)),
            Figure("bland_altman", "Bland-Altman plot, with 95% limits of agreement.", plot),
        ]
    counts = confusion(table)
    caption = "Confusion matrix, shaded by the share of each true class."
    if len(names) == 1:
        return [Figure("confusion", caption, plots.matrix(counts, [f"not {names[0]}", names[0]]))]
    if table.task is Task.MULTILABEL:
        caption += " A row with several labels counts once for each pair."
    reported = reported_classes(table)
    shown, names = np.isin(table.classes, list(reported)), list(reported.values())
    counts, others = counts[shown][:, shown], counts[shown][:, ~shown].sum(axis=1)
    if others.any():
        counts, names = np.column_stack([counts, others]), [*names, "(another class)"]
    return [Figure("confusion", caption, plots.matrix(counts, names), wide=len(names) > 8)]


def decision_figure(summary: Summary) -> Figure:
    """The net benefit of referring by the model, of referring all and of referring none."""
    curves = net_benefit(summary.table)
    x, top = curves["threshold"], max(float(summary.table.truth.mean()), 0.01)
    named = {"Model": curves["model"], "Refer all": curves["refer_all"], "Refer none": 0 * x}
    plot = plots.lines(
        {name: (x, y) for name, y in named.items()},
        ("Risk at which to refer", "Net benefit"),
        limits=(-0.15 * top, 1.05 * top),
    )
    caption = "Decision curve, at this sample's prevalence. The highest line is the best policy."
    return Figure("decision_curve", caption, plot)


def _of(summary: Summary, place: int) -> dict[str, Estimate]:
    return summary.per_class[summary.table.classes[place]]


def _point(figures: Mapping[str, Estimate]) -> plots.Point | None:
    hit, clear = figures["sensitivity"].value, figures["specificity"].value
    return None if hit is None or clear is None else (1 - clear, hit)
