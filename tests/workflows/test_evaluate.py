import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score

import retinakit
from retinakit import RetinakitError
from tests.prediction_tables import multiclass_table, results_table, saved, screening_logits

HOSTILE = ("<script>alert(1)</script>", r"$\frac{$ & 50%", "_青光眼")


@pytest.fixture(scope="module")
def report(tmp_path_factory, example_photo):
    folder = tmp_path_factory.mktemp("report")
    table = multiclass_table(45, HOSTILE, skill=0.8)
    for name in table["image"]:
        shutil.copy(example_photo, folder / name)
    table = table.assign(age=np.arange(45) // 3 + 40, site=["x", "y", "y", "x", "x"] * 9)
    table = table.assign(first=table["label"], second=np.roll(table["label"], 1))
    options = {"by": "site", "readers": ["first", "second"], "positive": HOSTILE[1:]}
    path = saved(table, folder / "p.csv")
    retinakit.evaluate(path, out=folder / "out", prevalence=0.1, draws=50, **options)
    return folder / "out"


def test_metrics_figures_and_tables_are_written(report):
    metrics = json.loads((report / "metrics.json").read_text())
    for figure in (metrics["overall"]["accuracy"], metrics["per_class"][HOSTILE[2]]["auroc"]):
        assert figure["low"] < figure["value"] < figure["high"]
    assert [group["n"] for group in metrics["breakdown"]["site"].values()] == [27, 18]
    assert metrics["readers"]["first"]["overall"]["accuracy"]["value"] == 1
    assert metrics["referral"]["age_gaps"][0]["cases"] == 30
    figures = {path.stem: ElementTree.parse(path) for path in report.glob("figures/*.svg")}
    assert {"roc", "precision_recall", "reliability", "forest", "decision_curve"} < set(figures)
    assert set(HOSTILE) < set(figures["confusion"].getroot().itertext())
    assert (report / "figures" / "roc.pdf").read_bytes().startswith(b"%PDF")
    with Image.open(report / "figures" / "roc.png") as picture:
        assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.1)
        assert picture.width > 1200
    assert {path.suffix for path in report.glob("tables/per_class.*")} == {".csv", ".md", ".tex"}


def test_the_page_shows_names_as_text_and_every_picture(report, browser):
    page = browser.new_page(viewport={"width": 400, "height": 800})
    page.goto((report / "report.html").as_uri())
    assert page.locator("#per_class td:first-child").all_inner_texts() == list(HOSTILE)
    assert page.locator("script").count() == 0
    assert page.locator(".photographs img").count() == 12
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert page.locator("h2").last.inner_text() == "TRIPOD+AI"
    page.close()


def test_screening_results_are_counted_both_ways_per_image_eye_and_patient(cli, tmp_path):
    labels = ["0.0", "0.0", "0.0", "1.1"] * 5
    results = results_table(screening_logits(np.random.default_rng(0), labels, 3))
    results = results.assign(patient=np.arange(20) // 2, eye=["left", "right"] * 10)
    results.loc[0, ["status", "referable", "findings"]] = "retake", None, None
    results.loc[1, "referable"] = False
    truth = saved(pd.DataFrame({"image": results["image"], "label": labels}), tmp_path / "t.csv")
    arguments = saved(results, tmp_path / "results.csv"), "--truth", truth, "--draws", 20
    code, printed = cli("evaluate", *arguments, "--out", tmp_path / "out")

    assert code == 0
    assert "1 (5.0%) ungraded, and counted as referred" in printed
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert len(metrics["per_class"]) == 39
    bigclasses = metrics["bigclasses"]["per_class"]
    assert len(bigclasses) == 29 and bigclasses["1"]["tp"] + bigclasses["1"]["fn"] == 5
    units = metrics["referral"]["per_unit"]
    assert [unit["n"] for unit in units.values()] == [20, 20, 10]
    for unit in units.values():
        counted, graded = (way["per_class"]["referable"] for way in (unit, unit["graded_only"]))
        assert counted["fp"] == graded["fp"] + 1


def test_tables_are_compared_and_vote_by_their_validation_f1(tmp_path):
    tables, weights = [], []
    for seed, skill in enumerate((0.5, 2)):
        table, checked = (multiclass_table(n, "ab", seed=seed, skill=skill) for n in (60, 30))
        saved(table, tmp_path / f"m{seed}" / "predictions.csv")
        saved(
            checked.assign(image="v" + checked["image"]), tmp_path / f"m{seed}" / "validation.csv"
        )
        tables.append(table)
        called = np.where(checked["p_b"] > 0.5, "b", "a")
        weights.append(f1_score(checked["label"], called, average="macro"))
    paths = sorted(tmp_path.glob("m*/predictions.csv"))
    metrics = retinakit.evaluate(paths, draws=50).metrics

    vote = np.average([table["p_b"] for table in tables], axis=0, weights=weights)
    brier = metrics["models"]["soft vote"]["per_class"]["b"]["brier"]["value"]
    assert brier == pytest.approx(np.mean((vote - (table["label"] == "b")) ** 2))
    tests = {test["test"]: test for test in metrics["comparisons"]}
    assert max(tests["McNemar"]["adjusted_p"], tests["DeLong"]["adjusted_p"]) < 0.01
    with pytest.raises(RetinakitError, match="cannot be its test"):
        retinakit.evaluate(paths, out=tmp_path / "again", validation=paths)


def test_rows_that_trained_the_model_are_not_its_test(tmp_path):
    table = pd.DataFrame({"image": range(6), "label": range(6), "prediction": 2.5})
    mixed = saved(
        table.assign(split=["train", "val", "test", "Training", "dev", "test"]),
        tmp_path / "mixed.csv",
    )
    assert retinakit.evaluate(mixed).metrics["n"] == 2
    assert retinakit.evaluate(mixed, split="all").metrics["n"] == 6
    fitted = saved(table.assign(split="val"), tmp_path / "validation.csv")
    with pytest.raises(RetinakitError, match="not its test"):
        retinakit.evaluate(fitted, out=tmp_path / "b")
    assert "no test" in str(retinakit.evaluate(fitted, split="val"))


def test_the_users_own_files_and_the_input_outlive_an_overwrite(tmp_path):
    table = pd.DataFrame({"image": range(6), "label": range(6), "prediction": [1, 0, 2, 4, 4, 6]})
    kept = [saved(table, tmp_path / name) for name in ("tables/pred.csv", "figures/mine.ai")]
    retinakit.evaluate(kept[0], out=tmp_path, overwrite=True)
    assert all(path.exists() for path in (*kept, tmp_path / "figures" / "bland_altman.svg"))
    with pytest.raises(RetinakitError, match="is an input"):
        retinakit.evaluate(
            saved(table, tmp_path / "tables/overall.csv"), out=tmp_path, overwrite=True
        )


def test_the_truths_train_and_val_rows_are_not_counted(tmp_path):
    table = pd.DataFrame({"image": range(4), "prediction": 2.5})
    truth = table[["image"]].assign(label=range(4), Split=["Train", "validation", "test", "test"])
    options = {"truth": saved(truth, tmp_path / "t.csv")}
    plain, own = saved(table, tmp_path / "p.csv"), tmp_path / "own.csv"
    assert retinakit.evaluate(plain, **options).metrics["n"] == 2
    assert retinakit.evaluate(plain, split="all", **options).metrics["n"] == 4
    saved(table.assign(split=["test", "test", "train", "test"]), own)
    assert retinakit.evaluate(own, split="test", **options).metrics["n"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "report.html exists"),
        (("--by", "sex"), "no column named 'sex'"),
        (("--per", "patient"), "needs a patient column"),
        (("--prevalence", 5), "write 5% as 0.05"),
        (("--prevalence", 0.05), "needs --positive"),
        (("--positive", "z"), "'z' is not one of the classes"),
    ],
)
def test_unusable_arguments_cost_nothing(cli, tmp_path, options, message):
    (tmp_path / "report.html").write_text("earlier")
    path = saved(multiclass_table(9), tmp_path / "p.csv")
    code, printed = cli(
        "evaluate", path, "--out", tmp_path, *options, *["--overwrite"][: len(options)]
    )
    assert code == 2
    assert message in printed
    assert (tmp_path / "report.html").read_text() == "earlier"
