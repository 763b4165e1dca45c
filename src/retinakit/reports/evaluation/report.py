"""The report on one predictions table."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from retinakit.datasets.targets import Task
from retinakit.predictions.arrays import REFERABLE, TOP_1
from retinakit.reports import plots
from retinakit.reports.document import Figure, Section, write_document
from retinakit.reports.evaluation.figures import (
    agreement_figures,
    class_figures,
    curve_figures,
    decision_figure,
)
from retinakit.reports.evaluation.metric_tables import (
    class_tables,
    headline,
    metric_name,
    overall_tables,
    question_title,
    reported_classes,
    runs_table,
    summaries_table,
)
from retinakit.reports.evaluation.tripod import tripod_section
from retinakit.reports.evaluation.worst_errors import worst_errors
from retinakit.reports.result_tables import Cell, Table
from retinakit.stats.evaluation import Analysis, Evaluation, EvaluationPlan, Referral
from retinakit.stats.units import Unit, units_of

_ABOUT = {
    "bigclasses": "The findings as 29 referable classes, several to an image, as Cen et al. 2021 "
    "count them. With one label an image, a true second finding counts as an error.",
    TOP_1: "The largest of the 39 probabilities, whatever findings were reported.",
}


def write_evaluation(
    out: Path, name: str, evaluation: Evaluation, *, pictures: bool, images: Path | None
) -> None:
    """Write the report on one table. With `pictures`, it shows the worst errors."""
    main, referral = evaluation.main, evaluation.referral
    table = main.summary.table
    sections = [_overall(name, main, evaluation.plan)]
    if referral:
        section = _referral(referral, evaluation)
        # Whether the right people are referred matters more than the name of what they have.
        sections.insert(0 if "bigclasses" in evaluation.others else 1, section)
    if table.classes:
        figures = class_figures(main.summary, main.readers)
        sections.append(Section("Each class", tables=class_tables(main.summary), figures=figures))
    sections += [_other(key, other, evaluation.plan) for key, other in evaluation.others.items()]
    sections += _subgroups(evaluation)
    if pictures:
        by_image = referral and referral.by_unit.get(Unit.IMAGE)
        sections.append(
            worst_errors(evaluation.images, by_image.summary.table if by_image else None, images)
        )
    sections += closing_sections(evaluation)
    write_document(out, f"Evaluation of {name}", describe(evaluation), table.notes, sections)


def describe(evaluation: Evaluation) -> str:
    """A sentence on what was counted."""
    summary, ungraded = evaluation.main.summary, evaluation.main.ungraded
    table = summary.table
    rows = "slice" if "slice" in table.rows and evaluation.plan.unit is Unit.IMAGE else None
    text = f"{len(table):,} {rows or evaluation.plan.unit}s"
    if summary.units < len(table):
        text += f" from {summary.units:,} independent patients or groups"
    if len(table.classes) > 1:
        text += f", {len(reported_classes(table))} classes with cases"
    if ungraded:
        text += f"; {ungraded:,} ({ungraded / len(table):.1%}) ungraded, and counted as referred"
    if len(table.runs) > 1:
        text += f"; each figure is the mean of {len(table.runs)} runs on these same rows"
    return f"{text}. Intervals are 95%."


def closing_sections(evaluation: Evaluation, more: Sequence[str] = ()) -> list[Section]:
    """The methods, with `more` sentences, and the TRIPOD+AI checklist."""
    summary, bootstrap = evaluation.main.summary, evaluation.plan.bootstrap
    table = summary.table
    drawn = "rows" if table.independent else "whole patients or groups"
    methods = [f"Intervals are percentiles of {bootstrap.draws:,} bootstrap draws of {drawn}."]
    if table.independent and Unit.PATIENT not in units_of(table):
        methods.append("No patient ids or file names pair the eyes, so each counts on its own.")
    if table.classes:
        methods += [
            "A class's AUROC has DeLong's interval, untransformed." * table.independent,
            "Where cases or errors are few, a share has Clopper and Pearson's interval, and an "
            "AUROC's is widened to Newcombe's score interval. AUROC is one class against the rest, "
            "and AUPR is step-wise average precision. Averages are over the classes in which a "
            "figure is defined. ECE has 15 equal bins. Its interval, and those of averaged F1, "
            "precision and AUPR, are moved and widened by the bias that the draws show.",
        ]
    else:
        methods.append(
            "The limits of agreement are the mean error \N{PLUS-MINUS SIGN} 1.96 standard "
            "deviations. ICC is the absolute agreement of single values, ICC(2,1)."
        )
    if table.task is Task.MULTICLASS:
        methods.append(
            "Overall ECE is that of the likeliest class, and the Brier score is summed over "
            "classes. Quadratic kappa has meaning only if the classes, as listed, are grades."
        )
    return [
        Section("Methods", " ".join(filter(None, [*methods, *more]))),
        tripod_section(evaluation),
    ]


def _overall(name: str, main: Analysis, plan: EvaluationPlan) -> Section:
    summary = main.summary
    tables = _question_tables("", main, plan)
    if len(summary.table.runs) > 1:
        tables.append(runs_table({name: summary}))
    figures = curve_figures({"Model": summary}, {"Operating point": summary} | main.readers)
    return Section("Overall", tables=tables, figures=figures + agreement_figures(summary))


def _other(question: str, analysis: Analysis, plan: EvaluationPlan) -> Section:
    summary, figures = analysis.summary, []
    prefix = "bigclass_" if question == "bigclasses" else f"{question}_"
    tables = _question_tables(prefix, analysis, plan) + class_tables(summary, prefix, folded=True)
    if len(summary.table.classes) == 1:
        points = {"Operating point": summary} | analysis.readers
        figures = curve_figures({"Model": summary}, points, prefix)[:1]
    return Section(question_title(question), _ABOUT.get(question, ""), tables, figures)


def _question_tables(prefix: str, analysis: Analysis, plan: EvaluationPlan) -> list[Table]:
    tables = overall_tables(analysis.summary, prefix)
    if analysis.graded_only:
        both = {"Counted as referred": analysis.summary, "Left out": analysis.graded_only}
        caption = "Ungraded rows, both ways"
        tables.append(summaries_table(f"{prefix}ungraded", caption, "Ungraded", both))
    return tables + _prevalence_tables(prefix, analysis, plan)


def _prevalence_tables(prefix: str, analysis: Analysis, plan: EvaluationPlan) -> list[Table]:
    if not (figures := analysis.at_prevalence) or not plan.prevalence:
        return []
    caption = f"Per {plan.unit}, at a prevalence of {100 * plan.prevalence:g}%"
    columns = list(map(metric_name, figures))
    return [Table(f"{prefix}prevalence", caption, columns, [[*figures.values()]])]


def _referral(referral: Referral, evaluation: Evaluation) -> Section:
    counted = {}
    for unit, analysis in referral.by_unit.items():
        way = f", {analysis.ungraded} ungraded referred" if analysis.ungraded else ""
        counted[f"Per {unit}{way}"] = analysis.summary
        if analysis.graded_only:
            counted[f"Per {unit}, graded only"] = analysis.graded_only
    tables = [summaries_table("referral", "Refer or not", "Counted", counted)]
    if referral.chosen is not evaluation.main:
        prefix = "referral_" if evaluation.main.at_prevalence else ""
        tables += _prevalence_tables(prefix, referral.chosen, evaluation.plan)
    summary, figures = referral.chosen.summary, []
    if len(evaluation.images.classes) > 2:
        points = {"Operating point": summary} | referral.chosen.readers
        figures = curve_figures({"Model": summary}, points, "referral_")
    if summary.table.scored:
        figures.append(decision_figure(summary))
    named = ", ".join(referral.positive[:8]) + " and more" * (len(referral.positive) > 8)
    text = f"Counted as positive: {named or 'moderate retinopathy or worse'}."
    if summary.table.classes == (REFERABLE,) and not summary.table.members:
        text += " A referral counts, whatever finding it was made for."
    return Section("Referral", text, tables, figures)


def _subgroups(evaluation: Evaluation) -> Iterator[Section]:
    further = {f"{name}_": analysis for name, analysis in evaluation.further.items()}
    questions = {x: a for x, a in further.items() if len(a.summary.table.classes) == 1}
    questions[""] = evaluation.main
    for number, column in enumerate(evaluation.plan.by, 1):
        tables, figures = [], []
        for prefix, analysis in questions.items():
            name, groups = f"{prefix}breakdown_{number}", analysis.breakdown[column]
            caption = f"{_title(prefix)}, by {column}"
            tables.append(summaries_table(name, caption, f"By {column}", groups))
            metrics = headline(analysis.summary.table)
            panels = {
                metric_name(metric): [group.overall[metric] for group in groups.values()]
                for metric in dict.fromkeys([*metrics[:2], metrics[-1]])
            }
            figures.append(Figure(name, f"{caption}.", plots.forest(panels, list(groups)), True))
        yield Section(f"By {column}", tables=tables, figures=figures)
    if tables := [t for prefix, a in questions.items() for t in _reader_tables(prefix, a)]:
        yield Section("Readers", "Each reader is scored on the rows that they read.", tables)
    if evaluation.referral and evaluation.referral.age_gaps:
        columns = ["Cases", "Controls", "Mean age of cases", "Mean age of controls"]
        rows = [list(vars(step).values()) for step in evaluation.referral.age_gaps]
        caption = "The model, and age alone, as the age gap closes"
        yield Section(
            "Age",
            "The first row has everyone with an age. Each later row keeps the cases and drops the "
            "controls furthest from them in age. A model that only reads age falls as age does.",
            [Table("age_gap", caption, [*columns, "Model AUROC", "Age-only AUROC"], rows)],
        )


def _title(prefix: str) -> str:
    return question_title(prefix.removesuffix("_")) if prefix else "Overall"


def _reader_tables(prefix: str, analysis: Analysis) -> Iterator[Table]:
    question = _title(prefix)
    if analysis.readers:
        everyone = {"(the model)": analysis.summary} | analysis.readers
        metrics = [name for name in headline(analysis.summary.table) if name != "auroc"]
        caption = f"{question}, against the truth"
        yield summaries_table(f"{prefix}readers", caption, "Reader", everyone, metrics)
    if analysis.agreement:
        pairs = {" and ".join(pair): summary for pair, summary in analysis.agreement.items()}
        metrics = [
            m for m in ("accuracy", "kappa", "quadratic_kappa") if m in analysis.summary.overall
        ]
        caption = f"{question}, agreement between readers"
        yield summaries_table(f"{prefix}agreement", caption, "Readers", pairs, metrics)
    if analysis.fleiss_kappa:
        rows: list[list[Cell]] = [[len(analysis.readers), analysis.fleiss_kappa]]
        caption = f"{question}, agreement among all readers"
        yield Table(f"{prefix}fleiss", caption, ["Readers", "Fleiss' kappa"], rows)
