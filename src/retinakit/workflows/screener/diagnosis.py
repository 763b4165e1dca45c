"""How well a screener diagnoses: the tables of its model card that `evaluate` measures."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from retinakit.clinical.conditions import CONDITIONS, IS_URGENT, Urgency
from retinakit.models.card import Card
from retinakit.predictions.reading import read_predictions
from retinakit.reports.result_tables import Cell, Table
from retinakit.screening.result import Result
from retinakit.stats.estimate import exact_share
from retinakit.stats.evaluation import Analysis, EvaluationPlan, evaluate_questions
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.subgroups import NOT_STATED
from retinakit.stats.summary import Summary
from retinakit.stats.units import Unit
from retinakit.tables.spreadsheet import write_frame
from retinakit.workflows.screener import tables
from retinakit.workflows.screener.tables import REFERRAL, Question, Row, Scored

_FIGURES = {"auroc": "AUROC", "sensitivity": "Sensitivity", "specificity": "Specificity"}
_ANSWERS = ("Yes", "No", *_FIGURES.values())


def tables_of(scored: Scored, folder: Path) -> list[Table]:
    """The tables of figures by source. The predictions behind them are written in `folder`."""
    questions = [x for each in tables.QUESTIONS for x in _question_tables(each, scored, folder)]
    return [*questions, _urgency_table(scored), *_naming_table(scored, folder)]


def only(figures: Sequence[Table], sources: Collection[str]) -> list[Table]:
    """The tables cut down to these sources' rows."""
    cut = (replace(x, rows=[row for row in x.rows if row[0] in sources]) for x in figures)
    return [table for table in cut if table.rows]


def _question_tables(question: Question, scored: Scored, folder: Path) -> Iterator[Table]:
    if not (rows := list(question.rows(scored))):
        return
    groups = [x for x in ("age", "sex") if question is REFERRAL and any(row[x] for row in rows)]
    found = _evaluated(rows, folder / f"{question.name}.csv", ["source", *groups]).breakdown
    total = Counter(example.source for example, _ in scored)
    ungraded = Counter(example.source for example, result in scored if result.referable is None)
    yield Table(
        question.name,
        question.title,
        ["Source", "Unknown", "Ungraded", *_ANSWERS],
        [
            [name, total[name] - len(x.table), f"{ungraded[name] / total[name]:.1%}", *_answers(x)]
            for name, x in found["source"].items()
        ],
    )
    subgroups = [
        [f"{column.title()} {name}", *_answers(summary)]
        for column in groups
        for name, summary in found[column].items()
        if name != NOT_STATED
    ]
    if subgroups:
        caption = f"{question.title}, by age and sex where a source records them"
        yield Table("subgroups", caption, ["Group", *_ANSWERS], subgroups)


def _naming_table(scored: Scored, folder: Path) -> Iterator[Table]:
    partial = {e.source for e, _ in scored if not tables.has_one_condition(e)}
    rows: list[list[Cell]] = []
    for name in sorted({example.source for example, _ in scored} - partial):
        own = [pair for pair in scored if pair[0].source == name]
        one = _evaluated(tables.single_label_rows(own), folder / f"{name}-39.csv")
        several = _evaluated(tables.class_rows(own), folder / f"{name}-30.csv")
        figures = (one.summary.overall[metric] for metric in ("accuracy", "f1", "auroc"))
        rows.append([name, len(own), *figures, several.summary.overall["weighted_f1"]])
    if rows:
        columns = ["Source", "Photographs", "Top-1", "Macro F1", "Macro AUROC"]
        caption = "Naming one of the 39 conditions"
        yield Table("naming", caption, [*columns, "Weighted F1 of the 30 classes"], rows)


def _urgency_table(scored: Scored) -> Table:
    def cells(results: Sequence[Result], counts: Callable[[Result], bool]) -> list[Cell]:
        return [
            len(results),
            exact_share(sum(map(counts, results)), len(results)) if results else None,
        ]

    def called_urgent(result: Result) -> bool:
        return result.urgency is Urgency.URGENT

    rows: list[list[Cell]] = []
    for name, own in (tables.by_source(scored) | {"all": scored}).items():
        severe = [result for example, result in own if tables.has_severe_dr(example)]
        healthy = [result for example, result in own if example.evidence.referable is False]
        grave = [result for x, result in own if (x.evidence.conditions[IS_URGENT] == 1).any()]
        cleared = cells(grave, lambda result: result.referable is False)
        rows.append([name, *cells(severe, called_urgent), *cells(healthy, called_urgent), *cleared])
    columns = [
        *("Source", "Severe retinopathy", "Severe called urgent"),
        *("Not referable", "Not referable called urgent", "Any urgent condition", "Urgent cleared"),
    ]
    return Table("urgency", "Urgency", columns, rows)


def conditions_table(scored: Scored, card: Card, folder: Path) -> Table:
    """Each condition's figures, over the sources that record it."""
    found = _evaluated(tables.condition_rows(scored), folder / "conditions.csv").summary
    rows: list[list[Cell]] = [
        [
            f"{each.id} {each.name}{' †' * (each.id in card.little_evidence)}",
            card.training_cases[each.id],
            int(found.counts[each.id]["cases"]),
            *(found.per_class[each.id][metric] for metric in _FIGURES),
        ]
        for each in CONDITIONS
    ]
    columns = ["Condition", "Training cases", "Test cases", *_FIGURES.values()]
    return Table("conditions", "Each condition, over the sources that record it", columns, rows)


def _evaluated(rows: Iterable[Row], path: Path, by: Sequence[str] = ()) -> Analysis:
    table = pd.DataFrame(rows, dtype=object)
    path.parent.mkdir(exist_ok=True)
    write_frame(path, table)
    questions = read_predictions(table, columns=by)
    return evaluate_questions(questions, EvaluationPlan(Bootstrap(), Unit.IMAGE, by)).main


def _answers(summary: Summary) -> list[Cell]:
    cases = int(summary.table.truth[:, -1].sum())
    figures = summary.per_class[summary.table.classes[-1]]
    return [cases, len(summary.table) - cases, *(figures[metric] for metric in _FIGURES)]
