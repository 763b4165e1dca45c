import glob
import os
import shutil
import subprocess
import tempfile
import threading
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
import time_machine
import uvicorn
from argon2 import PasswordHasher
from sqlalchemy import update

from retinakit.service.cases.clinic import refer_unfinished
from retinakit.service.learning import models
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Login, now
from tests.service.support import Network, ScriptedScreener, eventually, free_port


@pytest.fixture(scope="session")
def postgres():
    """A server of our own on loopback; gives a function that makes an empty database."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(found).resolve().with_name(program), "-D", f"{folder}/db", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        port = free_port()
        run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync")
        options = f"-F -h 127.0.0.1 -p {port} -k {folder}"
        run("pg_ctl", "-l", f"{folder}/log", "-o", options, "start")

        def new_database():
            server, name = f"postgresql://test@127.0.0.1:{port}", f"db{uuid.uuid4().hex}"
            with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"{server}/{name}"

        try:
            yield new_database
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """Tests run on both, unless they parametrize `database` themselves."""
    return request.param


@pytest.fixture
def new_data(request, tmp_path, database):
    def make(name="data", kind=database, **settings):
        settings = {"review_share": 0} | settings
        if kind == "postgres":
            settings["database_url"] = request.getfixturevalue("postgres")()
        (folder := tmp_path / name).mkdir()
        lines = (f"{key} = {value!r}\n" for key, value in settings.items())
        (folder / "service.toml").write_text("".join(lines))
        return folder

    return make


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr("retinakit.screening.screener.Screener", ScriptedScreener)
    quick = PasswordHasher(time_cost=1, memory_cost=8, parallelism=1)
    monkeypatch.setattr("retinakit.service.access.users._HASHER", quick)
    models._load.cache_clear()
    yield
    models._load.cache_clear()


@pytest.fixture
def new_network(scripted, new_data):
    opened = []

    def make(data=None, **settings):
        opened.append(Programme(data or new_data(**settings)))
        return Network(opened[-1])

    yield make
    for programme in opened:
        programme.database.engine.dispose()


@pytest.fixture
def network(new_network):
    return new_network()


@pytest.fixture
def later(network):
    """Moves the clock on, runs the periodic job, and keeps everyone logged in."""
    with time_machine.travel(datetime.now(UTC)) as clock:

        def move(**span):
            clock.shift(timedelta(**span))
            with network.programme.database.write() as session:
                session.execute(update(Login).values(created_at=now(), seen_at=now()))
            refer_unfinished(network.programme)

        yield move


@pytest.fixture
def pdf_text(program):
    def extract(response):
        assert response.headers["content-type"] == "application/pdf"
        command = [program("pdftotext"), "-raw", "-", "-"]
        text = subprocess.run(command, input=response.content, capture_output=True, check=True)
        return " ".join(text.stdout.decode().split())

    return extract


@pytest.fixture
def url(network):
    """`network`, served on loopback."""
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(network.app, port=port, log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    eventually(lambda: server.started)
    yield f"http://127.0.0.1:{port}"
    server.should_exit = server.force_exit = True
    thread.join()
