"""Seeded simulations. With 300 trials, a true 95% falls between 91% and 98.5%."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, ndtr

from retinakit.datasets.targets import Task
from retinakit.stats.comparison.paired import PValueCorrection, compare
from retinakit.stats.estimate import allowing_for_bias
from retinakit.stats.fitting import threshold_for
from retinakit.stats.measures import measure_of
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.summary import summarise
from tests.prediction_tables import arrays, classified

TRIALS = 300
SEPARATION = 1.2


def eyes(rng, patients, images):
    """Scores with unit variance, of which a patient's images share nearly all."""
    truth = np.repeat(rng.random(patients) < 0.4, images)
    clusters = np.repeat(np.arange(patients), images)

    def scores():
        noise = 0.9 * rng.normal(size=patients)[clusters] + 0.19**0.5 * rng.normal(size=len(truth))
        return expit(noise + SEPARATION * (truth - 0.5))

    return truth, scores, clusters


def shares_covered(expected, estimates):
    return {
        name: np.mean([trial[name].low <= value <= trial[name].high for trial in estimates])
        for name, value in expected.items()
    }


@pytest.mark.parametrize("images", [1, 4])
def test_intervals_cover_the_truth_whether_or_not_patients_repeat(images):
    rng, estimates = np.random.default_rng(images), []
    for trial in range(TRIALS):
        truth, scores, clusters = eyes(rng, 150, images)
        table = arrays(truth, scores(), clusters=clusters)
        estimates.append(summarise(table, Bootstrap(300, trial)).overall)
    expected = {"auroc": ndtr(SEPARATION / 2**0.5)}
    expected |= dict.fromkeys(("accuracy", "sensitivity", "specificity"), ndtr(SEPARATION / 2))
    covered = shares_covered(expected, estimates)
    assert all(0.91 <= share <= 0.985 for share in covered.values()), covered


def test_intervals_of_macro_averages_cover_the_truth():
    rng = np.random.default_rng(0)

    def overall(count, bootstrap):
        labels = rng.choice(3, count, p=[0.6, 0.3, 0.1])
        table = arrays(np.eye(3)[labels], classified(rng, labels, 3), task=Task.MULTICLASS)
        return summarise(table, bootstrap).overall

    population = overall(200_000, Bootstrap(0))
    expected = {name: population[name].value for name in ("f1", "auroc", "kappa", "brier")}
    covered = shares_covered(expected, [overall(250, Bootstrap(300, n)) for n in range(TRIALS)])
    assert all(0.91 <= share <= 0.985 for share in covered.values()), covered


def test_macro_f1_is_covered_where_most_classes_have_a_handful_of_cases():
    rng, shares = np.random.default_rng(1), np.r_[[0.1] * 4, [0.02] * 30]

    def f1(count, bootstrap):
        labels = rng.choice(34, count, p=shares)
        table = arrays(np.eye(34)[labels], classified(rng, labels, 34, 3), task=Task.MULTICLASS)
        values = bootstrap(measure_of(replace(table, scored=False), 0), table.clusters)["f1"]
        return {"f1": allowing_for_bias(values[0], values[1:], "")}

    expected = {"f1": f1(100_000, Bootstrap(0))["f1"].value}
    assert (
        shares_covered(expected, [f1(300, Bootstrap(300, n)) for n in range(TRIALS)])["f1"] > 0.91
    )


def test_equal_models_are_told_apart_one_time_in_twenty_when_patients_repeat():
    rng, found = np.random.default_rng(2), []
    for trial in range(200):
        truth, scores, clusters = eyes(rng, 60, 4)
        pair = {
            n: summarise(arrays(truth, scores(), clusters=clusters), Bootstrap(150, trial))
            for n in "ab"
        }
        found.append([test.p < 0.05 for test in compare(pair, PValueCorrection.HOLM)])
    assert 0.015 <= np.mean(found, axis=0).min() <= np.mean(found, axis=0).max() <= 0.09


@pytest.mark.parametrize("cases", [9, 14, 19, 200])
def test_a_threshold_flags_new_cases_at_its_rate_and_no_more_than_it_must(cases):
    found = [threshold_for(row, 0.9) for row in np.random.default_rng(cases).random((3000, cases))]
    assert 0.9 - 0.005 <= 1 - np.mean(found) <= 0.9 + 1 / (cases + 1)


@pytest.mark.parametrize(
    ("cases", "images", "separation"),
    [(3, 1, 1.5), (3, 1, 3), (4, 2, 2.5), (12, 1, 2), (40, 1, 3.5)],
)
def test_intervals_from_few_cases_or_few_errors_cover_the_truth(cases, images, separation):
    rng, truth = np.random.default_rng(cases), np.arange(cases + 40) < cases
    patients, estimates = np.repeat(np.arange(len(truth)), images), []
    for trial in range(120):
        scores = expit(rng.normal(size=len(truth)) + separation * (truth - 0.5))
        table = arrays(truth[patients], scores[patients], clusters=patients)
        estimates.append(summarise(table, Bootstrap(100, trial)).overall)
    right, share = ndtr(separation / 2), truth.mean()
    expected = dict.fromkeys(("accuracy", "sensitivity", "specificity"), right)
    expected["auroc"] = ndtr(separation / 2**0.5)
    expected["f1"] = 2 * share * right / (2 * share * right + 1 - right)
    covered = shares_covered(expected, estimates)
    assert min(covered.values()) >= 0.92, covered


def test_averages_over_classes_of_three_cases_cover_the_truth():
    rng = np.random.default_rng(3)

    def overall(count, bootstrap):
        labels = np.arange(count) % 4
        table = arrays(np.eye(4)[labels], classified(rng, labels, 4, 2.5), task=Task.MULTICLASS)
        return summarise(table, bootstrap).overall

    population = overall(40_000, Bootstrap(0))
    names = ("auroc", "aupr", "f1", "sensitivity", "specificity", "weighted_precision")
    expected = {name: population[name].value for name in names}
    covered = shares_covered(expected, [overall(12, Bootstrap(100, n)) for n in range(100)])
    assert min(covered.values()) >= 0.92, covered
