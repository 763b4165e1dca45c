import numpy as np
import pytest
from sklearn import metrics

from retinakit.datasets.targets import Task
from retinakit.stats.measures import measure_of
from retinakit.stats.resampling import Bootstrap
from retinakit.stats.summary import summarise
from tests.prediction_tables import arrays, classified

FEW = Bootstrap(draws=50)


def slow_ece(chances, outcomes, weights):
    edges = np.linspace(0, 1, 16)
    total = 0
    for low, high in zip([-1, *edges[1:-1]], edges[1:], strict=True):
        inside = (chances > low + 1e-12) & (chances <= high + 1e-12)
        total += abs(np.sum(weights[inside] * (outcomes[inside] - chances[inside])))
    return total / weights.sum()


@pytest.mark.parametrize("resampled", [False, True])
def test_multiclass_figures_are_scikit_learns_with_ties_and_in_a_draw(resampled):
    rng = np.random.default_rng(0)
    labels = rng.choice(4, 300, p=[0.5, 0.3, 0.15, 0.05])
    scores = classified(rng, labels, 4, skill=1).round(2)
    hot, called = np.eye(4)[labels], scores.argmax(axis=1)
    weights = rng.multinomial(300, [1 / 300] * 300) * 1.0 if resampled else np.ones(300)
    figures = measure_of(arrays(hot, scores, task=Task.MULTICLASS), 0)(weights[:, None])

    weighted = {"sample_weight": weights}
    expected = {
        "accuracy": metrics.accuracy_score(labels, called, **weighted),
        "kappa": metrics.cohen_kappa_score(labels, called, **weighted),
        "quadratic_kappa": metrics.cohen_kappa_score(
            labels, called, weights="quadratic", **weighted
        ),
        "mcc": metrics.matthews_corrcoef(labels, called, **weighted),
        "jaccard": metrics.jaccard_score(labels, called, average="macro", **weighted),
        "brier": np.average(((scores - hot) ** 2).sum(axis=1), weights=weights),
        "ece": slow_ece(scores.max(axis=1), 1.0 * (called == labels), weights),
        "class_ece": [slow_ece(scores[:, c], hot[:, c], weights) for c in range(4)],
    }
    for prefix, average in (("", "macro"), ("weighted_", "weighted"), ("class_", None)):
        options = {"average": average, **weighted}
        found = metrics.precision_recall_fscore_support(labels, called, **options)
        names = (prefix + name for name in ("precision", "sensitivity", "f1"))
        expected |= dict(zip(names, found, strict=False))
        expected[prefix + "auroc"] = metrics.roc_auc_score(hot, scores, **options)
        expected[prefix + "aupr"] = metrics.average_precision_score(hot, scores, **options)
    (tn, fp), (fn, tp) = metrics.multilabel_confusion_matrix(labels, called, **weighted).transpose(
        1, 2, 0
    )
    expected |= {"class_tp": tp, "class_fp": fp, "class_fn": fn, "class_tn": tn}
    expected |= {"class_specificity": tn / (tn + fp), "class_npv": tn / (tn + fn)}
    for name, value in expected.items():
        assert figures[name][..., 0] == pytest.approx(value, abs=1e-12), name


def test_multilabel_figures_leave_unknown_labels_out():
    rng = np.random.default_rng(1)
    truth = 1.0 * (rng.random((200, 3)) < 0.3)
    scores = (0.3 * truth + 0.7 * rng.random((200, 3))).round(1)
    whole = summarise(arrays(truth, scores), FEW).overall
    assert whole["subset_accuracy"].value == metrics.accuracy_score(truth, scores >= 0.5)
    assert whole["hamming_loss"].value == pytest.approx(metrics.hamming_loss(truth, scores >= 0.5))

    truth[:50, 1] = np.nan
    figures = summarise(arrays(truth, scores), FEW).per_class["c1"]
    labels, chances = truth[50:, 1], scores[50:, 1]
    expected = {
        "auroc": metrics.roc_auc_score(labels, chances),
        "aupr": metrics.average_precision_score(labels, chances),
        "brier": metrics.brier_score_loss(labels, chances),
        "f1": metrics.f1_score(labels, chances >= 0.5),
        "kappa": metrics.cohen_kappa_score(labels, chances >= 0.5),
    }
    assert {name: figures[name].value for name in expected} == pytest.approx(expected)


def test_regression_figures_are_scikit_learns():
    truth, noise = np.random.default_rng(2).normal(60, 10, (2, 80))
    predicted = truth + (noise - 55) / 3
    overall = summarise(arrays(truth, predicted, task=Task.REGRESSION), FEW).overall
    assert overall["mae"].value == pytest.approx(metrics.mean_absolute_error(truth, predicted))
    assert overall["rmse"].value == pytest.approx(metrics.root_mean_squared_error(truth, predicted))
    assert overall["r2"].value == pytest.approx(metrics.r2_score(truth, predicted))
    constant = summarise(arrays([0.1] * 3, [1, 2, 3], task=Task.REGRESSION), FEW).overall["r2"]
    assert (constant.value, constant.reason) == (None, "the labels are all equal")


def test_what_is_undefined_says_why_and_is_not_averaged():
    scores = [[0.8, 0.1, 0.1], [0.7, 0.2, 0.1], [0.6, 0.3, 0.1]]
    summary = summarise(arrays(np.eye(3)[[0, 0, 1]], scores, task=Task.MULTICLASS), FEW)
    absent, lone = summary.per_class["c2"], summary.per_class["c1"]
    assert (absent["auroc"].value, absent["auroc"].reason) == (None, "no cases")
    assert (lone["precision"].value, lone["precision"].reason) == (None, "never predicted")
    assert (lone["auroc"].value, lone["auroc"].low) == (1, None)
    assert summary.overall["sensitivity"].value == 0.5
    assert summary.overall["precision"].value == pytest.approx((2 / 3 + 0) / 2)
    assert lone["f1"].high > 0.9
    assert summary.overall["sensitivity"].reason == "over 2 of 3 classes"


def test_no_miss_among_few_patients_is_not_certainty():
    from statsmodels.stats.proportion import proportion_confint

    truth = np.repeat([1, 0], 20)
    table = arrays(truth, truth, clusters=np.arange(40) // 2)
    sensitivity = summarise(table, FEW).overall["sensitivity"]
    assert (sensitivity.low, sensitivity.high) == pytest.approx(
        proportion_confint(10, 10, method="beta")
    )


def test_copies_of_a_patient_or_of_a_run_do_not_narrow_an_interval():
    rng = np.random.default_rng(3)
    labels = np.arange(90) % 3
    hot, scores = np.eye(3)[labels], classified(rng, labels, 3)
    once = summarise(arrays(hot, scores, task=Task.MULTICLASS), FEW)
    rows = np.repeat(np.arange(90), 4)
    copies = summarise(arrays(hot[rows], scores[rows], task=Task.MULTICLASS, clusters=rows), FEW)
    runs = summarise(arrays(hot, [scores] * 5, task=Task.MULTICLASS), FEW)
    for other in (copies, runs):
        for name in ("accuracy", "auroc", "f1"):
            assert other.overall[name].low == pytest.approx(once.overall[name].low)
    assert copies.per_class["c0"]["auroc"].method.startswith("bootstrap")
    assert runs.per_class["c0"]["auroc"].low == pytest.approx(once.per_class["c0"]["auroc"].low)


@pytest.mark.parametrize("rows", [2, 6, 24, 600])
@pytest.mark.parametrize("task", [Task.MULTICLASS, Task.MULTILABEL, Task.REGRESSION])
def test_a_perfect_sample_never_gives_an_interval_of_no_width(rows, task):
    truth = np.eye(3)[np.arange(rows) % 3][:, : 1 if task is Task.REGRESSION else 3]
    summary = summarise(arrays(truth, truth, task=task), FEW)
    for figures in (summary.overall, *summary.per_class.values()):
        for name, figure in figures.items():
            assert figure.reason if figure.low is None else figure.high - figure.low > 1e-3, name


def test_three_cases_ranked_first_leave_a_poor_auroc_possible():
    auroc = summarise(arrays([1, 1, 1, 0, 0, 0], [9, 8, 7, 3, 2, 1]), FEW).overall["auroc"]
    assert (auroc.value, auroc.high) == (1, 1)
    assert 0.4 < auroc.low < 0.6


def test_classes_that_nobody_has_do_not_raise_the_mean_specificity():
    table = arrays(np.eye(9)[[0, 0, 1, 1]], np.eye(9)[[0, 1, 0, 1]], task=Task.MULTICLASS)
    specificity = summarise(table, FEW).overall["specificity"]
    assert (specificity.value, specificity.reason) == (0.5, "over 2 of 9 classes")


def test_limits_of_agreement_and_icc_follow_their_definitions():
    rng = np.random.default_rng(4)
    truth = rng.normal(60, 10, 40)
    pair = np.column_stack([truth, 0.8 * truth + rng.normal(15, 4, 40)])
    overall = summarise(arrays(*pair.T, task=Task.REGRESSION), FEW).overall
    gaps = pair[:, 1] - pair[:, 0]
    limits = [overall[f"{end}_limit_of_agreement"].value for end in ("lower", "upper")]
    assert limits == pytest.approx(gaps.mean() + np.array([-1.96, 1.96]) * gaps.std(ddof=1), 1e-4)
    # Shrout and Fleiss' two-way analysis of variance.
    rows, raters = 2 * pair.mean(axis=1).var(ddof=1), 40 * pair.mean(axis=0).var(ddof=1)
    error = (((pair - pair.mean()) ** 2).sum() - 39 * rows - raters) / 39
    icc = (rows - error) / (rows + error + 2 * (raters - error) / 40)
    assert overall["icc"].value == pytest.approx(icc)
