import numpy as np
import pytest
from PIL import Image, ImageOps

import retinakit
from retinakit.tables.reading import read_table

MARKUP = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def data(tmp_path_factory, example_photo):
    folder = tmp_path_factory.mktemp("data")
    photo = ImageOps.contain(Image.open(example_photo), (400, 400))
    photo.save(folder / "a.jpg")
    ImageOps.mirror(photo).rotate(40).save(folder / "=copy.jpg")
    for seed, name in enumerate(("b.jpg", "c.jpg", "d.jpg")):
        blobs = np.random.default_rng(seed).integers(60, 200, (30, 30, 3), dtype=np.uint8)
        Image.fromarray(blobs).resize((300, 300)).save(folder / name)
    (folder / "labels.csv").write_text(
        "image,label,patient,split\n"
        "a.jpg,normal,1,train\n"
        f"=copy.jpg,{MARKUP},2,test\n"
        "b.jpg,normal,3,train\n"
        "c.jpg,drusen,3,val\n"
        "d.jpg,normal,4,train\n"
    )
    return folder


def test_copies_conflicts_and_leaks_are_written(cli, data, tmp_path):
    code, printed = cli("audit", data / "labels.csv", "--out", tmp_path)
    assert code == 0
    assert "conflicting labels: 1" in printed
    assert "a.jpg (train) and =copy.jpg (test)" in printed
    groups = read_table(tmp_path / "groups.csv")
    assert list(groups["image"]) == ["a.jpg", "=copy.jpg", "b.jpg", "c.jpg", "d.jpg"]
    assert list(groups["group"]) == ["0", "0", "1", "1", "2"]
    assert list(groups["conflict"] == "true") == [True, True, False, False, False]
    assert list(groups["leak"] == "true") == [True, True, True, True, False]
    assert list(read_table(tmp_path / "pairs.csv")["copy"]) == ["=copy.jpg"]
    assert cli("audit", data, "--out", tmp_path)[0] == 2
    assert cli("audit", data, "--out", tmp_path, "--overwrite", "--method", "phash")[0] == 0
    assert read_table(tmp_path / "pairs.csv").empty


def test_unreadable_files_are_listed_and_the_rest_is_audited(cli, data, tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"no picture")
    images = [data / "a.jpg", "broken.jpg", "gone.jpg", data / "a.jpg"]
    (tmp_path / "list.csv").write_text("\n".join(map(str, ["image", *images])))
    code, printed = cli("audit", tmp_path / "list.csv", "--out", tmp_path / "out")
    groups = read_table(tmp_path / "out" / "groups.csv")
    assert code == 1
    assert "Labels were not compared" in printed
    assert list(groups["group"]) == ["0", "1", "2", "0"]
    assert list(groups["error"] != "") == [False, True, True, False]


def test_the_report_shows_the_pairs_and_keeps_labels_as_text(browser, data, tmp_path):
    retinakit.audit(data, out=tmp_path)
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    pairs = [page.locator(f"#{name} .pair").count() for name in ("conflicts", "leaks", "copies")]
    assert pairs == [1, 2, 1]
    assert MARKUP in page.inner_text("#conflicts")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 8
    page.close()
