"""The commands, as real processes with the real model."""

import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from PIL import Image

from tests.service.support import (
    PASSWORD,
    dicom_photo,
    eventually,
    free_port,
    listening,
    model_folder,
    photo,
)

RETINAKIT = [sys.executable, "-c", "from retinakit.cli import main; main()"]
# Acknowledges uploads but never screens them, so that a kill finds work undone.
UNABLE_TO_SCREEN = [
    *RETINAKIT[:2],
    f"from retinakit import Screener; del Screener.screen; {RETINAKIT[2]}",
]
sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def data(new_data):
    return new_data()


@pytest.fixture
def start(cli, data, tmp_path):
    """Starts a replica; gives its process and a client with a token."""
    processes = []
    code, token = cli("admin", "token", "--data", data, "--site", "North")
    assert code == 0
    (home := tmp_path / "home").mkdir()

    def replica(*options, command=RETINAKIT):
        port = free_port()
        with (tmp_path / "log").open("ab") as log:
            arguments = [*command, "serve", "--data", data, "--port", str(port), *options]
            environment = os.environ | {"HOME": str(home)}
            processes.append(subprocess.Popen(arguments, stdout=log, stderr=log, env=environment))
        eventually(lambda: listening(port) or processes[-1].poll() is not None)
        headers = {"Authorization": f"Bearer {token.strip()}"}
        client = httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=60
        )
        assert client.get("/healthz").json() == {"status": "ok"}
        return processes[-1], client

    yield replica
    for process in processes:
        process.kill()
        process.wait()
    print((tmp_path / "log").read_text())
    assert not list(home.iterdir())


def post(client, patient, content, name="left.jpg"):
    response = client.post(
        "/api/v1/cases", data={"patient": patient}, files={"images": (name, content)}
    )
    assert response.status_code == 201, response.text
    return response.json()


def test_an_acknowledged_upload_survives_kill_9_and_is_screened(start, screener, example_photo):
    process, client = start(command=UNABLE_TO_SCREEN)
    case = post(client, "P1", example_photo.read_bytes())
    assert case["outcome"] == "pending"
    process.kill()
    process.wait()

    _, client = start()
    path = f"/api/v1/cases/{case['id']}"
    eventually(lambda: client.get(path).json()["outcome"] != "pending")
    (image,) = client.get(path).json()["images"]
    expected = screener.screen(example_photo).row() | {
        "image": "left.jpg",
        "patient": "P1",
        "eye": "left",
        "eye_inferred": False,
    }
    assert {name: image[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert image["model"] == screener.card.fingerprint


@pytest.mark.parametrize("database", ["postgres"])
def test_replicas_share_everything(start):
    clients = [start()[1], start()[1]]
    content = photo()
    with ThreadPoolExecutor(8) as pool:
        cases = list(pool.map(lambda n: post(clients[n % 2], f"P{n // 4}", content), range(12)))
    assert len({case["id"] for case in cases}) == 3
    for case in cases:
        one, other = (client.get(f"/api/v1/cases/{case['id']}").json() for client in clients)
        assert one == other and len(one["images"]) == 1 and one["outcome"] != "pending"


@sqlite_only
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_camera_gets_its_results_back_and_the_log_names_no_patient(
    start, cli, data, program, example_photo, tmp_path, monkeypatch
):
    dicom_port, pacs_port = str(free_port()), free_port()
    site = ["--data", data, "--site", "North"]
    cli("admin", "caller", *site, "--title", "STORESCU")
    cli("admin", "pacs", *site, "--title", "PACS", "--host", "127.0.0.1", "--port", pacs_port)
    monkeypatch.setenv("RETINAKIT_DELIVERY_SECONDS", "0.2")
    process, client = start("--dicom-port", dicom_port)
    names = {"PatientID": "Secret-7", "PatientName": "Secret^Name", "StudyID": "Secret" * 9}
    plain, packed = tmp_path / "plain.dcm", tmp_path / "packed.dcm"
    plain.write_bytes(dicom_photo(image=Image.open(example_photo), **names))
    subprocess.run([program("dcmcjpeg"), "+eb", plain, packed], check=True)
    send = [program("storescu"), "-R", "-xy", "-aec", "RETINAKIT", "127.0.0.1", dicom_port, packed]
    subprocess.run(send, check=True)

    eventually(lambda: "has not reached the PACS" in (tmp_path / "log").read_text())
    (received := tmp_path / "received").mkdir()
    pacs = subprocess.Popen([program("storescp"), "-od", received, str(pacs_port)])
    try:
        eventually(lambda: list(received.glob("PDF*")))
    finally:
        pacs.kill()
        pacs.wait()

    case = post(client, "Secret-7", dicom_photo(laterality="R", **names), "Secret_left.dcm")
    first, conflicting = case["images"]
    assert first["status"] in ("graded", "retake") and first["eye"] == "left"
    assert conflicting["eye"] is None and "disagree" in conflicting["reason"]
    assert post(client, "Secret-8", b"Secret", "Secret.jpg")["images"][0]["status"] == "error"
    assert client.get("/api/v1/cases/Secret?patient=Secret").status_code == 404
    process.terminate()
    process.wait()
    log = (tmp_path / "log").read_text()
    assert "Serving on http://127.0.0.1" in log and "/setup?code=" in log
    assert "Secret" not in log and "Traceback" not in log


@sqlite_only
def test_the_admin_commands(cli, network, monkeypatch, tmp_path):
    def admin(*arguments, typed="", data=network.programme.data):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{typed}\n"))
        return cli("admin", *arguments, "--data", data)

    assert admin("user", "mei", "--role", "operator", "--site", "North", typed=PASSWORD)[0] == 0
    assert admin("password", "mei", typed="another long one")[0] == 0
    assert network.browser().log_in("mei", "another long one").status_code == 303
    assert admin("change", "mei", "--role", "specialist", "--site", "")[0] == 0
    assert admin("unlock", "mei")[0] == 0
    assert admin("site", "--site", "South", "--name", "Valley", "--retire")[0] == 0
    (camera := tmp_path / "camera").mkdir()
    assert admin("watch", camera, "--site", "North")[0] == 0
    assert "Valley (retired)" in admin("sites")[1] and str(camera) in admin("sites")[1]
    assert admin("disable", "mei")[0] == 0
    assert network.browser().log_in("mei", "another long one").status_code == 401

    network.sign("ada", network.upload(right="1.0"), "1.0")
    assert admin("export", "--out", tmp_path / "export")[1].startswith("1 images")
    assert admin("export", "--out", tmp_path / "export")[0] == 2
    (own := tmp_path / "export" / "images" / "mine.png").write_text("not the export's")
    assert admin("export", "--out", tmp_path / "export", "--overwrite")[0] == 0 and own.exists()
    model = admin("model", "add", model_folder(tmp_path / "model", "blind"))[1].strip()
    assert admin("model", "switch", model)[0] == 2
    assert "Candidate: blind" in admin("model", "compare", model)[1]
    assert admin("model", "switch", model)[0] == 0

    assert admin("backup", "--out", tmp_path / "backup.zip")[0] == 0
    assert admin("erase", "--site", "North", "--patient", "P1", typed="n")[0] == 1
    assert admin("erase", "--site", "North", "--patient", "P1", "--yes")[1] == "Cases erased: 1.\n"
    assert admin("restore", tmp_path / "backup.zip", data=tmp_path / "copy")[0] == 0
    assert "blind (in use)" in admin("model", "list", data=tmp_path / "copy")[1]

    assert admin("revoke", admin("sites")[1].split()[2])[0] == 0
    assert network.api.get("/api/v1/cases").status_code == 401
    code, message = admin("backup", "--out", tmp_path / "empty.zip", data=tmp_path / "typo")
    assert code == 2 and "Check --data" in message and not (tmp_path / "typo").exists()


@sqlite_only
def test_a_port_in_use_is_named(cli, network, url):
    code, message = cli("serve", "--data", network.programme.data, "--port", url.rpartition(":")[2])
    assert code == 2 and "Cannot listen on 127.0.0.1" in message


@pytest.mark.parametrize("command", [["serve"], ["admin", "token", "--site", "North"]])
def test_without_the_extra_the_commands_name_it(command, tmp_path):
    without = f"import sys; sys.modules['fastapi'] = None; {RETINAKIT[2]}"
    arguments = [*RETINAKIT[:2], without, *command, "--data", Path(tmp_path, "data")]
    result = subprocess.run(arguments, capture_output=True, text=True)
    assert result.returncode == 2 and "[serve]" in result.stderr
