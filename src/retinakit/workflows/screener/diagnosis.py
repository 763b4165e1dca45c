"""How well a screener diagnoses: the tables of its model card that `evaluate` measures."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from retinakit.clinical.conditions import CONDITIONS, Urgency
from retinakit.models.card import Card
from retinakit.predictions.reading import read_predictions
from retinakit.reports.result_tables import Cell, Table
from retinakit.stats.estimate import exact_share
from retinakit.stats.evaluation import Analysis, EvaluationPlan, evaluate_views
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.subgroups import NOT_STATED
from retinakit.stats.summary import Summary
from retinakit.stats.units import Unit
from retinakit.tables.spreadsheet import write_table
from retinakit.workflows.screener import tables as screener_tables
from retinakit.workflows.screener.tables import REFERRAL, Question, Row, Scored

_FIGURES = {"auroc": "AUROC", "sensitivity": "Sensitivity", "specificity": "Specificity"}
_ANSWERS = ("Yes", "No", *_FIGURES.values())


def question_tables(question: Question, scored: Scored, folder: Path) -> Iterator[Table]:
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


def naming_table(scored: Scored, folder: Path) -> Iterator[Table]:
    partial = {e.source for e, _ in scored if not screener_tables.has_one_condition(e)}
    rows: list[list[Cell]] = []
    for name in sorted({example.source for example, _ in scored} - partial):
        own = [pair for pair in scored if pair[0].source == name]
        one = _evaluated(screener_tables.single_label_rows(own), folder / f"{name}-39.csv")
        several = _evaluated(screener_tables.class_rows(own), folder / f"{name}-30.csv")
        figures = (one.summary.overall[metric] for metric in ("accuracy", "f1", "auroc"))
        rows.append([name, len(own), *figures, several.summary.overall["weighted_f1"]])
    if rows:
        columns = ["Source", "Photographs", "Top-1", "Macro F1", "Macro AUROC"]
        caption = "Naming one of the 39 conditions"
        yield Table("naming", caption, [*columns, "Weighted F1 of the 30 classes"], rows)


def urgent_table(scored: Scored) -> Iterator[Table]:
    urgent = [condition.urgency is Urgency.URGENT for condition in CONDITIONS]
    cases = [
        (e.source, result) for e, result in scored if (e.evidence.conditions[urgent] == 1).any()
    ]
    total = Counter(source for source, _ in cases)
    missed = Counter(source for source, result in cases if result.referable is False)
    rows: list[list[Cell]] = [
        [x, n, missed[x], exact_share(missed[x], n)] for x, n in total.items()
    ]
    if rows:
        caption = "Urgent conditions that were not referred"
        yield Table("urgent", caption, ["Source", "Urgent", "Missed", "Share"], rows)


def conditions_table(scored: Scored, card: Card, folder: Path) -> Table:
    found = _evaluated(screener_tables.condition_rows(scored), folder / "conditions.csv").summary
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
    rows = list(rows)
    path.parent.mkdir(exist_ok=True)
    write_table(path, list(rows[0]), rows)
    views = read_predictions(path, columns=by)
    return evaluate_views(views, EvaluationPlan(Bootstrap(), Unit.IMAGE, by)).main


def _answers(summary: Summary) -> list[Cell]:
    cases = int(summary.table.truth[:, -1].sum())
    figures = summary.per_class[summary.table.classes[-1]]
    return [cases, len(summary.table) - cases, *(figures[metric] for metric in _FIGURES)]
