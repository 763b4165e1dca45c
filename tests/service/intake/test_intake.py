import errno
import io
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import pydicom
import pytest
from sqlalchemy import event

from retinakit.screening.result import RESULT_COLUMNS
from retinakit.service.cases.clinic import refer_unfinished
from retinakit.service.config import Config
from retinakit.service.intake.screening import screen_abandoned
from retinakit.service.intake.uploads import Upload
from retinakit.service.storage.schema import Case, Patient, Photograph
from tests.service.support import ScriptedScreener, dicom_photo, photo

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


def test_outcomes_follow_the_safety_rules(network):
    expected = {
        ("0.0", "0.1"): ("cleared", "observation", None),
        ("0.0", "0.3"): ("cleared", "routine", None),
        ("0.0", None): ("incomplete", None, None),
        ("0.0", "blurred"): ("retake", None, None),
        ("0.0", b"not a picture"): ("incomplete", None, None),
        ("1.1", "blurred"): ("refer", "urgent", "finding"),
        ("17", None): ("refer", "routine", "finding"),
    }
    for number, ((right, left), outcome) in enumerate(expected.items()):
        case = network.upload(f"P{number}", right=right, left=left)
        assert (case["outcome"], case["urgency"], case["queue_reason"]) == outcome
        assert network.fetch(case) == case


def test_each_image_is_a_results_row_that_names_its_model(network):
    (image,) = network.upload("007", left="1.0;7")["images"]
    assert set(RESULT_COLUMNS) < image.keys()
    assert (image["image"], image["patient"], image["eye"]) == ("left.jpg", "007", "left")
    assert (image["status"], image["referable"], image["findings"]) == ("graded", True, "1.0;7")
    assert image["model"] in network["root"].get("/admin/models").text


def test_a_retake_joins_the_case(network):
    first = network.upload(right="0.0", left="blurred")
    assert first["eyes_wanted"] == ["left"]
    second = network.upload(left="0.0")
    assert (second["id"], second["outcome"], len(second["images"])) == (first["id"], "cleared", 3)


def test_repeated_failure_refers_and_a_late_success_does_not_undo_it(network):
    network.upload(right="blurred", left="blurred")
    assert network.upload(right="0.0", left="blurred")["outcome"] == "retake"
    case = network.upload(left=b"not a picture")
    assert (case["outcome"], case["queue_reason"]) == ("refer", "ungradable")
    assert network.upload(left="0.0")["outcome"] == "refer"
    assert network.queue() == [case["id"]]


def test_a_visit_left_unfinished_is_referred(network):
    left, today = network.upload("P1", right="0.0"), network.upload("P2", right="0.0")
    network.age(left, hours=13)
    refer_unfinished(network.programme)
    assert network.fetch(left)["queue_reason"] == "unfinished"
    assert network.fetch(today)["outcome"] == "incomplete"


def test_disease_in_a_later_photograph_overturns_cleared(network):
    assert network.upload(right="0.0", left="0.0")["outcome"] == "cleared"
    assert network.upload(left="4")["outcome"] == "refer"


def test_repeating_an_upload_adds_nothing_even_at_once_or_days_later(network):
    right, left = photo(), photo("1.0")
    with ThreadPoolExecutor(6) as pool:
        cases = list(pool.map(lambda _: network.upload(right=right, left=left), range(6)))
    network.age(cases[0], days=3)
    cases.append(network.upload(right=right, left=left))
    assert {(case["id"], case["outcome"]) for case in cases} == {(cases[0]["id"], "refer")}
    assert len(network.rows(Photograph)) == len(network.files()) == 2


@sqlite_only
def test_placeholders_are_neither_patients_nor_visits(network):
    refused = network.post("Unknown", right="0.0")
    assert refused.is_client_error and "no patient id" in refused.text
    assert not network.rows(Patient)
    first = network.upload("P1", right=dicom_photo(laterality="R", PatientID="ANON"), visit="n/a")
    later = dicom_photo(PatientID="ANON", StudyDate="20250105")
    assert network.upload("P1", left=later, visit="n/a")["id"] != first["id"]


def test_visits_sites_and_names_are_never_pooled(network):
    first = network.upload(right="0.0", name="Ana Silva")
    others = [
        network.upload(left="0.0", api=network.south_api),
        network.upload(left="0.0", visit="2019"),
        network.upload(left="0.0", name="Bo Chen"),
    ]
    assert network.upload(right="0.0", name="SILVA, Ana")["id"] == first["id"]
    for case in (first, others[2]):
        network.age(case, hours=13)
    others.append(network.upload(left="0.0"))
    assert len({case["id"] for case in (first, *others)}) == 5
    assert {case["outcome"] for case in others} == {"incomplete"}


def test_a_retake_can_name_its_case_on_a_later_day_but_not_for_ever(network):
    case = network.upload(right="0.0")

    def retake():
        files = {"images": ("IMG_1.jpg", photo())}
        path = f"/api/v1/cases/{case['id']}/images"
        return network.api.post(path, files=files, data={"eyes": "OS"})

    network.age(case, days=3)
    assert retake().json()["outcome"] == "cleared"
    network.age(case, days=30)
    assert retake().status_code == 409


def test_one_file_is_not_two_eyes_nor_two_visits(network):
    content = photo()
    twice = network.upload("P1", right=content, left=content)
    assert twice["outcome"] == "incomplete"
    network.age(twice, days=365)
    assert network.upload("P1", right=content, left="0.0")["eyes_wanted"] == ["right"]


def test_the_protocol_is_settable(new_network):
    network = new_network(fields_per_eye=2)
    assert network.upload(right="0.0", only_eye="right")["outcome"] == "incomplete"
    assert network.upload(right="0.0")["outcome"] == "cleared"


def test_sampled_cases_stay_cleared_and_queue_last(new_network):
    network = new_network(review_share=1)
    sampled = network.upload("P1", right="0.0", left="0.0")
    routine = network.upload("P2", right="17")
    network.upload("P3", right="0.0")
    assert (sampled["outcome"], sampled["queue_reason"]) == ("cleared", "sample")
    assert network.queue() == [routine["id"], sampled["id"]]


def test_the_operator_can_set_an_eye_record_one_eye_and_refer(network):
    files = {"images": ("IMG_1.jpg", photo())}
    case = network.api.post("/api/v1/cases", data={"patient": "P1"}, files=files).json()
    nurse, path = network["nurse"], f"/cases/{case['id']}"
    assert case["eyes_wanted"] == ["left", "right"]
    assert path in nurse.get("/upload").text
    network.mend(case, "eye", photograph=case["images"][0]["id"], eye="left")
    assert network.mend(case, "only-eye", only_eye="left")["outcome"] == "cleared"
    nurse.submit(f"{path}/refer", symptoms="sudden", note="A curtain since this morning")
    case = network.fetch(case)
    assert (case["outcome"], case["urgency"], case["findings"]) == ("refer", "urgent", "")
    assert "A curtain" in network["ada"].get(f"/read/{case['id']}").text


def test_the_change_feed_pages_by_time(network):
    first, second = network.upload("P1", right="1.0"), network.upload("P2", right="0.0")
    network.sign("ada", first, "1.0")
    feed = network.api.get("/api/v1/cases").json()
    assert [case["id"] for case in feed] == [second["id"], first["id"]]
    later = network.api.get("/api/v1/cases", params={"changed_after": feed[0]["updated_at"]})
    assert later.json() == feed[1:]


@pytest.mark.parametrize(
    ("name", "eye"),
    [
        ("12_left.jpg", "left"),
        ("C:\\left\\12 OD 2.PNG", "right"),
        ("p1_R2.jpg", "right"),
        ("Le_Van_Anh.jpg", None),
        ("John_L_Smith.jpg", None),
        ("bright.jpg", None),
        ("left_right.jpg", None),
    ],
)
def test_a_name_gives_the_eye_only_when_it_is_plain(name, eye):
    assert Upload.checked(name, io.BytesIO(), Config()).eye == eye


def test_bad_requests_name_their_fault_and_store_nothing(network):
    refusals = {
        "patient": network.post(" ", left="0.0"),
        "one line": network.post("a\0b", left="0.0"),
        "120 characters": network.post("x" * 121, left="0.0"),
        "rounded": network.post("1.23457E+11", left="0.0"),
        "none, gradual or sudden": network.post(left="0.0", symptoms="pain"),
        "images": network.post("P1"),
        "not an eye": network.post(left="0.0", only_eye="middle"),
        "1 images but 2 eyes": network.post(left="0.0", eyes=["left", "right"]),
        "name patient 'D-17'": network.post("P1", left=dicom_photo()),
        "different days": network.post(
            "D-17", left=dicom_photo(), right=dicom_photo(StudyDate="20190101")
        ),
    }
    for fault, response in refusals.items():
        assert response.status_code in (409, 422)
        assert fault in response.json()["detail"]
    assert network.api.get("/api/v1/cases/%00").status_code == 404
    assert not network.rows(Patient) and not network.files()


def png_claiming(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(b"\0"))


@sqlite_only
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_limits_are_enforced_before_anything_is_decoded(new_network, monkeypatch):
    network = new_network(max_file_mb=1, max_upload_mb=2, max_photographs=1)
    monkeypatch.delattr(ScriptedScreener, "screen")
    deflated, stream = pydicom.dcmread(io.BytesIO(dicom_photo())), io.BytesIO()
    deflated.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    deflated.save_as(stream)
    chunked = network.api.post(
        "/api/v1/cases",
        content=iter(
            [
                b'--b\r\nContent-Disposition: form-data; name="images"; filename="a"\r\n\r\n',
                bytes(3_000_000),
            ]
        ),
        headers={"Content-Type": "multipart/form-data; boundary=b"},
    )
    for limit, response in [
        ("1 MB a file", network.post(left=bytes(1_000_001))),
        ("2 MB", network.post(left=bytes(3_000_000))),
        ("2 MB", chunked),
        ("at most 1 photographs", network.post(left="0.0", right="0.0")),
        ("50 megapixels", network.post(left=png_claiming(8_000, 8_000))),
        ("50 megapixels", network.post(left=png_claiming(10_000, 10_000))),
        ("50 megapixels", network.post(left=png_claiming(60_000, 60_000))),
        ("50 megapixels", network.post("D-17", left=dicom_photo(Rows=60_000, Columns=60_000))),
        ("deflated", network.post("D-17", left=stream.getvalue())),
    ]:
        assert response.status_code == 413
        assert limit in response.json()["detail"]
    assert not network.rows(Case) and not network.files()


def assert_refused_for_space(network, response):
    assert response.status_code == 507
    assert "disk is full" in response.json()["detail"]
    assert not network.rows(Case) and not network.files()
    assert not list(network.programme.data.glob("unsettled/*"))


@pytest.mark.parametrize("failing", ["os.fsync", "tempfile.SpooledTemporaryFile.rollover"])
def test_a_disk_that_fills_midway_refuses_cleanly(network, monkeypatch, failing):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    large = photo() + bytes(2_000_000)
    with monkeypatch.context() as patch:
        patch.setattr(failing, full)
        assert_refused_for_space(network, network.post(right=large, left="0.0"))
    assert network.upload(right=large, left="0.0")["outcome"] == "cleared"


@sqlite_only
def test_uploads_stop_short_of_a_full_disk(new_network):
    network = new_network(reserve_mb=10**12)
    assert_refused_for_space(network, network.post(right="0.0"))


@sqlite_only
def test_a_full_database_refuses_cleanly(network):
    engine = network.programme.database.engine
    event.listen(engine, "checkout", lambda raw, *_: raw.execute("PRAGMA max_page_count = 1"))
    assert_refused_for_space(network, network.post(right="0.0", note="視" * 4000))


def test_a_failing_screener_never_clears_and_is_not_retried_for_ever(network, monkeypatch):
    network.upload(right="0.0", left="0.0")
    monkeypatch.delattr(ScriptedScreener, "screen")
    case = network.upload(left="1.1")
    assert (case["outcome"], case["findings"]) == ("pending", "")
    assert case["images"][2]["status"] == "pending"
    assert "Not cleared" in network["nurse"].get(f"/cases/{case['id']}").text
    for _ in range(4):
        screen_abandoned(network.programme, at_once=True)
    case = network.fetch(case)
    assert (case["images"][2]["status"], case["outcome"]) == ("error", "refer")
