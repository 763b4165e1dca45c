import errno
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import timm
from PIL import Image
from sklearn.metrics import roc_auc_score

import retinakit
from retinakit import RetinakitError
from retinakit.datasets.dataset import read_dataset
from retinakit.models.card import Card
from retinakit.training import features
from retinakit.training.folder import best_threshold
from retinakit.training.supervised import member
from retinakit.workflows.train import labels
from tests.training.meta_device import meta_gpu
from tests.training.toy import chances, read, tiny, write_dataset


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("toy"))


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture(scope="module")
def splits():
    return ["train"] * 30 + ["val"] * 6 + ["test"] * 12


def train(data, out, recipe=None, **options):
    said = []
    options = {"report": False, "say": said.append} | options
    retinakit.train(data, out=out, recipe=recipe or tiny(), **options)
    return "\n".join(said)


def assert_predict_repeats_training(table, out):
    retinakit.predict(out / "model", table, out=out / "again")
    trained = read(out / "predictions.csv").set_index("image")
    again = read(out / "again" / "predictions.csv").set_index("image").loc[trained.index]
    numbers = trained.filter(regex="^p_").columns
    numbers = numbers if len(numbers) else ["prediction"]
    np.testing.assert_allclose(
        again[numbers].astype(float), trained[numbers].astype(float), atol=1e-3
    )
    assert again[["status", "model"]].equals(trained[["status", "model"]])
    assert numbers[0] == "prediction" or again["prediction"].equals(trained["prediction"])
    assert again.filter(regex="^label").equals(trained.filter(regex="^label"))


def test_the_command_gives_a_model_predictions_and_a_report(cli, table, tmp_path):
    recipe = tmp_path / "mine.toml"
    recipe.write_text(
        'name = "mine"\nbackbones = ["test_convnext"]\npretrained = false\nprobe = true\n'
        "[images]\nsizes = [32]\n"
    )
    out = tmp_path / "run"
    code, printed = cli("train", table, "--out", out, "--recipe", recipe)
    assert code == 0
    assert "multiclass, 3 classes" in printed and "Expected time" in printed
    assert json.loads((out / "metrics.json").read_text())["overall"]["auroc"]["value"] > 0.9
    assert (out / "report.html").is_file() and not (out / "work").exists()
    test, val = read(out / "predictions.csv"), read(out / "validation.csv")
    assert set(test["split"]) == {"test"} and not set(test["patient"]) & set(val["patient"])
    assert list(test.filter(regex="^p_")) == ["p_clear", "p_pale", "p_spotted"]
    assert_predict_repeats_training(table, out)

    code, printed = cli("train", table, "--out", out, "--recipe", recipe)
    assert code == 2 and "--overwrite" in printed


@pytest.mark.parametrize(
    ("label", "task"),
    [
        ("sick", "binary"),
        ("grade", "ordinal"),
        ("age", "regression"),
        (["pale", "spotted"], "multilabel"),
    ],
)
def test_every_kind_of_target_is_learnt(table, splits, tmp_path, label, task):
    train(table, tmp_path, tiny("default"), label=label, splits=splits)
    assert Card.read(tmp_path / "model").task == task
    rows = read(tmp_path / "predictions.csv")
    if task == "regression":
        assert (rows["prediction"].astype(float) - rows["label"].astype(float)).abs().mean() < 6
    elif task == "multilabel":
        assert "" in set(rows["label_pale"])
        assert roc_auc_score(rows["label_spotted"] == "1", rows["p_spotted"].astype(float)) > 0.9
    else:
        assert (rows["prediction"] == rows["label"]).mean() > 0.8
    assert rows.filter(regex="^p_").empty == (task == "regression")
    assert_predict_repeats_training(table, tmp_path)


@pytest.mark.parametrize(
    ("name", "backbones"),
    [
        ("retfound", ["test_vit"]),
        ("cen", ["test_resnet", "test_convnext"]),
        ("nine-model", ["test_resnet"]),
    ],
)
def test_the_papers_recipes_export_what_they_trained(table, splits, tmp_path, name, backbones):
    train(table, tmp_path, tiny(name, backbones=backbones), splits=splits)
    history = read(tmp_path / "history.csv")
    assert list(history["epoch"]) == ["1", "2"] * len(backbones)
    assert list(history["backbone"][history["kept"] == "true"]) == backbones
    assert len(Card.read(tmp_path / "model").members) == len(backbones)
    assert_predict_repeats_training(table, tmp_path)


def test_the_best_weights_are_kept_and_patience_ends_a_stage(table, splits, tmp_path):
    recipe = tiny("default", epochs=9)
    ruinous = recipe.stages[0].model_copy(update={"learning_rate": 1.0, "patience": 1})
    train(table, tmp_path, recipe.model_copy(update={"stages": [ruinous]}), splits=splits)
    history, rows = read(tmp_path / "history.csv"), read(tmp_path / "validation.csv")
    assert len(history) < 10 and history["kept"][0] == "true"
    right = [float(row[f"p_{row['label']}"]) for _, row in rows.iterrows()]
    assert -np.log(right).mean() == pytest.approx(float(history["val_loss"][0]), abs=1e-4)


def test_validation_chooses_between_backbones(table, splits, tmp_path):
    train(table, tmp_path, tiny(backbones=["test_vit", "test_convnext"]), splits=splits)
    history = read(tmp_path / "history.csv")
    best = history["backbone"][history["val_loss"].astype(float).idxmin()]
    assert len(history) == 2
    assert Card.read(tmp_path / "model").graphs["encoder"].architecture.startswith(best)


def test_offline_the_default_goes_on_with_the_backbone_at_hand(
    table, splits, tmp_path, monkeypatch
):
    def download(*_, **__):
        raise ConnectionError("no network")

    train(table, tmp_path / "first", splits=splits)
    monkeypatch.setattr(timm.models._hub, "hf_hub_download", download)
    recipe = tiny(backbones=[str(tmp_path / "first" / "model"), "test_resnet"], pretrained=True)
    assert "Left out" in train(table, tmp_path / "second", recipe, splits=splits)


def test_batches_of_one_and_a_class_absent_from_validation_shift_no_label(table, tmp_path):
    kinds = read(table)["label"]
    splits = ["train"] * 30 + ["val"] * 6 + ["test"] * 12
    splits = ["" if x == ("val", "clear") else x[0] for x in zip(splits, kinds, strict=True)]
    recipe = tiny("default", epochs=1)
    single = recipe.stages[0].model_copy(update={"batch": 1})
    train(table, tmp_path, recipe.model_copy(update={"stages": [single]}), splits=splits)
    assert "stage 1" in set(read(tmp_path / "history.csv")["stage"])
    found = read(tmp_path / "predictions.csv")
    assert (found["prediction"] == found["label"]).mean() > 0.8


def test_test_labels_decide_nothing(table, splits, tmp_path):
    dataset = read_dataset(table)
    train(dataset, tmp_path / "a", tiny("default"), splits=splits)
    dataset.truth[np.array(splits) == "test"] = 0
    train(dataset, tmp_path / "b", tiny("default"), splits=splits)
    assert np.array_equal(*(chances(tmp_path / run / "predictions.csv") for run in "ab"))


@pytest.mark.parametrize("name", ["cen", "nine-model"])
def test_an_interrupted_run_ends_as_an_unbroken_one(table, splits, tmp_path, monkeypatch, name):
    monkeypatch.setattr(member, "_SECONDS_PER_CHECKPOINT", 1e-9)
    recipe = tiny(name, backbones=["test_resnet"], epochs=3, select_by="loss")
    train(table, tmp_path / "whole", recipe, splits=splits)

    def interrupt(line):
        if "epoch 2" in line:
            raise KeyboardInterrupt

    out = tmp_path / "broken"
    with pytest.raises(KeyboardInterrupt):
        train(table, out, recipe, splits=splits, say=interrupt)
    with pytest.raises(RetinakitError, match="another recipe or other data"):
        train(table, out, recipe, splits=splits, seed=1)
    assert "stage 1, epoch 1:" not in train(table, out, recipe, splits=splits).split("Kept")[0]
    for file in ("predictions.csv", "history.csv"):
        assert (out / file).read_bytes() == (tmp_path / "whole" / file).read_bytes()


def test_folds_share_frozen_features(table, splits, tmp_path, monkeypatch):
    train(table, tmp_path / "a", splits=splits, cache=tmp_path / "cache")
    computed, original = [], features.batch_features
    monkeypatch.setattr(features, "batch_features", lambda *x: computed.append(1) or original(*x))
    train(table, tmp_path / "b", splits=splits[::-1], cache=tmp_path / "cache")
    assert len(computed) == 2  # the timing behind "Expected time"
    train(table, tmp_path / "c", splits=splits, cache=tmp_path / "cache", seed=1)
    assert len(computed) > 12  # other weights


def test_no_minutes_means_no_fine_tuning(table, splits, tmp_path):
    train(table, tmp_path, tiny("retfound"), splits=splits, minutes=0)
    assert list(read(tmp_path / "history.csv")["stage"]) == ["frozen"]


def test_copies_across_given_splits_are_not_trained_on(table, tmp_path):
    for number, kind in enumerate(read(table)["label"][:18]):
        folder = tmp_path / "data" / ("train", "val", "test")[number // 6] / kind
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(table.parent / "images" / f"{number}.png", folder)
    shutil.copy(tmp_path / "data/train/clear/0.png", tmp_path / "data/test/clear/again.png")
    assert "Images: 5 train, 6 val, 7 test" in train(
        tmp_path / "data", tmp_path / "run", report=True
    )
    assert "splits leak" in (tmp_path / "run" / "report.html").read_text()


def test_a_bad_image_is_named_by_row_and_costs_no_earlier_result(table, splits, tmp_path):
    data = shutil.copytree(table.parent, tmp_path / "data")
    (data / "images" / "5.png").write_bytes(b"not a picture")
    earlier = tmp_path / "run" / "predictions.csv"
    earlier.parent.mkdir()
    earlier.write_text("mine")
    for given in (splits, None):
        with pytest.raises(RetinakitError, match=r"row 7: images/5\.png"):
            train(data, earlier.parent, splits=given, overwrite=True)
    assert earlier.read_text() == "mine"


def test_the_users_own_folders_are_never_replaced(table, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "thesis.txt").touch()
    with pytest.raises(RetinakitError, match="in the way"):
        train(table, tmp_path, overwrite=True)


def test_overwriting_spares_the_users_files_and_every_input(table, splits, tmp_path):
    own = [tmp_path / "model" / "notes.txt", tmp_path / "figures" / "mine.svg"]
    for path in own:
        path.parent.mkdir()
        path.touch()
    train(table, tmp_path, splits=splits, overwrite=True)
    assert all(path.exists() for path in own)
    with pytest.raises(RetinakitError, match="its own --backbone"):
        train(table, tmp_path, backbone=tmp_path / "model", overwrite=True)
    with pytest.raises(RetinakitError, match="is an input"):
        train(tmp_path / "predictions.csv", tmp_path, images=table.parent, overwrite=True)


def test_a_full_disk_gives_one_line_and_the_repeat_succeeds(table, splits, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RetinakitError, match="No space left"):
        patch.setattr("retinakit.workflows.train.dispatch.write_table", full)
        train(table, tmp_path, splits=splits)
    train(table, tmp_path, splits=splits)
    assert len(read(tmp_path / "predictions.csv")) == 12


def test_folds_predict_every_row_of_a_dataframe_from_other_patients(table, monkeypatch, tmp_path):
    jobs, original, frame = [], labels.train_members, read(table)
    monkeypatch.setattr(labels, "train_members", lambda job: jobs.append(job) or original(job))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = retinakit.train(frame, images=table.parent, label="sick", recipe=tiny(), folds=3)
    rows = result.table
    assert rows[["image", "patient"]].to_numpy().tolist() == frame.iloc[:, :2].to_numpy().tolist()
    assert sorted(row for job in jobs for row in job.test) == list(range(48))
    for job in jobs:
        patients = [set(frame["patient"][part]) for part in (job.train, job.val, job.test)]
        assert sum(map(len, patients)) == 24
    assert roc_auc_score(rows["label"] == "yes", rows["p_yes"]) > 0.9
    assert json.loads((result.parent / "metrics.json").read_text())["n"] == 48
    assert Card.read(result).calibration.referable_classes == ["yes"]


@pytest.mark.parametrize(
    ("cases", "controls", "wanted"),
    [
        ([0.9, 0.3], [0.1, 0], 0.2),
        ([0.9, 0.4], [0.6, 0.2], 0.3),
        ([0.1], [0.9], None),
        ([1], [], None),
    ],
)
def test_a_binary_threshold_separates_the_validation_rows(cases, controls, wanted):
    is_case = np.arange(len(cases + controls)) < len(cases)
    assert best_threshold(np.array(cases + controls), is_case) == pytest.approx(wanted)


def test_without_pytorch_the_extra_is_named(table, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(RetinakitError, match=r"pip install .*\[train\]"):
        train(table, tmp_path)


def test_two_processes_in_mixed_precision_train_one_model(table, splits, tmp_path):
    script = tmp_path / "run.py"
    script.write_text(
        "import retinakit\nfrom tests.training.toy import tiny\n"
        "recipe = tiny('default', backbones=['test_resnet'])\n"
        "stages = [recipe.stages[0].model_copy(update={'frozen': x}) for x in ('.', '')]\n"
        f"retinakit.train({str(table)!r}, out={str(tmp_path)!r}, splits={splits}, report=False,\n"
        "    recipe=recipe.model_copy(update={'stages': stages}))\n"
    )
    settings = {"PYTHONPATH": os.getcwd(), "ACCELERATE_MIXED_PRECISION": "bf16"}
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    finished = subprocess.run(
        [*launcher, "--standalone", "--local-addr=127.0.0.1", script],
        env=os.environ | settings | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("Expected time") == 1
    assert len(read(tmp_path / "history.csv")) == 5
    assert_predict_repeats_training(table, tmp_path)


def test_training_keeps_every_tensor_on_the_gpu(table, splits, tmp_path, monkeypatch):
    def export(*_):
        raise KeyboardInterrupt  # the weights that come back are made up

    monkeypatch.setattr("retinakit.workflows.train.labels.write_model", export)
    recipe, said = tiny("default", epochs=1, backbones=["test_resnet"]), []
    with meta_gpu() as gpu, pytest.raises(KeyboardInterrupt):
        train(table, tmp_path, recipe, splits=splits, say=said.append)
    assert gpu.operations and "Device: meta:0, training in float32." in said
    assert any("stage 1" in line for line in said)


def test_a_picture_far_from_the_training_data_gets_no_prediction(table, splits, tmp_path):
    train(table, tmp_path, tiny(backbones=["test_resnet"]), splits=splits)
    noise = np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype=np.uint8)
    Image.fromarray(noise).save(far := tmp_path / "far.png")
    rows = retinakit.predict(tmp_path / "model", [far, table.parent / "images/40.png"]).table
    assert list(rows["status"]) == ["not_fundus", "graded"] and rows["prediction"][0] == ""


def test_both_eyes_of_a_row_stay_in_one_split(table, tmp_path):
    rows = read(table)
    wide = rows[["label"]][::2].assign(Left=rows["image"][::2], Right=list(rows["image"][1::2]))
    options = {"image": ["Left", "Right"], "images": table.parent, "report": False}
    found = retinakit.train(wide, out=tmp_path, recipe=tiny(), **options).table
    assert set(found["patient"].value_counts()) == {2}
