import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from retinakit.stats.comparison.paired import PValueCorrection, adjust, compare
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.summary import summarise
from tests.prediction_tables import arrays, binary


def compared(truth, *scores, clusters=None):
    tables = {str(n): arrays(truth, s, clusters=clusters) for n, s in enumerate(scores)}
    summaries = {name: summarise(table, Bootstrap(200)) for name, table in tables.items()}
    return {(test.metric, test.test): test for test in compare(summaries, PValueCorrection.HOLM)}


@pytest.mark.parametrize("correction", PValueCorrection)
def test_corrections_are_those_of_statsmodels(correction):
    p = np.array([0.04, 0.001, 0.04, 0.6, 0.012, 1.0])
    assert adjust(p, correction) == pytest.approx(multipletests(p, method=correction)[1])


def test_mcnemar_is_that_of_statsmodels():
    rng = np.random.default_rng(0)
    truth, one = binary(rng, 200, 2)
    other = 0.5 * one + 0.5 * rng.random(200)
    table = stats.contingency.crosstab((one >= 0.5) == truth, (other >= 0.5) == truth).count
    assert compared(truth, one, other)["accuracy", "McNemar"].p == pytest.approx(
        mcnemar(table).pvalue
    )


@pytest.mark.parametrize("clusters", [None, np.arange(40) // 2])
def test_a_model_does_not_differ_from_itself(clusters):
    truth, scores = binary(np.random.default_rng(1), 40)
    assert {test.p for test in compared(truth, scores, scores, clusters=clusters).values()} == {1}


def test_runs_get_retfounds_interval_and_t_test():
    rng = np.random.default_rng(2)
    truth, scores = binary(rng, 100)
    one, other = (share * scores + (1 - share) * rng.random((5, 100)) for share in (0.8, 0.6))
    ours, theirs = (((runs >= 0.5) == truth).mean(axis=1) for runs in (one, other))
    tests = compared(truth, one, other)
    assert tests["accuracy", "t-test across runs"].p == pytest.approx(
        stats.ttest_ind(ours, theirs).pvalue
    )
    assert ("accuracy", "McNemar") not in tests
    across = summarise(arrays(truth, one), Bootstrap(0)).as_json()["across_runs"]["accuracy"]
    assert across["low"] == pytest.approx(ours.mean() - 1.96 * stats.sem(ours))


def test_three_cases_do_not_tell_two_models_apart():
    truth = np.arange(40) < 3
    (test,) = (t for t in compared(truth, truth, np.full(40, 0.5)).values() if t.metric == "auroc")
    assert (test.difference.value, test.difference.low, test.p) == (0.5, None, None)
