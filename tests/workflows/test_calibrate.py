import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

import retinakit
from retinakit import RetinakitError
from retinakit.clinical.probabilities import Probabilities
from retinakit.models.calibration import Calibration
from retinakit.models.card import BUNDLED, Card
from tests.prediction_tables import multiclass_table, results_table, saved, screening_logits

COLUMNS = ["p_a", "p_b", "p_c"]


@pytest.fixture
def model(tmp_path):
    """A model folder without its graphs, which calibration never opens."""

    def model(task="multiclass", classes="abc", **calibration):
        changes = {
            "task": task,
            "classes": list(classes),
            "calibration": Calibration(**calibration),
        }
        (tmp_path / "given").mkdir(exist_ok=True)
        Card.read(BUNDLED).model_copy(update=changes).write(tmp_path / "given")
        return tmp_path / "given"

    return model


def overconfident(rows, seed=0):
    table = multiclass_table(rows, seed=seed)
    table[COLUMNS] = softmax(3 * np.log(table[COLUMNS].to_numpy()), axis=1)
    return table


def test_a_classifier_keeps_its_promises_on_new_images(model, tmp_path):
    path = saved(overconfident(3000), tmp_path / "p.csv")
    result = retinakit.calibrate(
        path, model=model(temperature=2), out=tmp_path, positive=["b", "c"]
    )
    calibration = Card.read(result.model).calibration
    assert calibration.temperature == pytest.approx(2 * 3, rel=0.07)

    new = overconfident(3000, seed=1)
    logits = 2 * np.log(new[COLUMNS].to_numpy())
    decisions = [calibration.apply(row, list("abc"), multilabel=False) for row in logits]
    new["referred"] = [decision.called != ("a",) for decision in decisions]
    new["covered"] = [c in d.conformal_set for c, d in zip(new["label"], decisions, strict=True)]
    assert new["referred"][new["label"] != "a"].mean() == pytest.approx(0.95, abs=0.02)
    assert new.groupby("label")["covered"].mean().tolist() == pytest.approx([0.9] * 3, abs=0.035)


def test_a_class_with_too_few_cases_is_always_in_the_set_and_flagged(model, tmp_path):
    table = multiclass_table(90)
    path = saved(table[(table["label"] != "c") | (table.index < 24)], tmp_path / "p.csv")
    result = retinakit.calibrate(path, model=model(), out=tmp_path)
    assert result.calibration.conformal.too_few == ["c"]
    assert "Always in the set, with fewer than 9 cases: c." in str(result)
    decision = result.calibration.apply(np.array([50, 0, -900]), list("abc"), multilabel=False)
    assert decision.conformal_set == ("a", "c")


def test_each_finding_gets_its_threshold_and_a_rare_ones_never_rises(model, tmp_path):
    truth = np.arange(400)[:, None] < [100, 3]
    scores = expit(np.random.default_rng(0).normal(size=(400, 2)) + [3, 9] * truth - [1, 4])
    table = pd.DataFrame(np.hstack([truth, scores]), columns=["label_a", "label_b", "p_a", "p_b"])
    path = saved(table.assign(image=table.index), tmp_path / "p.csv")
    result = retinakit.calibrate(path, model=model("multilabel", "ab"), out=tmp_path)
    assert "flags 96 of 100 cases" in str(result)
    assert result.calibration.thresholds["b"] == 0.5
    assert "Too few cases" in str(result)


def test_rows_are_used_only_for_what_they_may_fit(model, tmp_path):
    table = multiclass_table(90).assign(split=np.repeat(["train", "val", "test"], 30))
    result = retinakit.calibrate(saved(table, tmp_path / "p.csv"), model=model(), out=tmp_path)
    assert len(result.calibration.fitted_on) == 30
    assert result.calibration.conformal is None
    assert "chose the checkpoint" in str(result)


def test_photographs_that_fitted_it_are_refused_as_its_test_under_any_name(model, tmp_path):
    table = multiclass_table(30)
    for folder, mark in (("old", "one"), ("new", "other")):
        saved(table, tmp_path / folder / "p.csv")
        for name in table["image"]:
            (tmp_path / folder / name).write_text(mark + name)
    tuned = retinakit.calibrate(tmp_path / "old" / "p.csv", model=model(), out=tmp_path).model
    options = {"model": tuned, "draws": 20}
    figures = retinakit.evaluate(tmp_path / "new" / "p.csv", **options).metrics["per_class"]["a"]
    assert figures["coverage"]["value"] >= 0.9
    assert 1 <= figures["set_size"]["value"] <= 3

    shutil.copy(tmp_path / "old" / "0009.jpg", tmp_path / "new" / "0001.jpg")
    calibration, copy = Card.read(tuned).calibration, tmp_path / "new" / "0001.jpg"
    assert calibration.was_fitted_on(copy)
    assert calibration.model_dump_json() == Card.read(tuned).calibration.model_dump_json()
    assert not calibration.model_copy(update={"fitted_on": ["a:b"]}).was_fitted_on(copy)
    with pytest.raises(RetinakitError, match=r"row 3: '0001.jpg' and 0 more fitted"):
        retinakit.evaluate(tmp_path / "new" / "p.csv", **options)


def test_the_model_is_never_replaced_by_its_own_copy(model, tmp_path):
    path = saved(multiclass_table(), tmp_path / "p.csv")
    tuned = retinakit.calibrate(path, model=model(), out=tmp_path).model
    with pytest.raises(RetinakitError, match="would replace"):
        retinakit.calibrate(path, model=tuned, out=tmp_path, overwrite=True)
    assert Card.read(tuned)


@pytest.mark.parametrize("column", ["label", "referable"])
def test_a_clinic_tunes_a_screener_to_its_own_grades(cli, model, tmp_path, column):
    conditions = np.array(["0.0", "0.1", "1.0", "6"] * 60)
    referable = conditions > "1"
    logits = screening_logits(np.random.default_rng(0), conditions, 2)
    given = model("screening", Card.read(BUNDLED).classes, thresholds={"referable": 0.5})
    results = results_table(logits, given)
    labels = conditions if column == "label" else np.where(referable, "yes", "no")
    truth = saved(pd.DataFrame({"image": results["image"], column: labels}), tmp_path / "t.csv")
    inputs = saved(results, tmp_path / "results.csv"), "--truth", truth
    others = ("selftest.json", "earlier/card.json")
    for name in others:
        saved(results, given / name)
    assert cli("calibrate", *inputs, "--model", given, "--out", tmp_path)[0] == 0
    assert all((tmp_path / "model" / x).read_bytes() == (given / x).read_bytes() for x in others)

    calibration = Card.read(tmp_path / "model").calibration
    chances = [Probabilities.from_logits(row, calibration.temperature) for row in logits]
    referred = np.array([c.referable >= calibration.thresholds["referable"] for c in chances])
    assert 0.95 <= referred[referable].mean() < 0.98
    names = conditions if column == "label" else np.where(referable, "referable", "not referable")
    sets = [
        calibration.screening_set(
            c.referable, dict(zip(Card.read(given).classes, c.conditions, strict=True))
        )
        for c in chances
    ]
    assert 0.9 <= np.mean([name in found for name, found in zip(names, sets, strict=True)]) < 0.93
    saved(results_table(logits, tmp_path / "model"), inputs[0])
    code, printed = cli("evaluate", *inputs, "--model", tmp_path / "model", "--out", tmp_path / "e")
    assert code == 2
    assert "cannot be its test" in printed


def test_the_screener_applies_the_bundled_models_new_calibration(screener, example_photo, tmp_path):
    logits = screening_logits(np.random.default_rng(0), ["0.0", "1.0"] * 30, 0.5)
    results = results_table(logits).assign(label=["no", "yes"] * 30)
    results.loc[0, "image"] = str(example_photo)
    result = retinakit.calibrate(saved(results, tmp_path / "results.csv"), out=tmp_path)
    tuned = retinakit.Screener(result.model)
    before, after = screener.screen(example_photo), tuned.screen(example_photo)

    change = result.calibration.temperature / screener.card.calibration.temperature
    assert change < 0.8
    assert after.p_referable == pytest.approx(expit(logit(before.p_referable) / change), rel=1e-3)
    cells = tuned.calibration_cells(replace(after, p_referable=1.0), example_photo)
    assert cells == {"conformal_set": "referable", "fitted": True}
    assert (screener.calibration_columns, tuned.calibration_columns) == ((), tuple(cells))


def test_a_screeners_sets_are_measured_on_both_sides_and_its_fitted_rows_refused(tmp_path):
    results = results_table(screening_logits(np.random.default_rng(0), ["0.0", "1.0"] * 2))
    sets = ["not referable", "referable", "referable", "referable;not referable"]
    results = results.assign(label=["no", "yes"] * 2, conformal_set=sets, fitted=False)
    path = saved(results, tmp_path / "results.csv")
    figures = retinakit.evaluate(path, draws=20).metrics["per_class"]["referable"]
    names = ("coverage", "set_size", "control_coverage", "control_set_size")
    assert [figures[name]["value"] for name in names] == [1, 1.5, 0.5, 1]
    saved(results.assign(fitted=[False, False, True, False]), path)
    with pytest.raises(RetinakitError, match=r"row 4: .* cannot be its test"):
        retinakit.evaluate(path, out=tmp_path, overwrite=True)


def test_a_card_calibrated_by_the_first_release_loads_and_keeps_its_fingerprint():
    stored = {"conformal": {"coverage": 0.9, "floors": {"a": 0.2, "b": 0.0}, "too_few": ["b"]}}
    about = {"format_version": 1, "name": "x", "task": "binary", "classes": ["a", "b"]}
    card = Card.model_validate({**about, "graphs": {}, "calibration": stored})
    assert card.calibration.conformal.thresholds == {"a": 0.2, "b": 0}
    assert card.fingerprint == "8f4ae0717103"
    assert Card.model_validate_json(card.model_dump_json()) == card


def test_results_are_tuned_only_with_the_model_that_they_name(model, tmp_path):
    given = model("screening", Card.read(BUNDLED).classes, thresholds={"referable": 0.123})
    logits = screening_logits(np.random.default_rng(0), ["0.0", "1.0"] * 5)
    theirs, ours = (results_table(logits, x).assign(label=[0, 1] * 5) for x in (given, BUNDLED))
    for table, named, message in [
        (theirs, None, "Give that model's folder with --model"),
        (theirs, "bundled", "has rows from the model"),
        (pd.concat([ours[:5], theirs[5:]]), None, "has rows from the model"),
        (ours.drop(columns="model"), None, "does not name its model"),
    ]:
        with pytest.raises(RetinakitError, match=message):
            retinakit.calibrate(table, model=named)
    assert retinakit.calibrate(ours.assign(model="Canon CR-2"), model="bundled").points
    shutil.copytree(given, tmp_path / "model")
    assert retinakit.calibrate(saved(theirs, tmp_path / "results.csv")).points


def test_thresholds_that_are_not_refitted_lose_no_diseased_photograph(model):
    old = dict.fromkeys(("urgent", "referable_dr", "sight_threatening_dr", "oedema"), 0.27)
    old |= {"referable": 0.5, "urgent": 0.9, "1.0": 0.2, "6": 0.1, "19": 0.9}
    given = model("screening", Card.read(BUNDLED).classes, thresholds=old)
    conditions = ["0.0", "1.0", "6", "1.1"] * 40
    logits = screening_logits(np.random.default_rng(0), conditions, 0.4)
    results = results_table(logits, given).assign(label=conditions)
    new = retinakit.calibrate(results, model=given).calibration
    assert new.temperature < 0.5
    again = results_table(logits / new.temperature, given)
    for name in old.keys() - {"referable"}:
        column = f"p_{name}" if f"p_{name}" in results else f"{name}_score"
        before, after = results[column] >= old[name], again[column] >= new.thresholds[name]
        assert before.any() or name == "19"
        assert after[before & (results["label"] != "0.0")].all()
        assert before.sum() <= after.sum() <= (2.5 if name == "urgent" else 1.2) * before.sum() + 3
    bare = retinakit.calibrate(results.drop(columns="oedema_score"), model=given).calibration
    assert (bare.temperature, bare.thresholds["oedema"]) == (1, old["oedema"])
    assert new.thresholds["19"] == pytest.approx(expit(logit(0.9) / new.temperature))


def test_the_truths_train_rows_do_not_tune_a_trained_model(model):
    table = multiclass_table(90)
    truth = table[["image", "label"]].assign(split=np.repeat(["train", "val", "test"], 30))
    tuned = retinakit.calibrate(table.drop(columns="label"), truth=truth, model=model())
    assert len(tuned.calibration.fitted_on) == 30


def test_a_trained_models_target_is_tuned_on_other_words(model):
    table = multiclass_table(300)
    table["label"] = table["label"].map({"a": "fine", "b": "fine", "c": "ill"})
    tuned = retinakit.calibrate(table, model=model(temperature=2), target="c", positive="ill")
    logits = 2 * np.log(table[COLUMNS][table["label"] == "ill"].to_numpy())
    called = [tuned.calibration.apply(row, list("abc"), multilabel=False).called for row in logits]
    assert called.count(("c",)) == 96
