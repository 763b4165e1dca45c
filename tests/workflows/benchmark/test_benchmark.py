import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import retinakit
from retinakit import RetinakitError
from retinakit.datasets.dataset import read_dataset
from retinakit.training.backbones.catalogue import find_backbone
from retinakit.workflows.benchmark import runs as benchmark_runs
from retinakit.workflows.benchmark.study import STUDIES, Study, read_study
from tests.training.toy import read, write_dataset

STUDY = """
data = "own/labels.csv"
backbones = ["test_convnext", "test_resnet"]
folds = 2
fractions = [0.5]
external = { abroad = "abroad/labels.csv" }
statistics = { draws = 20 }

[changes]
pretrained = false
images = { sizes = [32] }
split = { test = 0.25 }
stages = [{ epochs = 2, batch = 8, learning_rate = 1e-3, head_learning_rate = 1e-3 }]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_dataset(folder / "own", 48)
    write_dataset(folder / "abroad", 7, seed=1)
    shutil.copy(folder / "own/images/0.png", folder / "abroad/images/6.png")
    (folder / "study.toml").write_text(STUDY)
    return folder


def test_an_interrupted_study_goes_on_to_one_report(folder, monkeypatch, cli):
    out, trained, train = folder / "out", [], benchmark_runs.train

    def interrupted_once(*arguments, out, **options):
        trained.append(out)
        if len(trained) == 3:
            raise KeyboardInterrupt
        return train(*arguments, out=out, **options)

    monkeypatch.setattr(benchmark_runs, "train", interrupted_once)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    with pytest.raises(KeyboardInterrupt):
        retinakit.benchmark(folder / "study.toml", out=out)
    code, printed = cli("benchmark", folder / "study.toml", "--out", out)
    assert code == 0 and "\nsoft vote: " in printed
    assert (len(trained), len(set(trained))) == (9, 8)

    metrics = json.loads((out / "metrics.json").read_text())
    assert list(metrics["models"]) == ["test_convnext", "test_resnet", "soft vote"]
    assert metrics["ensemble"]["weighted_by"] == "validation F1"
    model = metrics["models"]["test_resnet"]
    tables = [read(path) for path in out.glob("runs/test_resnet/fold-?/predictions.csv")]
    accuracy = np.mean([table["label"] == table["prediction"] for table in tables])
    assert model["overall"]["accuracy"]["value"] == pytest.approx(accuracy)
    assert (model["n"], model["independent_units"]) == (12, 6)
    assert metrics["external"]["abroad"]["models"]["test_resnet"]["n"] == 6
    assert list(metrics["label_efficiency"]["test_resnet"]) == ["0.5", "1"]
    page = (out / "report.html").read_text()
    assert "that are copies of the study" in page
    for title in ("Paired tests", "External test: abroad", "Label efficiency", "Convergence"):
        assert f"<h2>{title}</h2>" in page

    changed = folder / "changed.toml"
    changed.write_text(STUDY.replace("fractions = [0.5]", "").replace("test_resnet", "test_vit"))
    assert "add --overwrite" in cli("benchmark", changed, "--out", out)[1]

    def gated(*_, **__):
        raise RetinakitError("its weights are gated")

    monkeypatch.setattr(benchmark_runs, "train", gated)
    assert cli("benchmark", changed, "--out", out, "--overwrite")[0] == 1
    assert "Left out test_vit: its weights are gated" in (out / "report.html").read_text()


def test_runs_share_one_holdout_and_never_divide_a_patient(folder, tmp_path):
    study = Study(name="", backbones=["resnet18"], folds=3, fractions=[0.5])
    dataset = read_dataset(folder / "own")
    dataset = benchmark_runs.with_holdout(dataset, study.recipes(folder)["resnet18"], tmp_path)
    splits = np.array([run.splits for run in benchmark_runs.plan_runs(study, dataset, 0)])
    whole, halves = splits[:3], splits[3:]
    held = dataset.table["split"].to_numpy() == "test"
    assert ((splits == "test") == held).all()
    assert ((whole == "val").sum(axis=0) == ~held).all()
    assert (splits[:, ::2] == splits[:, 1::2]).all()
    assert ((halves == whole) | ((halves == "") & (whole == "train"))).all()
    assert (halves == "train").sum() / (whole == "train").sum() == pytest.approx(0.5, abs=0.1)


def test_a_patient_in_a_given_holdout_is_not_trained_on(folder, tmp_path):
    study = Study(name="", backbones=["resnet18"], folds=2)
    dataset = read_dataset(folder / "own")
    leaky = replace(dataset, table=dataset.table.assign(split=["test"] * 7 + ["train"] * 41))
    sealed = benchmark_runs.with_holdout(leaky, study.recipes(folder)["resnet18"], tmp_path)
    assert [run.splits[6:8] for run in benchmark_runs.plan_runs(study, sealed, 0)] == [
        ["test", ""]
    ] * 2
    assert "1 image(s), such as images/7.png" in sealed.notes[-1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("test_resnet", "resnet5O", "Did you mean resnet50"),
        ("folds = 2", "folds = 2\nseeds = [1]", "folds or seeds"),
        ("folds = 2", "fold = 2", "fold: Extra inputs"),
        ("abroad/", "own/", "is no external set"),
        ("draws = 20", 'by = ["sex"]', "no column 'sex'"),
    ],
)
def test_a_faulty_study_is_refused_before_any_work(folder, tmp_path, old, new, message):
    (folder / "faulty.toml").write_text(STUDY.replace(old, new))
    with pytest.raises(RetinakitError, match=message):
        retinakit.benchmark(folder / "faulty.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted(STUDIES.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_studies_name_known_recipes_and_backbones(path):
    study, folder = read_study(path)
    for name, recipe in study.recipes(folder).items():
        assert recipe.backbones == [name]
        assert find_backbone(name, pretrained=False).architecture
    for recipe in study.pretraining_recipes(folder).values():
        assert find_backbone(recipe.backbone, pretrained=False).architecture
