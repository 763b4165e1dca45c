"""Pooling, referral, agreement and subgroups."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score, precision_recall_curve, roc_auc_score, roc_curve
from statsmodels.stats import inter_rater

from retinakit.datasets.targets import Task
from retinakit.stats.agreement import fleiss_kappa, pairwise_agreement
from retinakit.stats.curves import roc_and_precision_recall
from retinakit.stats.referral import at_prevalence, net_benefit
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.subgroups import age_gaps, groups_of
from retinakit.stats.summary import summarise
from retinakit.stats.units import Unit, pooled
from tests.prediction_tables import arrays, binary

FEW = Bootstrap(draws=200)


def test_a_retaken_eye_is_graded_and_an_ungraded_eye_refers_its_patient():
    table = arrays(
        [0, 0, 0, 0, 1, 1, 0, 0, 0],
        [1, 0.1, 0.2, 0.1, 1, 0.9, 1, 0.1, 0.1],
        patient=["a", "a", "a", "b", "b", "c", "c", "", ""],
        eye=["L", "left", "R", "L", "R", "L", "R", "L", "L"],
    )
    table = replace(table, graded=table.scores[0, :, 0] < 1)
    eyes, patients = pooled(table, Unit.EYE), pooled(table, Unit.PATIENT)
    assert eyes.scores.ravel().tolist() == [0.1, 0.2, 0.1, 1, 0.9, 1, 0.1, 0.1]
    assert patients.truth.ravel().tolist() == [0, 1, 1, 0, 0]
    assert patients.called.ravel().tolist() == [False, True, True, False, False]
    assert patients.graded.tolist() == [True, False, True, True, True]


def test_equal_ids_from_other_sites_or_visits_are_not_pooled():
    table = arrays([0] * 4, [0.1] * 4, patient=[7] * 4, site=list("xxyy"), visit=[1, 1, 1, 2])
    assert len(pooled(table, Unit.PATIENT)) == 3


def test_placeholder_ids_are_not_pooled_and_one_days_times_are():
    dates = ["2026-01-02 09:30", "2026-01-02 09:31"] * 2
    table = arrays([0] * 4, [0.1] * 4, patient=["NA", "NA", "7", "7"], date=dates)
    assert pooled(table, Unit.PATIENT).rows["patient"].tolist() == ["NA", "NA", "7"]


def test_a_patient_has_the_worse_grade_or_the_mean_of_one_label():
    scores = [[0.8, 0.1, 0.1], [0.1, 0.3, 0.6]]
    table = arrays(np.eye(3)[[0, 1]], scores, task=Task.MULTICLASS, patient=["a", "a"])
    graded = pooled(replace(table, classes=("0", "1", "2")), Unit.PATIENT)
    assert (graded.truth.argmax(), graded.called.argmax()) == (1, 2)
    assert graded.scores.ravel() == pytest.approx(scores[1])
    assert pooled(table, Unit.PATIENT).truth.tolist() == [[1, 1, 0]]
    agreed = pooled(replace(table, truth=np.eye(3)[[1, 1]]), Unit.PATIENT)
    assert agreed.scores.ravel() == pytest.approx(np.mean(scores, axis=0))


def test_figures_at_a_prevalence_follow_bayes_and_keep_their_doubt():
    table = arrays([1] * 10 + [0] * 10, [0.9] * 12 + [0.1] * 8)
    figures = at_prevalence(summarise(table, Bootstrap()), 0.05)
    assert figures["ppv"].value == pytest.approx(0.05 / (0.05 + 0.95 * 0.2))
    assert figures["referrals_per_1000"].value == pytest.approx(240)
    missed = figures["missed_per_1000"]
    assert (missed.value, missed.high) == pytest.approx((0, 50 * (1 - 0.025**0.1)), abs=0.2)


def test_curves_follow_their_definitions():
    truth, scores = binary(np.random.default_rng(0), 200)
    table = arrays(truth, scores)
    referred = scores >= 0.2
    expected = np.mean(referred & truth) - np.mean(referred & ~truth) * 0.2 / 0.8
    assert net_benefit(table)["model"][19] == pytest.approx(expected)
    overall = summarise(table, FEW).overall
    for (x, y), name in zip(roc_and_precision_recall(table, [0]), ("auroc", "aupr"), strict=True):
        assert np.trapezoid(y, x) == pytest.approx(overall[name].value, abs=0.005)


def test_curves_with_ties_are_those_of_scikit_learn():
    truth, scores = binary(np.random.default_rng(1), 200)
    scores = scores.round(1)
    (x, hits), (y, precisions) = roc_and_precision_recall(arrays(truth, scores), [0])
    assert hits[1:] == pytest.approx(np.interp(x[1:], *roc_curve(truth, scores)[:2]))
    precision, recall, _ = (a[-2::-1] for a in precision_recall_curve(truth, scores))
    assert precisions == pytest.approx(precision[np.searchsorted(recall, y)])


def test_agreement_is_that_of_scikit_learn_and_statsmodels():
    rng = np.random.default_rng(1)
    labels = rng.integers(3, size=80)
    given = np.where(rng.random((3, 80)) < 0.7, labels, rng.integers(3, size=(3, 80)))
    table = arrays(np.eye(3)[labels], np.eye(3)[labels], task=Task.MULTICLASS)
    table = replace(table, readers=dict(zip("xyz", np.eye(3)[given], strict=True)))
    table.readers["y"][:10] = np.nan
    pair = pairwise_agreement(table, FEW)["x", "y"].overall["quadratic_kappa"]
    assert pair.value == pytest.approx(cohen_kappa_score(*given[:2, 10:], weights="quadratic"))
    votes = inter_rater.aggregate_raters(given.T[10:])[0]
    assert fleiss_kappa(table, FEW).value == pytest.approx(inter_rater.fleiss_kappa(votes))


def test_a_model_that_only_reads_age_falls_to_chance_as_the_gap_closes():
    rng = np.random.default_rng(2)
    truth = rng.random(1500) < 0.3
    ages = rng.normal(62 + 6 * truth, 9).round()
    steps = age_gaps(arrays(truth, expit((ages - 65) / 9), age=ages), FEW)
    fitted = LogisticRegression().fit(ages[:, None], truth).decision_function(ages[:, None])
    assert steps[0].age_auroc.value == pytest.approx(roc_auc_score(truth, fitted))
    assert {step.cases for step in steps} == {truth.sum()}
    assert len(steps) == 4
    assert steps[-1].control_age == pytest.approx(steps[-1].case_age, abs=0.1)
    assert steps[-1].model_auroc.low < 0.5 < steps[-1].model_auroc.high < steps[0].model_auroc.low


def test_groups_are_bands_for_ages_and_ignore_letter_case():
    table = arrays([0] * 4, [0] * 4, age=[101, 45, "", 49], sex=["F", "f", "M", "NA"])
    assert list(groups_of(table, "age")) == ["40 to 49", "100 to 109", "(not stated)"]
    assert [len(rows) for rows in groups_of(table, "sex").values()] == [2, 1, 1]
