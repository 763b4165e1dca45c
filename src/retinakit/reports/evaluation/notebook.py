"""How an evaluation and a calibration show themselves in Jupyter."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import roc_curve

from retinakit.reports import plots
from retinakit.reports.document import Figure, Section, fragment
from retinakit.reports.evaluation.comparison import paired_tables
from retinakit.reports.evaluation.figures import ROC_AXES, agreement_figures, curve_figures
from retinakit.reports.evaluation.metric_tables import question_title, summaries_table
from retinakit.reports.evaluation.report import describe
from retinakit.stats.calibration.fit import OperatingPoint
from retinakit.stats.comparison.paired import PairedTest
from retinakit.stats.evaluation import Evaluation


def evaluation_html(models: Mapping[str, Evaluation], tests: Sequence[PairedTest]) -> str:
    """The headline figures of each question, with the main question's tests and plots."""
    first = next(iter(models.values()))
    mains = {name: model.main.summary for name, model in models.items()}
    tables = [summaries_table("models", "Overall", "Model", mains)]
    for question in first.further:
        asked = {n: m.further[question].summary for n, m in models.items() if question in m.further}
        tables.append(summaries_table(question, question_title(question), "Model", asked))
    tables += paired_tables([test for test in tests if test.of_class is None], "")
    table, alone = first.main.summary.table, len(models) == 1
    figures = curve_figures(mains, {"Operating point": first.main.summary} if alone else {})
    figures += agreement_figures(first.main.summary) if alone else []
    return fragment([describe(first), *table.notes], Section("", tables=tables, figures=figures))


def calibration_html(notes: Sequence[str], points: Sequence[OperatingPoint]) -> str:
    """The notes, and each threshold's place on its ROC curve."""
    curves, marks = {}, {}
    for point in (point for point in points if len(point.cases) and len(point.controls)):
        cases, controls = len(point.cases), len(point.controls)
        scores = np.r_[point.cases, point.controls]
        curves[point.name] = roc_curve(np.arange(len(scores)) < cases, scores)[:2]
        caught, needless = point.flagged
        marks[f"{point.name} at {point.threshold:.3g}"] = needless / controls, caught / cases
    plot = plots.lines(curves, ROC_AXES, points=marks, diagonal=True)
    figures = [Figure("roc", "Each threshold, on the rows that fitted it.", plot)]
    return fragment(notes, Section("", figures=figures if curves else []))
