import shutil

import numpy as np
import pytest
from PIL import Image

import retinakit
from retinakit.models.card import Card
from tests.attribution.spots import peak, photograph, write_folder
from tests.dicom_files import write_dicom
from tests.training.meta_device import meta_gpu
from tests.training.toy import read, tiny, write_dataset

# In the frame below, whose field of 200 px starts at 90, 20.
PLACES = {"blue": (90 + 60, 20 + 80), "green": (90 + 140, 20 + 124)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("spots") / "model", "resnet")


@pytest.fixture
def photo(tmp_path):
    field = photograph({"blue": (0.3, 0.4), "green": (0.7, 0.62)}, 200)
    exif = Image.Exif()
    exif[0x010E] = "patient 4711"
    image = Image.fromarray(np.pad(field, ((20, 20), (90, 30), (0, 0))))
    image.save(tmp_path / "eye.jpg", exif=exif, comment="patient 4711", quality=98)
    return tmp_path / "eye.jpg"


def changed(model, folder, **fields):
    shutil.copytree(model, folder)
    Card.read(model).model_copy(update=fields).write(folder)
    return folder


def explained(model, paths, out, **options):
    retinakit.explain(model, paths, out=out, **options)
    return read(out / "explanations.csv"), read(out / "maps.csv")


def assert_marks_the_spots(out, maps):
    assert list(maps["class"]) == list(PLACES)
    for name, place in zip(maps["map"], PLACES.values(), strict=True):
        shares = np.load(out / name)
        assert shares.shape == (240, 320) and np.hypot(*(peak(shares) - place)) < 35


def test_the_predicted_classes_are_drawn_on_the_photograph(model, photo, tmp_path):
    rows, maps = explained(model, photo, out := tmp_path / "out")
    assert list(rows.loc[0, ["prediction", "classes"]]) == ["blue;green"] * 2
    assert rows["method"][0] == "expected-gradients"
    assert_marks_the_spots(out, maps)
    with Image.open(path := out / maps["overlay"][0]) as overlay, Image.open(photo) as original:
        assert not overlay.info and b"4711" not in path.read_bytes()
        difference = np.asarray(overlay)[:240, :320] != np.asarray(original)
    assert difference[100, 150].any() and not difference[:, :85].any()


@pytest.mark.parametrize(
    ("kinds", "preprocessing", "method"),
    [
        (["registers"], {}, None),
        (["registers"], {}, "grad-cam"),
        (["resnet", "pooled"], {"zoom": 1.15, "views": "six"}, "grad-cam"),
    ],
)
def test_transformers_and_ensembles_are_explained(kinds, preprocessing, method, photo, tmp_path):
    folder = write_folder(tmp_path / "model", *kinds, **preprocessing)
    _, maps = explained(folder, photo, out := tmp_path / "out", method=method, classes=list(PLACES))
    assert_marks_the_spots(out, maps)


@pytest.mark.parametrize(
    ("kind", "method"), [("resnet", "deepshap"), ("resnet", "grad-cam"), ("pooled", "relprop")]
)
def test_explaining_keeps_every_tensor_on_the_gpu(kind, method, photo, tmp_path):
    folder = write_folder(tmp_path / "model", kind)
    with meta_gpu() as gpu:
        rows, _ = explained(folder, photo, tmp_path / "out", method=method, classes="blue")
    assert gpu.operations and rows["method"][0] == method


def test_deepshap_still_adds_up_over_members_views_and_placing(photo, tmp_path):
    folder = write_folder(tmp_path / "model", "resnet", "resnet", zoom=1.15, views="flips")
    _, maps = explained(folder, photo, out := tmp_path / "out", method="deepshap", classes="blue")
    row = maps.iloc[0]
    gained = float(row["score"]) - float(row["reference_score"])
    assert gained > 0.5 and np.load(out / row["map"]).sum() == pytest.approx(gained, rel=1e-3)
    assert float(row["total"]) == pytest.approx(gained, rel=1e-3) and float(row["outside"]) == 0


def test_a_background_replaces_the_blurred_references(cli, model, photo, tmp_path):
    options = ["--method", "expected-gradients", "--steps", 2, "--class", "green"]
    assert cli("explain", model, photo, "--out", tmp_path, *options, "--background", photo)[0] == 0
    [row] = read(tmp_path / "maps.csv").to_dict("records")
    assert row["score"] == row["reference_score"] and not np.load(tmp_path / row["map"]).any()


@pytest.mark.parametrize(
    ("task", "label"),
    [
        ("binary", "sick"),
        ("multiclass", "label"),
        pytest.param("ordinal", "grade", marks=pytest.mark.slow),
        ("regression", "age"),
    ],
)
def test_what_train_writes_is_explained_as_predict_answers(task, label, tmp_path):
    table, splits = write_dataset(tmp_path, count=18), ["train", "val", "test"]
    options = {"recipe": tiny(), "report": False, "splits": np.repeat(splits, 6).tolist()}
    folder = retinakit.train(table, out=tmp_path / "run", label=label, task=task, **options)
    images = [tmp_path / "images" / f"{number}.png" for number in (12, 16)]
    rows, maps = explained(folder, images, tmp_path / "out")
    expected = read(retinakit.predict(folder, images, out=tmp_path).path)["prediction"]
    assert list(rows["prediction"]) == list(expected)
    if task == "regression":
        assert list(maps["class"]) == ["value"] * 2
        np.testing.assert_allclose(maps["score"].astype(float), expected.astype(float), rtol=1e-3)
    else:
        assert list(maps["class"]) == list(expected)


def test_a_multi_label_model_that_calls_nothing_shows_its_likeliest(model, tmp_path):
    Image.fromarray(photograph({}, 96)).save(clear := tmp_path / "clear.png")
    rows, maps = explained(model, clear, tmp_path / "out")
    assert rows["prediction"][0] == "" and len(maps) == 1 and float(maps["probability"][0]) < 0.5


def test_each_slice_of_a_volume_gets_its_own_map(tmp_path):
    folder = write_folder(tmp_path / "model", "resnet", method="whole-clahe")
    volume = np.random.default_rng(0).integers(255, size=(3, 40, 100), dtype=np.uint8)
    write_dicom(scan := tmp_path / "scan.dcm", volume, "MONOCHROME2")
    rows, maps = explained(folder, scan, out := tmp_path / "out", slices="all", classes="blue")
    found = [np.load(out / name) for name in maps["map"]]
    assert list(rows["slice"]) == list("012") and {x.shape for x in found} == {(40, 100)}
    assert len({x.tobytes() for x in found}) == 3


def test_names_neither_collide_nor_leave_the_folder(model, photo, tmp_path):
    names = ["=a/../b;c", "=A\\..\\b;c"]
    folder = changed(model, tmp_path / "model", classes=names)
    for place in ("one", "two"):
        (tmp_path / "in" / place).mkdir(parents=True)
        shutil.copy(photo, tmp_path / "in" / place / f"{'眼' * 80}.jpg")
    rows, maps = explained(folder, tmp_path / "in", out := tmp_path / "out")
    assert len(rows) == 2 and list(maps["class"]) == [f"'{name}" for name in names] * 2
    assert len({path.name.casefold() for path in (out / "overlays").iterdir()}) == 4
    assert all((out / name).is_file() for cell in rows["overlays"] for name in cell.split(";"))


def test_failed_inputs_keep_their_rows_and_earlier_results_are_safe(cli, model, photo, tmp_path):
    Image.new("RGB", (96, 96)).save(black := tmp_path / "black.png")
    (broken := tmp_path / "broken.jpg").write_text("no")
    code, printed = cli("explain", model, broken, photo, black, "--out", out := tmp_path / "out")
    rows = read(out / "explanations.csv")
    assert code == 1 and "broken.jpg" in printed and "blank" in rows["reason"][2]
    assert list(rows["status"]) == ["error", "graded", "error"]
    assert list(rows["overlays"] != "") == [False, True, False]
    assert cli("explain", model, photo, "--out", out)[0] == 2
    code, printed = cli("explain", model, out / "overlays", "--out", out, "--overwrite")
    assert code == 2 and "where results go" in printed and len([*out.glob("overlays/*")]) == 2
    (out / "overlays" / "mine.png").touch()
    assert cli("explain", model, photo, "--out", out, "--overwrite", "--class", "blue")[0] == 0
    assert sorted(x.stem for x in out.glob("overlays/*")) == ["0001-eye-1-blue", "mine"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classes": "bleu"}, "Did you mean 'blue'"),
        ({"method": "lime"}, "not one of cam"),
        ({"method": "relprop"}, "RELPROP cannot explain shallow_resnet"),
        ({"method": "cam", "background": "eye.jpg"}, "--background is for"),
        ({"method": "deepshap", "background": "broken.jpg"}, "background picture broken.jpg"),
        ({"steps": 0}, "--steps"),
        ({"max_side": 0}, "--max-side"),
    ],
)
def test_unusable_arguments_write_nothing(options, cause, model, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.jpg").write_text("no")
    with pytest.raises(retinakit.RetinakitError, match=cause):
        retinakit.explain(model, photo, out="out", **options)
    assert not (tmp_path / "out").exists()


def test_the_screener_explains_only_what_it_grades(screener, example_photo, tmp_path):
    with Image.open(example_photo) as image:
        image.convert("L").save(grey := tmp_path / "grey.jpg")
        image.point(lambda value: value // 12).save(dark := tmp_path / "dark.jpg")
    rows, maps = explained("bundled", [example_photo, grey, dark], tmp_path, max_side=300)
    result = screener.screen(example_photo)
    assert list(maps["class"]) == [finding.id for finding in result.findings]
    assert rows["status"][1] == "not_fundus" and rows["status"][2] == screener.screen(dark).status
    assert list(rows["overlays"] != "") == list(rows["status"] == "graded")
    expected = result.probabilities[maps["class"][0]]
    assert float(maps["probability"][0]) == pytest.approx(expected, rel=1e-3)
    shares = np.load(tmp_path / maps["map"][0])
    assert max(shares.shape) == 300 and shares.max() > 0
