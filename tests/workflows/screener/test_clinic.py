import json

import pytest
import torch

import retinakit
from retinakit import RetinakitError
from retinakit.clinical.conditions import CLASS_COUNT, CONDITION_IDS
from retinakit.models.card import Card
from retinakit.training.backbones.catalogue import rebuild_network
from tests.training.tiny_screener import write_tiny_screener
from tests.training.toy import read, write_dataset

IDS = {"clear": "0.0", "pale": "1.0", "spotted": "1.0;27"}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return write_tiny_screener(tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = write_dataset(tmp_path_factory.mktemp("clinic"), side=240)
    rows = read(path)
    rows["split"] = ["train"] * 30 + ["val"] * 6 + ["test"] * 12
    rows.assign(label=rows["label"].map(IDS)).to_csv(path, index=False)
    return path


def test_a_screener_learns_the_clinics_conditions_and_keeps_the_rest(cli, old, table, tmp_path):
    code, printed = cli(
        "train", table, "--recipe", "screening", "--backbone", old, "--out", tmp_path
    )
    assert code == 0 and "Adapted classes: 0, 1, 27." in printed
    before, after = (rebuild_network(x).state_dict() for x in (old, tmp_path / "model"))
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed == ["head.weight", "head.bias"]
    assert (before["head.bias"] != after["head.bias"]).nonzero().flatten().tolist() == [0, 1, 27]

    encoder = Card.read(tmp_path / "model").graphs["encoder"]
    assert encoder.sha256 in (tmp_path / "model" / "selftest.json").read_text()

    was, now = read(tmp_path / "old.csv"), read(tmp_path / "predictions.csv")
    diseased = now["label"] != "0.0"
    assert "true" not in set(was["referable"]) and set(now["referable"][diseased]) == {"true"}
    assert {"overall", "old_against_new"} <= json.loads(
        (tmp_path / "metrics.json").read_text()
    ).keys()
    assert "Adapted classes" in (tmp_path / "report.html").read_text()
    photograph = table.parent / now["image"][diseased].iloc[0]
    assert retinakit.Screener(tmp_path / "model").screen(photograph).referable


def test_labels_of_the_clinics_own_go_through_a_mapping(old, table, tmp_path):
    options = {"out": tmp_path / "run", "recipe": "screening", "backbone": old}
    with pytest.raises(RetinakitError, match=r"row 6: '2' is not a condition id.*--mapping"):
        retinakit.train(table, label="grade", **options)
    (mapping := tmp_path / "mapping.csv").write_text(
        "source,column,value,present,absent,unknown,referable\nus,*,,,0.3 1,,\n"
        "us,grade,0,0.0,,,no\nus,grade,1,1.0,,,yes\nus,grade,2,1.1,,,yes\n"
    )
    model = retinakit.train(table, mapping=mapping, **options)
    before, after = (rebuild_network(x).head.weight for x in (old, model))
    moved = (before != after).any(dim=1).nonzero().flatten().tolist()
    assert moved == [0, 1, *(CLASS_COUNT + CONDITION_IDS.index(x) for x in ("1.0", "1.1"))]
    assert set(read(tmp_path / "run" / "predictions.csv")["label"]) == {"yes", "no"}
