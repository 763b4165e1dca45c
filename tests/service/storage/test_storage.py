import os
import sqlite3
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import select, text

from retinakit.errors import RetinakitError
from retinakit.service.access.actors import COMMAND_LINE
from retinakit.service.backup import back_up, restore
from retinakit.service.cases.erasure import erase_patient
from retinakit.service.errors import ConflictError, UnavailableError
from retinakit.service.learning.models import add_model
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Base, Case, Login, Patient, Reading, Site
from tests.service.support import ScriptedScreener, eventually, model_folder, photo

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


def test_the_migrations_build_the_schema(network):
    with network.programme.database.read() as session:
        context = MigrationContext.configure(session.connection())
        assert compare_metadata(context, Base.metadata) == []


def test_a_newer_database_is_refused(network):
    with network.programme.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(RetinakitError, match="newer retinakit"):
        Programme(network.programme.data)


def stored_bytes(programme):
    return b"".join(path.read_bytes() for path in programme.data.rglob("*") if path.is_file())


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("retinakit.service.storage.database._PATIENCE_SECONDS", 0.1)


def test_erasure_leaves_no_trace_and_spares_everyone_else(network):
    case = network.upload("ERASE-ME", right="1.0", name="Erasmus Gone", note="erasable remark")
    network.sign("ada", case, "1.0", note="erasable reading")
    network.upload("ERASE-ME", left="0.0", visit="later")
    kept = network.upload("KEPT", right="1.0")
    network.upload("KEPT", right="1.0", api=network.south_api)

    def erase(site, patient, again=None):
        fields = {"site": site, "patient": patient, "again": again or patient}
        response = network["root"].submit("/admin/erase", **fields)
        return (
            network["root"].get(response.headers["location"]) if response.is_redirect else response
        )

    network.mend(case, "swap", reason="Erasmus turned round")
    network["nurse"].search("/cases", "Erasmus")
    asked = network["root"].submit("/admin/erase/preview", site="North", patient="erase-me")
    preview = network["root"].get(asked.headers["location"]).text
    assert "Erasmus Gone" in preview and preview.count("The visit of") == 2
    assert erase("North", "KEPT", "KETP").status_code == 422
    assert "Erased, with 2 cases" in erase("North", "ERASE-ME").text
    assert "Erased, with 1 case" in erase("South", "KEPT").text
    assert erase("North", "ERASE-ME").status_code == 404
    assert [row.id for row in network.rows(Case)] == [kept["id"]]
    assert len(network.rows(Patient)) == len(network.files()) == 1 and not network.rows(Reading)
    stored = stored_bytes(network.programme)
    assert not any(trace in stored for trace in (b"ERASE-ME", b"Erasmus", b"erasable"))


@sqlite_only
def test_erasure_outwaits_a_backup_and_holds_up_no_upload(network):
    network.upload("ERASE-ME", right="1.0")
    with ThreadPoolExecutor() as pool:
        with network.programme.database.read() as backing_up:
            backing_up.scalars(select(Case.id)).all()
            erasing = pool.submit(
                erase_patient, network.programme, COMMAND_LINE, "North", "ERASE-ME"
            )
            eventually(lambda: not network.files())
            network.upload("KEPT", right="1.0")
            assert not erasing.done()
        assert erasing.result() == 1
    assert b"ERASE-ME" not in stored_bytes(network.programme)


@sqlite_only
def test_erasure_admits_the_traces_that_a_reader_keeps(impatient, network):
    network.upload("ERASE-ME", right="1.0")
    with network.programme.database.read() as session:
        session.scalars(select(Case.id)).all()
        with pytest.raises(ConflictError, match="traces remain"):
            erase_patient(network.programme, COMMAND_LINE, "North", "ERASE-ME")
    network.programme.database.engine.dispose()  # as when the service stops
    assert b"ERASE-ME" not in stored_bytes(network.programme)


def test_a_new_folder_waits_for_another_command_that_is_creating_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "service.sqlite", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        (release := threading.Timer(0.2, other.rollback)).start()
        with Programme(tmp_path) as programme, programme.database.read() as session:
            assert session.scalar(text("PRAGMA journal_mode")) == "wal"
        release.join()


@sqlite_only
def test_a_busy_database_asks_the_clinic_to_try_again(impatient, network):
    database = network.programme.database
    with closing(sqlite3.connect(network.programme.data / "service.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert network.post(right="0.0").status_code == 503
    with database.write():
        assert network.post(right="0.0").status_code == 503
    with ExitStack() as readers:
        with pytest.raises(UnavailableError, match="busy"):
            for _ in range(100):
                readers.enter_context(database.read())
        assert network.browser().get("/healthz").status_code == 503
    assert not network.files() and network.upload(right="0.0")


@pytest.mark.parametrize("database", ["postgres"])
def test_a_frozen_replica_is_cut_off_and_a_slow_one_is_not_waited_for(
    network, new_network, monkeypatch
):
    frozen = new_network(network.programme.data).programme.database
    monkeypatch.setattr("retinakit.service.storage.database._PATIENCE_SECONDS", 1)
    with pytest.raises(UnavailableError), frozen.write() as session:
        session.execute(text("UPDATE sites SET letterhead = 'never committed'"))
        assert network.upload(right="4")["outcome"] == "refer"
    assert not any(site.letterhead for site in network.rows(Site))
    with frozen.write(slow=True):
        assert network.post("P2", right="4").status_code == 503


@sqlite_only
def test_on_macos_an_upload_is_flushed_to_the_drive(network, monkeypatch):
    commands = []
    monkeypatch.setattr("retinakit.service.storage.vault.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda _, command: commands.append(command))
    network.upload(right="0.0")
    assert commands == [51] * 3  # the file, its folder and that folder's parent
    with network.programme.database.read() as session:
        assert session.scalar(text("PRAGMA fullfsync")) == 1


def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / "service.sqlite").write_bytes(b"not SQLite" * 100)
    with pytest.raises(UnavailableError, match="not a database"):
        Programme(tmp_path)


@pytest.mark.parametrize(("kind", "options"), [("nfs4", "rw"), ("NTFS", "rw,remote")])
def test_sqlite_is_refused_on_a_network_drive(tmp_path, monkeypatch, kind, options):
    mounts = [
        SimpleNamespace(mountpoint=str(tmp_path / "share"), fstype=kind, opts=options),
        SimpleNamespace(mountpoint=tmp_path.anchor, fstype="ext4", opts="rw"),
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    with pytest.raises(RetinakitError, match="network drive"):
        Programme(tmp_path / "share" / "data")
    with Programme(tmp_path / "shared"):
        assert [path.name for path in tmp_path.iterdir()] == ["shared"]


def test_a_crash_leaves_no_stray_file_and_loses_no_stored_one(network):
    vault = network.programme.vault
    stored = network.upload(right="0.0")["images"][0]["id"]
    for stray in ("old-stray", "in-flight"):
        vault.path(stray).parent.mkdir()
        vault.path(stray).write_bytes(photo())
    vault.unsettle([stored, "old-stray", "in-flight"])
    for old in (stored, "old-stray"):
        os.utime(network.programme.data / "unsettled" / old, (0, 0))
    vault.settle_abandoned()
    assert {path.name for path in network.files()} == {stored, "in-flight"}


def contents(programme):
    with programme.database.read() as session:
        tables = {
            table.name: session.execute(select(table).order_by(*table.primary_key)).all()
            for table in Base.metadata.sorted_tables
            if table.name not in ("logins", "events")
        }
    paths = (*programme.data.glob("photographs/*/*"), *programme.data.glob("models/*/*"))
    return tables, {path.relative_to(programme.data): path.read_bytes() for path in paths}


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_a_backup_restores_into_either_database(
    new_network, new_data, tmp_path, monkeypatch, target
):
    network = new_network(fields_per_eye=2)
    signed = network.sign("ada", network.upload(right="1.0", name="张伟"), "1.1", note="a\nb")
    add_model(network.programme, COMMAND_LINE, model_folder(tmp_path / "model", "candidate"))
    with monkeypatch.context() as patch:
        patch.delattr(ScriptedScreener, "screen")
        network.upload("pending", right="4")
    assert back_up(network.programme, COMMAND_LINE, tmp_path / "backup.zip") == []
    assert b"postgresql" not in (tmp_path / "backup.zip").read_bytes()

    data = new_data("copy", target) if target == "postgres" else tmp_path / "copy"
    restore(tmp_path / "backup.zip", data, COMMAND_LINE)
    with Programme(data) as programme:
        assert contents(programme) == contents(network.programme)
    assert "fields_per_eye = 2" in "".join(path.read_text() for path in data.glob("*service.toml"))
    copy = new_network(data)
    assert not copy.rows(Login)
    assert copy.browser(headers=network.api.headers).get("/api/v1/cases").status_code == 200
    assert copy.browser().log_in("ada").status_code == 303
    assert copy.fetch(signed) == signed
    with pytest.raises(RetinakitError, match="already has a database"):
        restore(tmp_path / "backup.zip", data, COMMAND_LINE)


@sqlite_only
def test_a_damaged_backup_is_refused_and_a_lost_file_is_reported(network, tmp_path):
    lost, _ = network.upload(right="1.0", left="0.0")["images"]
    network.programme.vault.path(lost["id"]).unlink()
    archive = tmp_path / "backup.zip"
    assert back_up(network.programme, COMMAND_LINE, archive) == [lost["id"]]
    with pytest.raises(RetinakitError, match="exists"):
        back_up(network.programme, COMMAND_LINE, archive)
    whole = archive.read_bytes()
    for damaged in (whole[:-100], whole.replace(b"VERDICT", b"VERDACT")):
        archive.write_bytes(damaged)
        with pytest.raises(RetinakitError, match="damaged"):
            restore(archive, tmp_path / "copy", COMMAND_LINE)
    assert not (tmp_path / "copy").exists()


@sqlite_only
def test_a_backup_cannot_write_outside_the_data_folder(network, tmp_path):
    back_up(network.programme, COMMAND_LINE, archive := tmp_path / "backup.zip")
    with zipfile.ZipFile(archive, "a") as extended:
        extended.writestr("photographs/../../escaped", "x")
    restore(archive, tmp_path / "copy", COMMAND_LINE)
    assert not list(tmp_path.rglob("escaped"))


@sqlite_only
def test_settings_come_from_the_file_and_the_environment(new_data, monkeypatch):
    with pytest.raises(RetinakitError, match="reveiw_share"):
        Programme(new_data("typo", reveiw_share=1))
    with pytest.raises(RetinakitError, match="must look like postgresql"):
        Programme(new_data("url", database_url="mysql://x"))
    monkeypatch.setenv("RETINAKIT_REVIEW_SHARE", "0.5")
    with Programme(new_data(visit_hours=2)) as programme:
        assert (programme.config.review_share, programme.config.visit_hours) == (0.5, 2)
