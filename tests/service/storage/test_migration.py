"""A folder and a backup that release 0.1.0 made. `released/make.py` says what is in them."""

import json
import zipfile
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest
import time_machine

from retinakit.service.access.actors import COMMAND_LINE
from retinakit.service.backup import restore
from retinakit.service.storage.schema import Event, Patient
from tests.service.support import photo

RELEASED = Path(__file__).with_name("released")
TOLD = json.loads(zipfile.Path(RELEASED / "folder.zip", "answers.json").read_text())
OLD = {case["patient"]: case for case in TOLD["cases"]}


@pytest.fixture(params=["folder", "backup into sqlite", "backup into postgres"])
def migrated(request, new_network, new_data, tmp_path):
    with time_machine.travel(
        datetime.fromisoformat(OLD["cleared"]["created_at"]) + timedelta(hours=1)
    ):
        if request.param == "folder":
            zipfile.ZipFile(RELEASED / "folder.zip").extractall(data := tmp_path / "data")
        else:
            restore(
                RELEASED / "backup.zip",
                data := new_data(kind=request.param.split()[-1]),
                COMMAND_LINE,
            )
        network = new_network(data)
        network.api.headers["authorization"] = TOLD["authorization"]
        for login in ("nurse", "ada", "root"):
            network.people[login] = network.browser()
            assert network.people[login].log_in(login).is_redirect
        yield network


@pytest.mark.parametrize("database", ["sqlite"])
def test_everything_opens_whole_and_goes_on(migrated):
    assert "asked for a second reading" in {event.action for event in migrated.rows(Event)}
    cases = {patient: migrated.fetch(case) for patient, case in OLD.items()}
    for patient, old in OLD.items():
        new = cases[patient]
        assert [
            {key: image[key] for key in was}
            for image, was in zip(new["images"], old["images"], strict=True)
        ] == old["images"]
        kept = {"outcome", "findings", "created_at", "signed_at", "signed_by", "specialist_note"}
        if patient != "doubted":
            assert all(new[key] == old[key] for key in {*kept, "urgency", "queue_reason"}), patient
        assert date.fromisoformat(new["due"]) > date.today()
        for path in ("report.pdf", "fhir"):
            assert migrated.api.get(f"/api/v1/cases/{old['id']}/{path}").status_code == 200
        assert migrated["nurse"].get(f"/cases/{old['id']}").status_code == 200
    assert (OLD["doubted"]["urgency"], cases["doubted"]["urgency"]) == ("routine", "urgent")
    assert {cases[x]["state"] for x in ("signed", "examined")} == {"referred"}
    assert migrated.listed("/queue", "ada")[0] == "doubted"
    assert migrated.listed(
        migrated["nurse"].submit("/cases", text="ДМИТ muller").headers["location"]
    ) == ["cleared"]

    # Ids that differ only in letter case may be two people, and stay two.
    assert len(migrated.rows(Patient)) == len(OLD)
    assert migrated.upload("AB1", left="0.0")["id"] == OLD["AB1"]["id"]
    retake = migrated.upload("retake", left="0.0")
    assert retake["outcome"] == "cleared"
    assert len({image["model"] for image in retake["images"]}) == 1  # the programme's own model
    path, files = (
        f"/api/v1/cases/{OLD['overnight']['id']}/images",
        {"images": ("left.jpg", photo())},
    )
    assert migrated.api.post(path, files=files).json()["outcome"] == "cleared"
    assert migrated.sign("ada", OLD["sides"], "1.0", "0.0")["report_status"] == "final"
