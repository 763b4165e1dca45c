"""`evaluate` and `calibrate` on a user's own labels, for one target."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import retinakit
from retinakit import RetinakitError
from retinakit.models.card import BUNDLED, Card
from tests.prediction_tables import classified, results_table, saved, screening_logits

GLAUCOMA = {"label": "diagnosis", "target": "10.0", "positive": "glaucoma"}


@pytest.fixture(scope="module")
def glaucoma():
    """Of 28 cases, `screen` named 16, 2 of them beside a likelier finding, and referred 21."""
    likeliest = ["10.0"] * 14 + ["9"] * 7 + ["0.0"] * 38 + ["10.0"]
    results = results_table(screening_logits(np.random.default_rng(0), likeliest))
    findings = ["10.0"] * 14 + ["10.0;9"] * 2 + likeliest[16:]
    results = results.assign(findings=findings, referable=[x != "0.0" for x in findings])
    results.loc[:15, "p_10.0"], results.loc[14:15, "p_9"] = 0.9, 0.99
    truth = results[["image"]].assign(
        Diagnosis=["Glaucoma"] * 28 + ["normal"] * 30 + ["myopia"] * 2
    )
    return results, truth


@pytest.fixture(scope="module")
def diabetic():
    rng = np.random.default_rng(1)
    grades = np.arange(150) % 5
    said = (grades + rng.integers(-1, 2, 150)).clip(0, 3)
    results = results_table(screening_logits(rng, np.array(["0.0", "0.3", "1.0", "1.1"])[said]))
    results = results.assign(
        dr_level=np.array(["none", "mild", "moderate", "severe"])[said],
        referable_dr=said >= 2,
        sight_threatening_dr=said >= 3,
    )
    return results, results[["image"]].assign(grade=grades), said


def sensitivity(figures):
    return figures["overall"]["sensitivity"]["value"]


def test_a_condition_is_scored_as_named_and_as_referred(glaucoma, cli, tmp_path):
    results, truth = glaucoma
    metrics = retinakit.evaluate(results, truth=truth, prevalence=0.02, **GLAUCOMA).metrics
    assert (sensitivity(metrics), sensitivity(metrics["referral"])) == (16 / 28, 21 / 28)
    auroc = roc_auc_score(truth["Diagnosis"] == "Glaucoma", results["p_10.0"].astype(float))
    assert metrics["overall"]["auroc"]["value"] == pytest.approx(auroc)
    assert metrics["at_prevalence"]["missed_per_1000"]["value"] == pytest.approx(20 * 12 / 28)

    tables = saved(results, tmp_path / "results.csv"), "--truth", saved(truth, tmp_path / "t.csv")
    options = [word for name, value in GLAUCOMA.items() for word in (f"--{name}", value)]
    code, printed = cli("evaluate", *tables, *options, "--draws", 20, "--out", tmp_path)
    assert code == 0
    assert "Counted as controls: normal, myopia." in printed
    assert "results: Sensitivity 0.571" in printed
    assert "referral: Sensitivity 0.750" in printed


def test_condition_labels_are_scored_by_findings_and_absent_classes_stay_out(glaucoma):
    results, truth = glaucoma
    found = retinakit.evaluate(results, truth=truth.assign(label=["10.0"] * 28 + ["0.0"] * 32))
    assert found.metrics["per_class"]["10.0"]["tp"] == 16
    assert found.metrics["top_1"]["per_class"]["10.0"]["tp"] == 14
    assert set(found.table["class"]) == {"", "0.0", "10.0", "10"}
    shown = found._repr_html_()
    assert "Likeliest condition" in shown
    assert shown.count("<img") == 4


@pytest.mark.parametrize(
    ("target", "caught"),
    [("10", 16), (10.0, 16), ("possible Glaucoma", 16), ("Referable", 21), (None, 21), ("9", 7)],
)
def test_a_target_is_a_class_a_condition_or_a_flag(glaucoma, target, caught):
    results, truth = glaucoma
    options = GLAUCOMA | {"target": target, "draws": 0}
    assert sensitivity(retinakit.evaluate(results, truth=truth, **options).metrics) == caught / 28


def test_an_ungraded_photograph_is_a_yes_for_disease_and_never_for_normal(glaucoma):
    results, truth = glaucoma
    results = results.assign(status="retake", findings="", referable=None)
    for target, word, share in (("10.0", "glaucoma", 1), ("0.0", "normal", 0)):
        options = GLAUCOMA | {"target": target, "positive": word, "draws": 0}
        assert sensitivity(retinakit.evaluate(results, truth=truth, **options).metrics) == share


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": ["glaucoma", "glaucome"]}, "'glaucome' is not in the column"),
        ({"positive": ()}, "Name the labels that are cases with --positive"),
        ({"target": "glaucoma"}, "no target 'glaucoma'"),
        ({"label": "DR_level"}, "the screener's own answer"),
        ({"label": "dx"}, "Its columns are image, Diagnosis."),
        ({"target": "dr_level", "positive": ()}, "'Glaucoma' is not a grade"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(glaucoma, options, message):
    with pytest.raises(RetinakitError, match=message):
        retinakit.evaluate(glaucoma[0], truth=glaucoma[1], **GLAUCOMA | options)


@pytest.mark.parametrize(
    "names", [range(5), ["No_DR", "Mild NPDR", "moderate", "Severe", "Proliferate_DR"]]
)
def test_icdr_grades_give_kappa_and_both_referral_figures(diabetic, names):
    results, truth, said = diabetic
    grades, truth = truth["grade"], truth.assign(grade=np.array(names)[truth["grade"]])
    options = {"truth": truth, "label": "grade", "draws": 50}
    metrics = retinakit.evaluate(results, target="dr_level", **options).metrics
    kappa = cohen_kappa_score(grades.clip(upper=3), said, weights="quadratic")
    assert metrics["overall"]["quadratic_kappa"]["value"] == pytest.approx(kappa)
    for flag, least in (("referable_dr", 2), ("sight_threatening_dr", 3)):
        expected = np.mean(said[grades >= least] >= least)
        assert sensitivity(metrics[flag]) == pytest.approx(expected)
        alone = retinakit.evaluate(results, target=flag, **options).metrics
        assert alone["overall"] == metrics[flag]["overall"]


def test_a_level_that_could_not_be_told_is_never_counted_as_healthy(diabetic):
    results, truth, _ = diabetic
    untold = results.assign(dr_level=None, referable_dr=None, sight_threatening_dr=None)
    options = {"truth": truth, "label": "grade", "target": "dr_level", "draws": 0}
    metrics = retinakit.evaluate(untold, **options).metrics
    assert (sensitivity(metrics["referable_dr"]), metrics["ungraded"]["n"]) == (1, 150)


def test_a_screener_and_a_users_model_are_compared_on_one_question(glaucoma):
    results, truth = glaucoma
    case = (truth["Diagnosis"] == "Glaucoma").to_numpy(int)
    mine = pd.DataFrame(classified(np.random.default_rng(0), case, 2, 3))
    mine = mine.set_axis(["p_healthy", "p_glaucoma"], axis=1).assign(image=results["image"])
    tables = {"screener": results, "mine": mine[::-1]}
    for target, caught in (("10.0", 16), (None, 21)):
        options = GLAUCOMA | {"target": target, "draws": 50}
        metrics = retinakit.evaluate(tables, truth=truth, **options).metrics
        assert sensitivity(metrics["models"]["screener"]) == caught / 28
        assert sensitivity(metrics["models"]["mine"]) == np.mean(mine["p_glaucoma"][:28] > 0.5)
        assert {"DeLong", "McNemar"} < {test["test"] for test in metrics["comparisons"]}


def test_a_model_of_five_grades_meets_the_screener_on_its_four(diabetic, tmp_path):
    results, truth, _ = diabetic
    chances = classified(np.random.default_rng(0), truth["grade"], 5, 2)
    mine = pd.DataFrame(chances).add_prefix("p_").assign(image=results["image"])
    options = {"truth": truth, "label": "grade", "target": "dr_level", "draws": 20}
    assert len(retinakit.evaluate(mine, **options).metrics["per_class"]) == 5
    found = retinakit.evaluate([results, mine], **options)
    assert len(found.metrics["models"]["table 2"]["per_class"]) == 4
    assert "quadratic_kappa" in {test["metric"] for test in found.metrics["comparisons"]}
    assert found.metrics["sight_threatening_dr_comparisons"]
    assert "McNemar" in found._repr_html_()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
        found.write(tmp_path)
    assert "Sight-threatening retinopathy" in (tmp_path / "report.html").read_text()


def test_a_screener_meets_a_model_of_the_39_conditions_on_the_likeliest(glaucoma):
    results, truth = glaucoma
    mine = results.filter(regex=r"image|p_\d")
    truth = truth.assign(label=["10.0"] * 28 + ["0.0"] * 32)
    models = retinakit.evaluate([results, mine], truth=truth, draws=0).metrics["models"]
    assert [model["per_class"]["10.0"]["tp"] for model in models.values()] == [14] * 3


@pytest.mark.parametrize(("target", "keys"), [("10.0", ["10.0"]), ("10", ["10.0", "10.1"])])
def test_calibrate_tunes_only_the_targets_threshold(glaucoma, target, keys):
    results, truth = glaucoma
    old = Card.read(BUNDLED).calibration
    tuned = retinakit.calibrate(
        results, truth=truth, sensitivity=0.9, **GLAUCOMA | {"target": target}
    )
    thresholds = tuned.calibration.thresholds
    named = results[[f"p_{key}" for key in keys]].max(axis=1) >= thresholds["10.0"]
    assert named[:28].sum() == tuned.table["cases_flagged"].item() == 27
    assert thresholds == old.thresholds | dict.fromkeys(keys, thresholds["10.0"])
    assert (tuned.calibration.temperature, tuned.model) == (old.temperature, None)
    assert "<img" in tuned._repr_html_()


def test_calibrating_for_grades_tunes_both_flags(diabetic):
    results, truth, _ = diabetic
    tuned = retinakit.calibrate(results, truth=truth, label="grade", target="dr_level")
    for flag, least in (("referable_dr", 2), ("sight_threatening_dr", 3)):
        scores = results[f"{flag}_score"][truth["grade"] >= least]
        assert 0.95 <= np.mean(scores >= tuned.calibration.thresholds[flag]) < 0.98
