import os
import re
import time

import pytest
import time_machine

from retinakit.service.intake.watching import Watcher
from tests.service.support import dicom_photo, photo

pytestmark = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def camera(network, tmp_path):
    """A watched folder, and a function that lists it some seconds later."""
    (folder := tmp_path / "camera").mkdir()
    assert network["root"].submit("/admin/folder", site="North", folder=folder).is_redirect
    watcher = Watcher(network.programme)
    with time_machine.travel(time.time()) as clock:

        def scan(seconds=6):
            clock.shift(seconds)
            watcher.scan()
            return {
                case["patient"]: network.fetch(case)
                for case in network.api.get("/api/v1/cases").json()
            }

        yield folder, scan


def test_a_file_is_taken_once_it_is_whole_and_only_once(network, camera):
    folder, scan = camera
    whole = photo()
    (folder / "007_right.jpg").write_bytes(photo())
    (folder / "007_left.jpg").write_bytes(whole[:-400])
    (folder / "Thumbs.db").write_bytes(b"x")
    assert not scan()
    assert len(scan()["007"]["images"]) == len(scan(60)["007"]["images"]) == 1
    (folder / "007_left.jpg").write_bytes(whole)
    scan()
    assert scan()["007"]["outcome"] == "cleared"
    (folder / "007_right (2).jpg").write_bytes(photo("4"))
    (folder / "IM0001").write_bytes(dicom_photo("1.0"))
    scan()
    assert {key: case["urgency"] for key, case in scan().items()} == {
        "007": "urgent",
        "D-17": "semi-urgent",
    }
    network["root"].submit("/admin/erase", site="North", patient="007", again="007")
    assert "007" not in scan() | scan() and len(list(folder.iterdir())) == 5


def test_files_of_different_days_are_different_visits(camera):
    folder, scan = camera
    for eye in ("left", "right"):
        (folder / f"1_{eye}.jpg").write_bytes(photo())
    os.utime(folder / "1_left.jpg", (1.6e9, 1.6e9))
    scan()
    assert scan()["1"]["outcome"] == "incomplete"


def test_the_operator_sees_what_could_not_be_taken(network, camera):
    folder, scan = camera
    (folder / "IMG0001.jpg").write_bytes(photo())
    (folder / "2_left.jpg").write_bytes(b"never finished")
    scan(), scan()
    assert "IMG0001.jpg does not fit" in network["nurse"].get("/upload").text
    (folder / "IMG0001.jpg").rename(folder / "1_left.jpg")
    scan()
    assert scan(601)["2"]["images"][0]["status"] == "error"
    assert "IMG0001" not in network["nurse"].get("/upload").text
    folder.rename(folder.with_name("gone"))
    scan()
    assert "cannot be used" in network["nurse"].get("/upload").text


def test_a_folder_serves_one_site_and_needs_a_pattern_that_reads(network, camera):
    folder, _ = camera
    for fields in ({"folder": folder}, {"folder": folder / "none"}, {"pattern": "{name}"}):
        assert network["root"].submit("/admin/folder", site="South", **fields).is_client_error


def test_a_days_names_are_shown_before_anything_is_sent(network):
    network.upload("007", right="0.0", name="Ann Lee")
    paths = "day/007_OS_2.jpg\nday/.DS_Store\nday/notes.txt\nday/IMG1.jpg\nday/8_OD.png\nday/a.dcm"
    table = network["nurse"].submit("/folder/names", pattern="{patient}_{eye}", paths=paths).text
    rows = re.findall(r'data-number="(\d)" data-group="(.*?)"', table)
    assert rows == [("3", ""), ("5", "/5"), ("0", "007/"), ("4", "8/")]
    assert "Ann Lee" in table and "Joins the visit" in table and len(network.files()) == 1
    files = [("files", ("day/007_OS.jpg", photo()))]
    assert "Cleared" in network["nurse"].submit("/folder", files, pattern="{patient}_{eye}").text
