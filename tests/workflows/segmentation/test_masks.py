import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import retinakit
from retinakit.datasets.segmentation import read_mask
from retinakit.errors import RetinakitError
from retinakit.models.card import Card
from retinakit.models.segmenter import Segmenter
from retinakit.training.segmentation.recipe import SegmentationRecipe

SHAPE = (80, 110)
SPLITS = ["train"] * 6 + ["val"] * 2 + ["test"] * 3


def tiny(steps=1, **changes):
    part = {"widths": [8, 8], "patch": 64, "batch": 3, "steps": steps, "learning_rate": 0.02}
    return SegmentationRecipe(
        task="segmentation", name="tiny", size=64, parts={"all": part}, **changes
    )


@pytest.fixture(scope="module", autouse=True)
def no_copies():
    """The drawn fields differ by little more than a turn, and would be found to be one eye."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("retinakit.workflows.train.dispatch.grouped", lambda dataset, _: dataset)
        yield


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Off-centre fields with a bright spot and a blue scar, which only some rows mark."""
    folder, rng, rows = tmp_path_factory.mktemp("data"), np.random.default_rng(0), []
    for number, split in enumerate(SPLITS):
        picture = cv2.circle(np.zeros((*SHAPE, 3), np.uint8), (60, 40), 38, (170, 90, 40), -1)
        row = {"image": f"{number}.png", "split": split, "camera": "ab"[number % 2]}
        angle = rng.uniform(0, 2 * np.pi)
        for name, colour, reach in (("spot", (250, 220, 150), 15), ("scar", (60, 100, 160), -15)):
            centre = round(60 + reach * np.cos(angle)), round(40 + reach * np.sin(angle))
            mask = cv2.circle(np.zeros(SHAPE, np.uint8), centre, int(rng.integers(6, 11)), 1, -1)
            picture[mask > 0] = colour
            if name == "spot" or number not in (0, 1, 2, 3, 10):
                row[f"{name}_mask"] = f"{number}-{name}.png"
                Image.fromarray(mask).save(folder / row[f"{name}_mask"])
        Image.fromarray(picture).save(folder / row["image"])
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def model(table):
    return retinakit.train(table, out=table.parent / "run", recipe=tiny(100))


def metrics_in(folder):
    text = (folder / "metrics.json").read_text()
    return json.loads(text, parse_float=lambda number: round(float(number), 9))


def test_training_learns_a_class_that_most_rows_leave_unknown(model):
    assert Card.read(model, any_task=True).classes == ["spot", "scar"]
    classes = metrics_in(model.parent)["per_class"]
    assert (classes["spot"]["images"], classes["scar"]["images"]) == (3, 2)
    assert min(each[name]["value"] for each in classes.values() for name in ("dice", "aupr")) > 0.8
    assert list(model.table["image"]) == ["8.png", "9.png", "10.png"]


def test_predicted_masks_score_as_they_did_in_training(cli, model, table, tmp_path):
    assert cli("predict", model, table, "--out", tmp_path / "drawn")[0] == 0
    rows = pd.read_csv(predictions := tmp_path / "drawn" / "predictions.csv")
    mask = np.asarray(Image.open(tmp_path / "drawn" / rows["spot_mask"][0]))
    assert (mask.shape, set(mask.ravel())) == (SHAPE, {0, 255})
    result = retinakit.evaluate(predictions, truth=table, by=["camera"], out=tmp_path / "scored")
    assert metrics_in(tmp_path / "scored")["per_class"] == metrics_in(model.parent)["per_class"]
    assert "Left out 8 train and val rows" in str(result)
    assert set(result.table["subset"]) == {"", "camera: a", "camera: b"}
    with pytest.raises(RetinakitError, match="--truth"):
        retinakit.evaluate(predictions)


def test_a_picture_without_masks_gets_a_reason_and_scores_zero(cli, model, table, tmp_path):
    Image.new("RGB", SHAPE[::-1]).save(tmp_path / "8.png")
    assert cli("predict", model, tmp_path / "8.png", "--out", tmp_path / "out")[0] == 1
    result = retinakit.evaluate(tmp_path / "out" / "predictions.csv", truth=table)
    assert result.metrics["per_class"]["spot"]["dice"]["value"] == 0


def test_a_resumed_run_equals_an_unbroken_one(table, tmp_path):
    def interrupt(line):
        if line.startswith("Step 55"):
            raise KeyboardInterrupt

    def train(name, say):
        return retinakit.train(table, out=tmp_path / name, recipe=tiny(55), report=False, say=say)

    with pytest.raises(KeyboardInterrupt):
        train("broken", interrupt)
    said = []
    resumed, whole = train("broken", said.append), train("whole", print)
    assert [line[:7] for line in said if line.startswith("Step")] == ["Step 55"]
    assert (resumed / "all.onnx").read_bytes() == (whole / "all.onnx").read_bytes()


def test_mask_columns_choose_the_recipe_and_minutes_cut_its_steps(table, tmp_path):
    model = retinakit.train(table, label="spot_mask", out=tmp_path, minutes=1e-6, report=False)
    card = Card.read(model, any_task=True)
    assert (card.classes, card.recipe["parts"]["masks"]["steps"]) == (["spot"], 1)


def test_sources_are_filtered_merged_and_credited(table, tmp_path):
    for name in ("marked", "healthy"):
        (tmp_path / name).symlink_to(table.parent)
    sources = {
        "marked": {"masks": {"any": ["spot_mask", "scar_mask"]}, "only": {"camera": ["a"]}},
        "healthy": {"absent": ["drusen"], "most": 2, "credit": "Us"},
    }
    model = retinakit.train(tmp_path, out=tmp_path / "out", recipe=tiny(1, sources=sources))
    card = Card.read(model, any_task=True)
    assert card.classes == ["any", "spot", "drusen"]
    assert [(x.images, x.credit) for x in card.training_data.values()] == [(3, ""), (2, "Us")]
    assert list(metrics_in(model.parent)["subsets"]["marked"]) == ["any"]


def test_faulty_masks_are_named_before_training(table, tmp_path):
    rows = pd.read_csv(table)
    Image.new("L", (10, 20)).save(tmp_path / "small.png")
    rows.loc[9, "spot_mask"] = str(tmp_path / "small.png")
    with pytest.raises(RetinakitError, match=r"row 9.*small.png is 10 x 20 pixels, not 110 x 80"):
        retinakit.train(rows, images=table.parent, out=tmp_path / "a", recipe=tiny())
    rows.loc[2, "spot_mask"] = "lost.png"
    with pytest.raises(RetinakitError, match=r"row 2: the spot_mask 'lost.png' does not exist"):
        retinakit.train(rows, images=table.parent, out=tmp_path / "b", recipe=tiny())


def test_commands_for_classifiers_refuse_the_model(cli, model, table, tmp_path):
    for arguments in (("explain", model, table), ("embed", table, "--backbone", model)):
        code, printed = cli(*arguments, "--out", tmp_path)
        assert code == 2 and "is a segmentation model" in printed


def test_the_bundled_model_draws_a_plausible_eye(example_photo, tmp_path):
    row = retinakit.predict("bundled-measuring", example_photo, out=tmp_path).table.iloc[0]
    vessel, artery, vein, disc, cup = (
        read_mask([tmp_path / row[f"{name}_mask"]])
        for name in ("vessel", "artery", "vein", "disc", "cup")
    )
    assert 0.04 < vessel.mean() < 0.15 and not ((artery | vein) & ~vessel).any()
    assert min(artery.sum(), vein.sum()) > 0.25 * vessel.sum()
    centre = np.argwhere(disc).mean(axis=0) / disc.shape
    assert centre == pytest.approx([0.46, 0.16], abs=0.03)
    assert 0 < cup.sum() < 0.6 * disc.sum() and disc[cup].all()


def test_a_cup_is_learnt_round_the_disc_from_masks_and_ratios(example_photo, tmp_path):
    (source := tmp_path / "eyes").mkdir()
    blank = np.zeros(Image.open(example_photo).size[::-1], np.uint8)
    Image.fromarray(cv2.circle(blank, (220, 650), 90, 1, -1)).save(source / "disc.png")
    shutil.copy(example_photo, source / "copy.jpg")
    (source / "labels.csv").write_text(
        "image,split,disc_mask,cup_mask,cdr\n"
        f"copy.jpg,train,disc.png,disc.png,\n{example_photo},train,,,0.4\n"
    )
    part = {"classes": ["disc", "cup"], "region": "disc", "patch": 64, "widths": [4, 4], "steps": 3}
    recipe = tiny().model_dump() | {"size": 256, "parts": {"disc": part}}
    recipe = SegmentationRecipe(**recipe | {"sources": {"eyes": {"cup_ratio": "cdr"}}})
    segmenter = Segmenter(retinakit.train(tmp_path, out=tmp_path / "out", recipe=recipe))
    square = np.full((256, 256, 3), 99, np.uint8)
    cup = segmenter.maps(square, np.array([[0.25, 0.25], [0.5, 0.5]]))["cup"]
    assert cv2.boundingRect((cup > 0).astype(np.uint8)) == (32, 32, 128, 128)
    assert segmenter.maps(square) == {} and segmenter.card.training_data["eyes"].images == 2
