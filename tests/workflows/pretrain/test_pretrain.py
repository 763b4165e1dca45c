import json
import os
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

pytest.importorskip("torch")

import retinakit
from retinakit import RetinakitError
from retinakit.imaging.preprocessing import Preprocessing
from retinakit.training.backbones.catalogue import find_backbone
from retinakit.training.pretraining import cost, session
from retinakit.training.pretraining.batches import UnlabelledBatches
from retinakit.training.pretraining.pictures import PictureCache
from retinakit.workflows.pretrain import cache as pretrain_cache
from retinakit.workflows.pretrain import run as pretrain_run
from retinakit.workflows.pretrain.corpus import collect_corpus
from tests.training import toy
from tests.training.meta_device import meta_gpu
from tests.training.toy import read, write_dataset
from tests.training.toy_pretraining import METHODS, losses, run, tiny

SMALL = ("--backbone", "test_vit", "--from-scratch", "--size", 48, "--epochs", 1)


@pytest.fixture(scope="module", autouse=True)
def in_float32():
    """Losses are compared more closely than bfloat16 allows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCELERATE_MIXED_PRECISION", "no")
        yield


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("data"), 24)


@pytest.fixture(scope="module")
def pretrained(table, tmp_path_factory):
    return run(table, tmp_path_factory.mktemp("mae"), tiny(epochs=2, monitored=24))


@pytest.fixture
def decoded(monkeypatch):
    """The name of each file that is preprocessed."""
    names, square = [], Preprocessing.square

    def noted(self, source):
        names.append(source.name)
        return square(self, source)

    monkeypatch.setattr(Preprocessing, "square", noted)
    return names


def names_in(*roots):
    corpus = collect_corpus(roots, slices="middle", label=None, ours=[])
    return {int(item.scan.input.path.stem) for item in corpus.items}


def test_the_report_has_the_loss_the_monitor_and_reconstructions(pretrained):
    page = (pretrained.folder / "report.html").read_text()
    for text in ("<h2>Loss", "Nearest-neighbour accuracy", "75% hidden", "score 0.333"):
        assert text in page
    assert page.count("data:image/webp") == 18
    history = read(pretrained.folder / "history.csv")
    assert list(history["step"][history["neighbour_accuracy"] != ""]) == ["0", "6"]
    assert not {"work", "cache"} & {path.name for path in pretrained.folder.iterdir()}


def test_the_result_is_a_backbone_for_train_embed_and_pretrain(pretrained, table, tmp_path):
    recipe = toy.tiny(images={"sizes": [48]})
    model = retinakit.train(table, out=tmp_path, backbone=pretrained, recipe=recipe, report=False)
    card = json.loads((model / "card.json").read_text())
    assert card["graphs"]["encoder"]["options"]["global_pool"] == "avg"
    features = [
        pd.read_parquet(retinakit.embed(table, out=tmp_path / name, backbone=x).path).iloc[:, 2:]
        for name, x in (("before", pretrained), ("after", model))
    ]
    np.testing.assert_allclose(*features, atol=1e-3)
    further = run(table, tmp_path / "on", tiny(backbone=str(pretrained), pretrained=True))
    assert losses(further)[0] < losses(pretrained)[0]
    with pytest.raises(RetinakitError, match="is an input"):
        retinakit.pretrain(table, out=pretrained, backbone=pretrained, overwrite=True)


def test_damaged_weights_are_named(pretrained, tmp_path):
    copy = shutil.copytree(pretrained, tmp_path / "copy")
    (copy / "encoder.safetensors").write_bytes(b"cut short")
    with pytest.raises(RetinakitError, match=r"encoder\.safetensors is missing or damaged"):
        find_backbone(str(copy))


def test_broken_files_are_skipped_and_listed(table, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(shutil.copytree(table.parent / "images", tmp_path / "images"))
    (tmp_path / "images" / "=cut.png").write_bytes(
        (table.parent / "images/0.png").read_bytes()[:99]
    )
    Image.new("RGB", (96, 96)).save("black.png")
    code, said = cli("pretrain", ".", *SMALL, "--out", "out")
    assert code == 1
    assert said.index("Expected time: about") < said.index("Skipping 2")
    assert "24 fundus photographs" in (tmp_path / "images/out/report.html").read_text()
    assert (tmp_path / "images/out/figures/loss.svg").read_bytes().startswith(b"<?xml")
    listed = (tmp_path / "images/out/skipped.csv").read_text()
    assert "'=cut.png,cannot be read" in listed
    assert "black.png,the picture is blank" in listed
    assert "add --overwrite" in cli("pretrain", ".", *SMALL, "--out", "out")[1]
    # Its own results are no images, though they lie in the folder.
    assert "Skipping 2 " in cli("pretrain", ".", *SMALL, "--out", "out", "--overwrite")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "byol"], "not one of dino, mae, moco, simclr, swav"),
        (["--epochs", 0], "epochs: Input should be greater than 0"),
        (["--accumulate", 0], "--accumulate must be 1 or more"),
        (["--batch", 32], "there are only 24"),
        (["--label", "grades"], "column named 'grades'"),
        (["--recipe", "absent.toml"], "absent.toml cannot be read"),
    ],
)
def test_unusable_arguments_cost_nothing(table, tmp_path, cli, arguments, message):
    code, said = cli("pretrain", table, *SMALL, *arguments, "--out", tmp_path / "out")
    assert (code, message in said) == (2, True), said
    assert not (tmp_path / "out").exists()


def test_too_little_memory_or_disk_is_refused(table, tmp_path, monkeypatch, decoded):
    with monkeypatch.context() as patch:
        patch.setattr(cost, "free_memory", lambda: 10**6)
        with pytest.raises(RetinakitError, match="smaller --backbone"):
            run(table, tmp_path, tiny())
    usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(RetinakitError, match="Make room"):
        run(table, tmp_path, tiny())
    assert not decoded


def test_grey_scans_are_kept_whole_and_masked_more(tmp_path):
    scans = np.random.default_rng(0).integers(256, size=(8, 40, 90), dtype=np.uint8)
    for number, scan in enumerate(scans):
        Image.fromarray(scan).save(tmp_path / f"{number}.png")
    said = []
    result = run(tmp_path, tmp_path / "out", tiny(modality="auto"), say=said.append)
    assert "85% hidden" in said[0]
    assert find_backbone(str(result)).preprocessing.method == "whole"


def test_val_and_test_rows_are_never_read(table, tmp_path, decoded):
    folder = shutil.copytree(table.parent, tmp_path / "sets" / "one")
    # Image 8 is of the same patient as image 9.
    splits = ["train"] * 9 + ["Test"] * 7 + ["validation"] * 8
    read(table).assign(split=splits).to_csv(folder / "labels.csv", index=False)
    assert run(folder / "labels.csv", tmp_path / "out", tiny(monitored=24)).images == 8
    assert sorted(decoded) == [f"{number}.png" for number in range(8)]
    for roots in ([folder], [folder.parent], [folder / "images", folder / "labels.csv"]):
        assert names_in(*roots) == set(range(8))
    read(table).assign(split=["", *splits[1:]]).to_csv(folder / "labels.csv", index=False)
    with pytest.raises(RetinakitError, match="row 2: split '' is not"):
        names_in(folder / "labels.csv")


def test_val_and_test_folders_are_left_out(tmp_path):
    for number, folder in enumerate(("train/a", "train/b", "Val/a", "more/test/b", "more")):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / f"{number}.png").write_bytes(b"")
    assert names_in(tmp_path) == {0, 1, 4}
    corpus = collect_corpus([tmp_path / "train"], slices="middle", label=None, ours=[])
    assert list(corpus.labels.values()) == ["a", "b"]


def test_a_table_that_cannot_be_followed_lets_no_test_image_in(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("1_left", "1_right", "2_left", "2_right"):
        (tmp_path / "images" / f"{name}.png").write_bytes(b"")
    (tmp_path / "labels.csv").write_text("photo of,split\nfirst,test\n")
    with pytest.raises(RetinakitError, match="may hold out test images"):
        names_in(tmp_path)
    (tmp_path / "labels.csv").write_text("image,split\nmoved/1_left.jpg,test\n")
    corpus = collect_corpus([tmp_path], slices="middle", label=None, ours=[])
    assert [item.scan.input.path.stem for item in corpus.items] == ["2_left", "2_right"]


def test_the_cache_resumes_and_follows_the_files(table, tmp_path, monkeypatch, decoded):
    folder, add = shutil.copytree(table.parent / "images", tmp_path / "images"), PictureCache.add

    def interrupted(self, jpegs):
        add(self, jpegs)
        raise KeyboardInterrupt

    monkeypatch.setattr(pretrain_cache, "_PER_SAVE", 10)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PictureCache, "add", interrupted)
        run(folder, tmp_path / "out", tiny(), cache=tmp_path / "cache")
    saved = sorted(path.name for path in folder.iterdir())[:10]
    shutil.copy(folder / "9.png", folder / saved[0])
    decoded.clear()
    assert run(folder, tmp_path / "out", tiny("simclr"), cache=tmp_path / "cache").images == 24
    assert (len(decoded), set(decoded) & set(saved)) == (15, {saved[0]})
    assert (tmp_path / "cache" / "pictures.sqlite").exists()


@pytest.mark.parametrize("method", ["mae", "swav", "dino"])
def test_a_resumed_run_equals_an_unbroken_one(method, table, tmp_path, monkeypatch):
    recipe, made, make = tiny(method, epochs=2, monitored=12), [], UnlabelledBatches.__call__
    run(table, tmp_path / "whole", recipe)

    def interrupted_once(self, number):
        made.append(number)
        if len(made) == 5:
            raise KeyboardInterrupt
        return make(self, number)

    monkeypatch.setattr(UnlabelledBatches, "__call__", interrupted_once)
    monkeypatch.setattr(pretrain_run, "_SECONDS_PER_CHECKPOINT", 1e-9)
    monkeypatch.setattr(pretrain_run, "_CHECKPOINT_BYTES_A_SECOND", 1e30)
    with pytest.raises(KeyboardInterrupt):
        run(table, tmp_path / "broken", recipe)
    with pytest.raises(RetinakitError, match="another recipe or other data"):
        run(table, tmp_path / "broken", tiny(method))
    run(table, tmp_path / "broken", recipe)
    assert made == [0, 1, 2, 3, 4, 4, 5]
    for name in ("history.csv", "encoder.safetensors"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_accumulating_gives_the_loss_of_one_pass(pretrained, table, tmp_path):
    run(table, tmp_path, tiny(epochs=2), accumulate=4)
    assert losses(tmp_path) == pytest.approx(losses(pretrained), rel=1e-5)


def test_divergence_is_an_error_and_not_a_backbone(table, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "warm_up_then_cosine", lambda *_, **__: 1e30)
    with pytest.raises(RetinakitError, match="diverged"):
        run(table, tmp_path, tiny())
    assert not (tmp_path / "backbone.json").exists()


# SimCLR's loss indexes by a mask, which the meta device cannot do.
@pytest.mark.parametrize("method", ["mae", "swav", "dino", "moco"])
def test_pretraining_keeps_every_tensor_on_the_gpu(method, table, tmp_path):
    with meta_gpu() as gpu:
        run(table, tmp_path, tiny(method, batch=24, monitored=4))
    assert gpu.operations and len(losses(tmp_path)) == 1


TWO_PROCESSES = """
import multiprocessing, os, socket, sys
contacts = []
watched = ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, details: event in watched and contacts.append(details))

from tests.training.toy_pretraining import METHODS, run, tiny

assert os.environ["LIGHTLY_DID_VERSION_CHECK"] == "True" and "lightly" in sys.modules
table, out = sys.argv[1:]


def work(rank):
    os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    for method in METHODS:
        run(table, f"{out}/{method}", tiny(method, monitored=4), accumulate=1 + (method == "mae"))
    os.environ["ACCELERATE_MIXED_PRECISION"] = "bf16"
    for method in ("mae", "moco"):
        run(table, f"{out}/{method}-bf16", tiny(method))
    assert not contacts, contacts


with socket.create_server(("127.0.0.1", 0)) as free:
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free.getsockname()[1]))
# As a launcher would, but importing PyTorch once and not three times.
processes = [multiprocessing.get_context("fork").Process(target=work, args=[x]) for x in "01"]
for process in processes:
    process.start()
for process in processes:
    process.join()
assert not contacts, contacts
assert not any(process.exitcode for process in processes)
"""


def test_two_processes_give_the_loss_of_one_and_contact_nobody(table, tmp_path, request):
    # One thread each: another number rounds differently, which large steps magnify.
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    settings = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    finished = subprocess.run(
        [sys.executable, "-c", TWO_PROCESSES, table, tmp_path / "two"],
        env=os.environ | settings | {"LIGHTLY_DID_VERSION_CHECK": "False"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("Expected time") == 7
    for method in METHODS:
        one = losses(run(table, tmp_path / method, tiny(method)))
        assert losses(tmp_path / "two" / method) == pytest.approx(one, rel=1e-4), method
        assert find_backbone(str(tmp_path / "two" / method)).network(1, 48)
    for method in ("mae", "moco"):
        halved, whole = (losses(tmp_path / "two" / f"{method}{x}") for x in ("-bf16", ""))
        assert halved != whole
        assert halved == pytest.approx(whole, rel=0.1)


STUDY = """
data = "labels.csv"
unlabelled = ["images"]
statistics = { draws = 20 }
changes = { images = { sizes = [48] } }

[pretrain]
"Masked <b>" = { backbone = "test_vit", pretrained = false, size = 48, epochs = 1, monitored = 0 }
"""


def test_a_study_pretrains_on_its_training_rows_alone(pretrained, table, tmp_path, monkeypatch):
    folder, said = shutil.copytree(table.parent, tmp_path / "data"), []
    splits = ["train"] * 12 + ["val"] * 6 + ["test"] * 4
    read(table)[:22].assign(split=splits).to_csv(folder / "labels.csv", index=False)
    shutil.copy(folder / read(table)["image"][21], folder / "images" / "renamed.png")
    (folder / "study.toml").write_text(f"backbones = [{str(pretrained)!r}]{STUDY}")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    for _ in range(2):
        result = retinakit.benchmark(folder / "study.toml", out=tmp_path / "out", say=said.append)
    assert list(result.models)[:2] == [str(pretrained), "Masked <b>"]
    assert said.count("  Finished earlier.") == 3
    [own] = (tmp_path / "out" / "pretrained").iterdir()
    # The 12 training rows, and the 2 unlisted images that are no copy of a test image.
    assert [x.images for x in find_backbone(str(own)).training_data.values()] == [12, 2]
