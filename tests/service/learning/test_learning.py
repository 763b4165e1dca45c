import io
import zipfile

import pytest
from sqlalchemy import select, update

from retinakit.imaging.crop import load_field
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Model, Patient
from retinakit.tables.reading import read_table
from tests.service.support import Network, model_folder, photo


def hold_out(network, *identifiers):
    with network.programme.database.write() as session:
        session.execute(update(Patient).values(split="train"))
        session.execute(
            update(Patient).where(Patient.identifier.in_(identifiers)).values(split="test")
        )


def test_the_export_has_readers_labels_and_nothing_that_names_a_patient(network, tmp_path):
    shared = photo("1.0")
    network.sign("ada", network.upload("SECRET-1", right="1.0", left="0.0"), "1.1;27", "ungradable")
    network.sign("ada", network.upload("SECRET-1", left="7", visit="later"), "7")
    network.sign("ada", network.upload("SECRET-2", right=shared, left="7"), "6", "other", note="x")
    network.sign("ada", network.upload("SECRET-3", right=shared), "6")
    network.upload("unsigned", right="1.0")
    hold_out(network, "SECRET-3")

    archive = network["root"].submit("/admin/export").content
    assert b"SECRET" not in archive and b"VERDICT" not in archive
    zipfile.ZipFile(io.BytesIO(archive)).extractall(tmp_path / "export")
    table = read_table(tmp_path / "export" / "labels.csv")
    assert list(table.columns) == ["image", "patient", "eye", "split", "label"]
    assert sorted(map(tuple, table[["label", "eye", "split"]].to_numpy())) == [
        ("1.1;27", "right", "train"),
        ("6", "right", "test"),
        ("7", "left", "train"),
    ]
    assert table.groupby("patient")["split"].nunique().tolist() == [1, 1]
    assert all(load_field(tmp_path / "export" / image, 64).field for image in table["image"])


def test_a_model_is_switched_to_only_after_a_comparison_on_held_out_cases(
    network, new_network, tmp_path
):
    root, replica = network["root"], new_network(network.programme.data)
    for patient, model, reader in [("A", "4", "4"), ("B", "1.0", "0.0"), ("C", "blurred", "7")]:
        network.sign("ada", network.upload(patient, right=model, left="0.0"), reader, "0.0")
    trained_on = network.sign("ada", network.upload("D", right="4"), "4")
    hold_out(network, "A", "B", "C")
    card = (model_folder(tmp_path / "model", "blind") / "card.json").read_bytes()
    assert root.submit("/admin/models", {"files": ("../card.json", card)}).status_code == 422
    assert root.submit("/admin/models", {"files": ("card.json", card)}).status_code == 303
    (candidate,) = [model.id for model in network.rows(Model) if not model.active]

    assert root.submit("/admin/models/switch", model=candidate).status_code == 409
    root.submit("/admin/models/compare", model=candidate)
    (comparison,) = [model.comparison for model in network.rows(Model) if not model.active]
    figures = {
        side: [figure.partition(",")[0] for figure in comparison[side]["figures"].values()]
        for side in ("current", "candidate")
    }
    assert figures == {
        "current": ["100% (2 of 2)", "100% (1 of 1)", "0% (0 of 1)", "33% (1 of 3)"],
        "candidate": ["0% (0 of 2)", "0% (0 of 1)", "100% (1 of 1)", "0% (0 of 3)"],
    }
    assert "100% (2 of 2), 95% interval 34% to 100%" in root.get("/admin/models").text

    assert root.submit("/admin/models/switch", model=candidate).status_code == 303
    assert replica.upload("E", right="4")["images"][0]["model"] == candidate
    assert network.fetch(trained_on)["images"][0]["model"] == comparison["current"]["fingerprint"]
    assert root.submit("/admin/models/switch", model="bundled").status_code == 409


@pytest.mark.parametrize("database", ["sqlite"])
def test_an_empty_export_and_a_broken_model_are_refused(network):
    assert "nothing to export" in network["root"].submit("/admin/export").text
    assert (
        network["root"].submit("/admin/models", {"files": ("card.json", b"{")}).status_code == 422
    )
    assert len(network.rows(Model)) == 1


@pytest.mark.parametrize("database", ["postgres"])
def test_export_train_add_switch_erase_and_restore_in_one_run(
    cli, new_data, tmp_path, tmp_path_factory
):
    """With a real, tiny screener and no script."""
    from tests.training.tiny_screener import write_tiny_screener
    from tests.training.toy import read, write_dataset

    data, old = new_data(), write_tiny_screener(tmp_path_factory.mktemp("old"))

    def admin(*arguments, data=data):
        code, printed = cli("admin", *arguments, "--data", data)
        assert code == 0, printed
        return printed.strip()

    def adopt(folder):
        admin("model", "compare", model := admin("model", "add", folder))
        admin("model", "switch", model)
        return model

    adopt(old)
    (tmp_path / "toy").mkdir()
    rows = read(table := write_dataset(tmp_path / "toy", side=240))
    with Programme(data) as programme:
        network = Network(programme)
        for number, (image, label) in enumerate(zip(rows["image"], rows["label"], strict=True)):
            case = network.upload(f"P{number}", right=(table.parent / image).read_bytes())
            network.sign("ada", case, "0.0" if label == "clear" else "1.0")
        with programme.database.write() as session:
            for patient in session.scalars(select(Patient)):
                patient.split = ("train", "train", "val", "test")[int(patient.identifier[1:]) // 12]
        admin("export", "--out", tmp_path / "signed")
        training = ["--recipe", "screening", "--backbone", old, "--out", tmp_path / "new"]
        code, printed = cli("train", tmp_path / "signed", *training)
        assert code == 0, printed
        model = adopt(tmp_path / "new" / "model")
        admin("erase", "--site", "North", "--patient", "p0", "--yes")
        admin("backup", "--out", tmp_path / "backup.zip")

    admin("restore", tmp_path / "backup.zip", data=(copy := new_data("copy")))
    with Programme(copy) as programme:
        restored = Network(programme)
        assert {x.identifier for x in restored.rows(Patient)} == {
            f"P{n}" for n in range(1, len(rows))
        }
        assert len(restored.files()) == len(rows) - 1
        assert restored.upload("new", right=photo())["images"][0]["model"] == model
