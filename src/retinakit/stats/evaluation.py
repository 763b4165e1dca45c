"""Everything that is measured on one predictions table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from retinakit.errors import RetinakitError
from retinakit.predictions.alignment import main_question
from retinakit.predictions.arrays import REFERABLE, REFERRAL, Predictions, Questions
from retinakit.predictions.labels import positive_classes
from retinakit.predictions.screener_targets import REFERABLE_DR
from retinakit.stats.agreement import fleiss_kappa, pairwise_agreement, reader_summaries
from retinakit.stats.estimate import Estimate
from retinakit.stats.referral import at_prevalence, net_benefit
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.subgroups import AgeGap, age_gaps, breakdown
from retinakit.stats.summary import Summary, estimates_json, summarise
from retinakit.stats.units import Unit, pooled, units_of


@dataclass(frozen=True)
class EvaluationPlan:
    """How to evaluate: the bootstrap, the unit, subgroups, positive classes and prevalence."""

    bootstrap: Bootstrap = field(default_factory=Bootstrap)
    unit: Unit = Unit.IMAGE
    by: Sequence[str] = ()
    positive: Sequence[str] = ()
    prevalence: float | None = None

    def __post_init__(self) -> None:
        if self.prevalence is not None and not 0 < self.prevalence < 1:
            raise RetinakitError("The prevalence must lie between 0 and 1: write 5% as 0.05.")


@dataclass(frozen=True)
class Analysis:
    """The figures of one question, with ungraded rows counted as referred unless it says not."""

    summary: Summary
    graded_only: Summary | None
    """None if every row is graded, or none is."""
    breakdown: dict[str, dict[str, Summary]]
    readers: dict[str, Summary]
    agreement: dict[tuple[str, str], Summary]
    fleiss_kappa: Estimate | None
    at_prevalence: dict[str, Estimate]
    """Empty unless the question is yes or no, and the plan has a prevalence."""

    @property
    def ungraded(self) -> int:
        """How many rows the model gave no answer for."""
        return int((~self.summary.table.graded).sum())

    def as_json(self) -> dict[str, Any]:
        """The question's part of metrics.json."""
        share = self.ungraded / len(self.summary.table)
        optional = {
            "graded_only": self.graded_only and self.graded_only.as_json(),
            "breakdown": {
                column: {name: group.as_json() for name, group in groups.items()}
                for column, groups in self.breakdown.items()
            },
            "readers": {name: reader.as_json() for name, reader in self.readers.items()},
            "agreement": [
                {"readers": pair, **summary.as_json(classes=False)}
                for pair, summary in self.agreement.items()
            ],
            "fleiss_kappa": self.fleiss_kappa and self.fleiss_kappa.as_json(),
            "at_prevalence": estimates_json(self.at_prevalence),
        }
        content = self.summary.as_json() | {"ungraded": {"n": self.ungraded, "share": share}}
        return content | {name: part for name, part in optional.items() if part}


@dataclass(frozen=True)
class Referral:
    """The question whether to refer, counted per image, eye and patient."""

    positive: tuple[str, ...]
    chosen: Analysis
    """Per the plan's unit."""
    by_unit: dict[Unit, Analysis]
    age_gaps: list[AgeGap]

    def as_json(self) -> dict[str, Any]:
        """The `referral` part of metrics.json."""
        table = self.chosen.summary.table
        curves = net_benefit(table) if table.scored else {}
        return {
            "positive": self.positive,
            **self.chosen.as_json(),
            "per_unit": {unit: analysis.as_json() for unit, analysis in self.by_unit.items()},
            "at_prevalence": estimates_json(self.chosen.at_prevalence),
            "decision_curve": {name: values.tolist() for name, values in curves.items()},
            "age_gaps": [
                vars(step)
                | estimates_json({"model_auroc": step.model_auroc, "age_auroc": step.age_auroc})
                for step in self.age_gaps
            ],
        }


@dataclass(frozen=True)
class Evaluation:
    """Everything that was measured on one predictions table."""

    plan: EvaluationPlan
    images: Predictions
    """The main question, before any pooling."""
    main: Analysis
    referral: Referral | None
    others: dict[str, Analysis]
    """A table's further questions, such as a screener's `top_1`."""

    @property
    def further(self) -> dict[str, Analysis]:
        """Referral, if it is not the main question, and the others."""
        if self.referral is None or self.referral.chosen is self.main:
            return self.others
        return {REFERRAL: self.referral.chosen} | self.others

    def as_json(self) -> dict[str, Any]:
        """The content of metrics.json for one table."""
        table = self.main.summary.table
        parts = {**self.others, REFERRAL: self.referral}
        return {
            "task": table.task,
            "unit": self.plan.unit,
            "bootstrap": vars(self.plan.bootstrap),
            "prevalence": self.plan.prevalence,
            "notes": table.notes,
            **self.main.as_json(),
            **{name: part.as_json() for name, part in parts.items() if part},
        }


def evaluate_questions(questions: Questions, plan: EvaluationPlan) -> Evaluation:
    """Measure every question that one table answers."""
    images = main_question(questions)
    positive = positive_classes(images, plan.positive)
    if plan.prevalence and not positive and all(len(x.classes) != 1 for x in questions.values()):
        raise RetinakitError("--prevalence needs --positive, to say which classes are referred.")
    main = _analyse(pooled(images, plan.unit).labelled(), plan)
    referral = (
        _referral(questions, positive, main, plan) if positive or REFERRAL in questions else None
    )
    others = {}
    for name, table in questions.items():
        if table is not images and name != REFERRAL:
            # Among grades, the prevalence is taken for that of referable retinopathy.
            prevalence = plan.prevalence if name == REFERABLE_DR else None
            by = plan.by if len(table.classes) == 1 else ()
            rows = pooled(table, plan.unit).labelled()
            others[name] = _analyse(rows, replace(plan, by=by, prevalence=prevalence))
    return Evaluation(plan, images, main, referral, others)


def _analyse(table: Predictions, plan: EvaluationPlan) -> Analysis:
    bootstrap = plan.bootstrap
    groups = {column: breakdown(table, column, bootstrap) for column in plan.by}
    mixed = table.graded.any() and not table.graded.all()
    summary, yes_or_no = summarise(table, bootstrap), len(table.classes) == 1
    return Analysis(
        summary,
        summarise(table.take(table.graded), bootstrap) if mixed else None,
        groups,
        reader_summaries(table, bootstrap),
        pairwise_agreement(table, bootstrap),
        fleiss_kappa(table, bootstrap) if len(table.readers) > 2 else None,
        at_prevalence(summary, plan.prevalence) if plan.prevalence and yes_or_no else {},
    )


def _referral(
    questions: Questions, positive: tuple[str, ...], main: Analysis, plan: EvaluationPlan
) -> Referral | None:
    images = main_question(questions)
    own, by_unit = None if plan.positive else questions.get(REFERRAL), {}
    for unit in units_of(images):
        if unit is plan.unit and len(images.classes) == 1 and (own is None or own is images):
            by_unit[unit] = main
            continue
        if own is not None:
            table = pooled(own, unit)
        else:
            name = positive[0] if len(positive) == 1 else REFERABLE
            table = pooled(images, unit).any_of(positive, name)
        if len(table := table.labelled()):
            by_unit[unit] = _analyse(
                table, plan if unit is plan.unit else EvaluationPlan(plan.bootstrap)
            )
    if plan.unit not in by_unit:
        return None
    summary = by_unit[plan.unit].summary
    aged = "age" in summary.table.rows and summary.table.scored
    return Referral(
        positive,
        by_unit[plan.unit],
        by_unit,
        age_gaps(summary.table, plan.bootstrap) if aged else [],
    )
