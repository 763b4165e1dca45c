import os
import signal
import socket
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import retinakit
from retinakit import RetinakitError
from retinakit.runs.job import CRASHED
from tests.batch_jobs import echo_in, files_in, write_photographs, write_small_model


@pytest.fixture(scope="module")
def client():
    """Of two worker processes, on loopback and with no dashboard."""
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
            # Dask's own 3 would have the poisoned file kill eight workers.
            scheduler_kwargs=quiet | {"allowed_failures": 0},
            memory_limit=0,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def address(client):
    client.wait_for_workers(2)
    return client.scheduler.address


def test_workers_load_the_model_once_and_share_the_work(address, tmp_path):
    echo = echo_in(tmp_path, list(map(str, range(10))))
    (tmp_path / "in/gone.jpg").symlink_to("nowhere")
    expected = [f"m {n}" for n in range(10)] + ["cannot be read: No such file or directory"]
    assert echo.run(scheduler=address) == expected
    lines = echo.logged()
    assert len(lines) == len(set(lines)) == 11 + 3


@pytest.mark.parametrize(("model", "message"), [("n", "another model"), ("too-big", "memory")])
def test_a_worker_without_the_model_is_refused(client, address, tmp_path, model, message):
    echo = echo_in(tmp_path)
    (tmp_path / "other").write_text(model)
    client.run(lambda: os.environ.update(ECHO_MODEL=str(tmp_path / "other")))
    with pytest.raises(RetinakitError, match=message):
        echo.run(scheduler=address)
    client.wait_for_workers(2)
    client.run(lambda: os.environ.pop("ECHO_MODEL", None))
    assert not os.listdir(tmp_path / "out")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(("text", "message"), [(None, "cannot read"), ("b", "another file")])
def test_a_worker_that_sees_other_files_is_refused(
    client, address, tmp_path, monkeypatch, text, message
):
    echo = echo_in(tmp_path, [])
    # Each process follows this link into its own working folder.
    (tmp_path / "in/0.jpg").symlink_to("/proc/self/cwd/own.jpg")
    (tmp_path / "own.jpg").write_text("a")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    if text:
        (elsewhere / "own.jpg").write_text(text)
    client.run(os.chdir, elsewhere)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RetinakitError, match=message):
        echo.run(scheduler=address)


def test_a_file_that_kills_its_worker_costs_only_its_own_row(address, tmp_path):
    echo = echo_in(tmp_path, ["poison", *"abcde"])
    assert echo.run(scheduler=address) == [CRASHED, "m a", "m b", "m c", "m d", "m e"]


def test_a_cluster_that_loses_a_worker_writes_the_same_bytes(
    cli, client, address, tmp_path, example_photo, monkeypatch
):
    class DiesOnce(WorkerPlugin):
        begun = 0

        def transition(self, key, start, finish, **_):
            self.begun += finish == "executing"
            if self.begun == 3 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.chdir(tmp_path)
    photos = write_photographs(Path("in"), example_photo)
    write_small_model(Path("model"))
    client.register_plugin(DiesOnce())
    for command in (
        ["screen", "--pattern", "{patient}_{eye}"],
        ["predict", "model"],
        ["embed", "--backbone", "model"],
    ):
        here = cli(*command, photos, "--out", "here")
        assert cli(*command, photos, "--out", "there", "--scheduler", address)[0] == here[0] == 1
    assert (tmp_path / "died").exists() and "embeddings.parquet" in files_in(Path("here"))
    assert files_in(Path("there")) == files_in(Path("here"))


def test_a_missing_scheduler_or_extra_is_named(tmp_path, example_photo, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
    monkeypatch.setattr("retinakit.runs.cluster._SECONDS_TO_CONNECT", 0.2)
    with pytest.raises(RetinakitError, match=f"No Dask scheduler answers at {address}"):
        retinakit.screen(example_photo, out=tmp_path / "out", scheduler=address)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(RetinakitError, match=r"pip install .*\[cluster\]"):
        retinakit.screen(example_photo, out=tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()
