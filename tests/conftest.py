import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the labelled images in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def example_photo():
    return ROOT / "examples" / "retina.jpg"


@pytest.fixture(scope="session")
def program():
    """The path of a system program, or a skip that names it."""
    # pynetdicom installs a storescu of its own beside Python, which would hide DCMTK's.
    own = Path(sys.prefix, "bin") if sys.prefix != sys.base_prefix else None
    path = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != own)
    return lambda name: shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def browser(program):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=flags)


@pytest.fixture(scope="session")
def screener():
    from retinakit import Screener

    return Screener()


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process; gives its exit code and all that it printed."""
    from retinakit.cli import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["retinakit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run
