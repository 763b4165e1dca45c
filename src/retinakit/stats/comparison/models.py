"""Several models on the same rows: each one's evaluation, their ensemble and the paired tests."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from retinakit.predictions.alignment import aligned, main_question
from retinakit.predictions.arrays import REFERRAL, Questions
from retinakit.progress import track
from retinakit.stats.comparison.paired import PairedTest, PValueCorrection, compare
from retinakit.stats.comparison.voting import soft_vote
from retinakit.stats.evaluation import Evaluation, EvaluationPlan, evaluate_questions
from retinakit.stats.summary import Summary

ENSEMBLE = "soft vote"


@dataclass(frozen=True)
class ModelComparison:
    """Several models' evaluations, their ensemble and the paired tests between them."""

    models: dict[str, Evaluation]
    """The ensemble, if there is one, is last."""
    weights: dict[str, float]
    """Of the ensemble's members."""
    weighted_by: str
    correction: PValueCorrection
    tests: list[PairedTest]
    further_tests: dict[str, list[PairedTest]]
    """By yes-or-no question, such as referral, beside the main one."""

    def as_json(self) -> dict[str, Any]:
        """The content of metrics.json for several tables."""
        further = {REFERRAL: self.further_tests.get(REFERRAL, [])} | self.further_tests
        return {
            "models": {name: model.as_json() for name, model in self.models.items()},
            "ensemble": {"weights": self.weights, "weighted_by": self.weighted_by},
            "correction": self.correction,
            "comparisons": [test.as_json() for test in self.tests],
            **{
                f"{question}_comparisons": [test.as_json() for test in tests]
                for question, tests in further.items()
            },
        }


def compare_models(
    tables: Mapping[str, Questions],
    plan: EvaluationPlan,
    correction: PValueCorrection,
    validation_f1: Mapping[str, float] | None,
) -> ModelComparison:
    """Evaluate the tables on the same rows, with their soft vote, and test every pair.

    Without `validation_f1` the vote is even, since weights from these rows would flatter it.
    """
    tables = aligned(tables)
    mains = [main_question(questions) for questions in tables.values()]
    weighted = bool(validation_f1 and sum(validation_f1.values()))
    given = validation_f1 if validation_f1 and weighted else dict.fromkeys(tables, 1.0)
    weights, entrants = {}, dict(tables)
    if len(mains) > 1 and all(main.scored and main.classes for main in mains):
        weights = {name: given[name] / sum(given.values()) for name in tables}
        entrants[ENSEMBLE] = {"classes": soft_vote(mains, list(weights.values()))}
    models = {
        name: evaluate_questions(questions, plan)
        for name, questions in track(entrants.items(), "Evaluating")
    }
    # The ensemble is made of the others, so it is described and not tested against them.
    rivals = {name: models[name] for name in tables}
    tests = compare({name: model.main.summary for name, model in rivals.items()}, correction)
    asked: dict[str, dict[str, Summary]] = {}
    for name, model in rivals.items():
        for question, analysis in model.further.items():
            # Of two classes, referral is the main question again.
            if len(analysis.summary.table.classes) == 1 and len(model.images.classes) != 2:
                asked.setdefault(question, {})[name] = analysis.summary
    further = {name: compare(each, correction) for name, each in asked.items() if len(each) > 1}
    basis = "validation F1" if weighted else "equal weights"
    return ModelComparison(models, weights, basis, correction, tests, further)
