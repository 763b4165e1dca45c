import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import timm
from PIL import Image

import retinakit
from retinakit.models.calibration import Calibration, Conformal
from retinakit.models.card import Card
from retinakit.models.outliers import OutlierTest, appearance
from retinakit.training.backbones import catalogue as backbones
from tests.batch_jobs import write_small_model
from tests.dicom_files import write_dicom
from tests.training.toy import chances, read, tiny, write_dataset


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("toy"), count=24)


@pytest.fixture(scope="module")
def model(table):
    splits = ["train"] * 12 + ["val"] * 6 + ["test"] * 6
    return retinakit.train(
        table, out=table.parent.with_name("run"), recipe=tiny(), splits=splits, report=False
    )


@pytest.fixture
def mixed(table, tmp_path):
    """A good photograph, a black one and a broken file."""
    Image.new("RGB", (96, 96)).save(tmp_path / "black.png")
    (tmp_path / "broken.jpg").write_text("no")
    return [table.parent / "images" / "0.png", tmp_path / "black.png", tmp_path / "broken.jpg"]


def test_what_cannot_be_judged_gets_a_reason_and_no_prediction(cli, model, mixed, tmp_path):
    code, printed = cli("predict", model, *mixed, "--out", tmp_path / "out")
    rows = read(tmp_path / "out" / "predictions.csv")
    assert code == 1 and "broken.jpg" in printed
    assert list(rows["status"]) == ["graded", "error", "error"]
    assert list(rows["prediction"]) == ["clear", "", ""] and "blank" in rows["reason"][1]
    assert cli("predict", model, *mixed, "--out", tmp_path / "out")[0] == 2


def test_a_dataframe_gives_a_dataframe_and_no_files(mixed, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := write_small_model(tmp_path / "small"))
    before = sorted(tmp_path.rglob("*"))
    written = retinakit.predict(folder, pd.DataFrame({"file": mixed, "patient": "007"}))
    table = written.table
    assert (written.path, sorted(tmp_path.rglob("*"))) == (None, before)
    assert list(table["patient"]) == ["007"] * 3
    assert list(table["p_c0"].between(0, 1)) == [True, False, False]
    assert set(table["model"]) == {f"small {Card.read(folder).fingerprint}"}


def test_a_picture_far_from_the_training_data_gets_no_prediction(tmp_path):
    folder, rng = write_small_model(tmp_path / "small"), np.random.default_rng(0)
    reddish = rng.normal((170, 80, 30), 5, (20, 16, 16, 3)).astype(np.uint8)
    test = OutlierTest.fit(*np.split(np.array(list(map(appearance, reddish))), 2))
    Card.read(folder).model_copy(update={"outliers": test}).write(folder)
    for name, colour in (("near", (170, 80, 30)), ("far", (30, 80, 170))):
        pixels = rng.normal(colour, 5, (16, 16, 3)).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    table = retinakit.predict(folder, [tmp_path / "near.png", tmp_path / "far.png"]).table
    assert list(table["status"]) == ["graded", "not_fundus"]
    assert table["prediction"][1] == "" and np.isnan(table["p_c0"][1])


def test_a_screener_predicts_through_its_quality_checks(mixed, example_photo, tmp_path):
    retinakit.predict("bundled", [example_photo, *mixed[1:]], out=tmp_path)
    rows = read(tmp_path / "predictions.csv")
    assert list(rows["status"][1:]) == ["not_fundus", "error"]
    assert list(rows["prediction"][1:]) == ["", ""] and float(rows["p_0.0"][0]) >= 0


def test_the_cards_calibration_is_applied(model, table, tmp_path):
    card, cooled = Card.read(model), tmp_path / "model"
    cooled.mkdir()
    (cooled / "encoder.onnx").write_bytes((model / "encoder.onnx").read_bytes())
    sets = Conformal(coverage=0.9, floors={"clear": 0, "pale": 2, "spotted": 0})
    calibration = Calibration(temperature=4, conformal=sets, fitted_on=["a:b"])
    card.model_copy(update={"calibration": calibration}).write(cooled)
    before, after = (
        retinakit.predict(folder, table, out=tmp_path / name).path
        for name, folder in (("before", model), ("after", cooled))
    )
    expected = chances(before) ** (1 / 4)
    np.testing.assert_allclose(chances(after), expected / expected.sum(1, keepdims=True), atol=1e-5)
    assert set(read(after)["conformal_set"]) == {"clear;spotted"}
    assert set(read(after)["fitted"]) == {"false"}
    assert set(read(after)["input_p_value"]) == {"7"} and read(after)["patient"][0] == "000"


def test_predicting_and_embedding_need_no_pytorch(model, table, tmp_path):
    script = (
        "import sys; sys.modules['torch'] = None; import retinakit\n"
        "_, model, table, out = sys.argv\n"
        "retinakit.predict(model, table, out=out); retinakit.embed(table, backbone=model, out=out)"
    )
    subprocess.run([sys.executable, "-c", script, model, table, tmp_path], check=True)
    assert len(read(tmp_path / "predictions.csv")) == 24
    assert len(pd.read_parquet(tmp_path / "embeddings.parquet")) == 24


def test_embeddings_keep_a_row_for_every_input(cli, mixed, tmp_path):
    assert cli("embed", *mixed, "--out", tmp_path)[0] == 1
    rows = pd.read_parquet(tmp_path / "embeddings.parquet")
    assert list(rows["image"]) == list(map(str, mixed))
    assert list(rows.filter(like="feature_").notna().all(axis=1)) == [True, False, False]
    assert list(rows["reason"] != "") == [False, True, True]


def test_embeddings_keep_their_columns_when_no_image_is_readable(model, mixed, tmp_path):
    rows = pd.read_parquet(retinakit.embed(mixed[1:], backbone=model, out=tmp_path).path)
    assert len(rows) == 2 and rows["feature_0"].isna().all()


def test_any_timm_model_embeds(model, table, tmp_path, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda x, **k: create(x, **k | {"pretrained": False}))
    # An earlier `train --out test_vit` is not the backbone.
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test_vit").symlink_to(model.parent)
    path = retinakit.embed(table, backbone="test_vit", out=tmp_path).path
    features = pd.read_parquet(path).filter(like="feature_")
    width = backbones.find_backbone("test_vit").network(1, 160).head.in_features
    assert features.drop_duplicates().shape == (24, width)


def test_slices_of_volumes_train_predict_and_embed(tmp_path):
    rng, lines = np.random.default_rng(0), ["image,label"]
    for number in range(8):
        volume = rng.integers(60, size=(3, 40, 64), dtype=np.uint8)
        volume[:, 10 : 14 + 16 * (number % 2)] += 150
        write_dicom(tmp_path / f"{number}.dcm", volume, "MONOCHROME2")
        lines.append(f"{number}.dcm,{number % 2}")
    (table := tmp_path / "labels.csv").write_text("\n".join(lines))
    splits, out = ["train"] * 4 + ["val"] * 2 + ["test"] * 2, tmp_path / "run"
    model = retinakit.train(table, out=out, recipe=tiny(), slices="all", splits=splits)
    assert Card.read(model).graphs["encoder"].preprocessing.method == "whole"
    assert list(read(out / "predictions.csv")["slice"]) == list("012012")

    (named := tmp_path / "named.csv").write_text("image,Slice\n6.dcm,0\n6.dcm,1\n6.dcm,2\n")
    again = retinakit.predict(model, named, out=tmp_path).path
    np.testing.assert_allclose(chances(again), chances(out / "predictions.csv")[:3], atol=1e-4)
    embedded = retinakit.embed(table, backbone=model, out=tmp_path).path
    assert list(pd.read_parquet(embedded)["slice"]) == [1] * 8
