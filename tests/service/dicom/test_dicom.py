import json
import socket
import subprocess
from datetime import timedelta

import httpx2
import pydicom
import pytest
from PIL import Image
from pynetdicom import AE, evt
from sqlalchemy import update

from retinakit.service.access import sites
from retinakit.service.access.actors import COMMAND_LINE
from retinakit.service.dicom.delivery import deliver_due
from retinakit.service.dicom.receiver import start_receiver
from retinakit.service.dicom.tls import Credentials
from retinakit.service.storage.schema import Caller, Case, now
from tests.service.support import dicom_photo, eventually, free_port, in_days, listening

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def network(new_network):
    return new_network(max_file_mb=1)


@pytest.fixture
def dcmtk(network, program, tmp_path):
    """Runs a DCMTK client against the receiver; gives whether all went well."""
    sites.add_caller(network.programme, COMMAND_LINE, "North", "CAMERA", "127.0.0.1")
    server = start_receiver(network.programme, "127.0.0.1", 0)

    def run(tool, *contents, title="CAMERA", options=()):
        paths = [tmp_path / f"{number}.dcm" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        peer = ["-aet", title, "-aec", "RETINAKIT", "127.0.0.1", str(server.server_address[1])]
        return subprocess.run([program(tool), *options, *peer, *paths]).returncode == 0

    run.port = server.server_address[1]
    yield run
    server.ae.shutdown()


@pytest.fixture
def orthanc(program, tmp_path):
    """Gives the PACS's DICOM port, and a function that starts it."""
    executable, started = program("Orthanc"), []
    http_port, dicom_port = free_port(), free_port()

    def start(receiver_port):
        settings = {
            "StorageDirectory": str(tmp_path / "orthanc"),
            "HttpPort": http_port,
            "DicomPort": dicom_port,
            "DicomAet": "PACS",
            # Debian's Orthanc has no setting for its address, so it answers only loopback.
            "RemoteAccessAllowed": False,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomCheckModalityHost": True,
            "DefaultEncoding": "Utf8",
            "DicomModalities": {"service": ["RETINAKIT", "127.0.0.1", receiver_port]},
        }
        (tmp_path / "orthanc.json").write_text(json.dumps(settings))
        started.append(subprocess.Popen([executable, tmp_path / "orthanc.json"]))
        eventually(lambda: listening(http_port) and listening(dicom_port))
        return httpx2.Client(base_url=f"http://127.0.0.1:{http_port}", trust_env=False, timeout=60)

    yield dicom_port, start
    for process in started:
        process.kill()
        process.wait()


def only_case(network):
    (case,) = network.api.get("/api/v1/cases").json()
    return network.fetch(case)


def test_storescu_sends_two_eyes_into_one_case_and_may_repeat_itself(network, dcmtk):
    files = dicom_photo("0.0", "L"), dicom_photo("1.0", "R")
    assert dcmtk("echoscu")
    assert dcmtk("storescu", *files, options=["-R"]) and dcmtk("storescu", *files, options=["-R"])
    case = only_case(network)
    assert (case["patient"], case["outcome"]) == ("D-17", "refer")
    assert [image["eye"] for image in case["images"]] == ["left", "right"]
    assert "Müller 张伟" in network["nurse"].get(f"/cases/{case['id']}").text
    assert network.south_api.get("/api/v1/cases").json() == []


@sqlite_only
def test_only_listed_callers_at_their_own_address_are_let_in(network, dcmtk, monkeypatch):
    sites.add_caller(network.programme, COMMAND_LINE, "South", "ELSEWHERE", "127.0.0.2")
    assert not dcmtk("echoscu", title="STRANGER")
    assert not dcmtk("storescu", dicom_photo(), title="ELSEWHERE", options=["-R"])
    with monkeypatch.context() as broken:
        broken.delattr("retinakit.service.dicom.receiver.listed_caller")
        assert not dcmtk("echoscu")
    for caller in network.rows(Caller):
        sites.revoke(network.programme, COMMAND_LINE, caller.id)
    assert not dcmtk("echoscu")
    assert not network.rows(Case)


@sqlite_only
def test_unusable_objects_are_refused_so_that_the_sender_knows(network, dcmtk):
    for content in (
        dicom_photo(PatientID=""),
        dicom_photo(PatientID="Anonymous"),
        dicom_photo(StudyInstanceUID=""),
        dicom_photo(Rows=60_000, Columns=60_000),
        dicom_photo(image=Image.new("RGB", (1500, 1500))),
    ):
        assert not dcmtk("storescu", content, options=["-R"])
    assert not network.rows(Case) and not network.files()
    assert dcmtk("storescu", dicom_photo(laterality="B"), options=["-R"])
    assert only_case(network)["eyes_wanted"] == ["left", "right"]


def test_results_reach_orthanc_in_the_same_study_once_it_is_up(
    network, dcmtk, orthanc, program, tmp_path
):
    programme, (pacs_port, start_pacs) = network.programme, orthanc
    sites.set_pacs(programme, COMMAND_LINE, "North", title="PACS", host="127.0.0.1", port=pacs_port)
    originals = dicom_photo("0.0", "L"), dicom_photo("1.0", "R")
    assert dcmtk("storescu", *originals, options=["-R"])

    def deliver():
        with programme.database.write() as session:
            session.execute(update(Case).values(deliver_at=now() - timedelta(seconds=1)))
        deliver_due(programme)
        return network.rows(Case)[0].deliver_at is None

    assert not deliver()
    assert "it cannot be reached" in network["root"].get("/admin/sites").text
    pacs = start_pacs(dcmtk.port)
    for original in originals:
        pacs.post("/instances", content=original).raise_for_status()
    assert deliver() and deliver()
    assert len(pacs.get("/instances").json()) == 5
    network.sign("ada", only_case(network), "0.0", "1.1")
    assert network.rows(Case)[0].deliver_at
    assert deliver()

    (study,) = pacs.get("/studies").json()
    ours = []
    for instance in pacs.get("/instances").json():
        (path := tmp_path / instance).write_bytes(pacs.get(f"/instances/{instance}/file").content)
        if (dataset := pydicom.dcmread(path)).Modality != "OP":
            check = subprocess.run(
                [program("dciodvfy"), path], capture_output=True, errors="replace"
            )
            assert "Error" not in check.stderr, check.stderr
            assert {"EncapsulatedPDF", "SCImage"} & set(check.stderr.splitlines())
            assert dataset.PatientName == "Müller^张伟"
            ours.append(dataset)
    reports = {each.VerificationFlag: each for each in ours if each.Modality == "DOC"}
    assert reports.keys() == {"VERIFIED", "UNVERIFIED"}
    assert reports["VERIFIED"].EncapsulatedDocument.startswith(b"%PDF")
    assert len(reports["VERIFIED"].SourceInstanceSequence) == 2
    assert sorted(each.Laterality for each in ours if each.Modality == "OT") == ["L", "R"]

    # A PACS that forwards what it gets must not have our own heatmaps screened.
    sites.add_caller(programme, COMMAND_LINE, "North", "PACS", "127.0.0.1")
    for series in pacs.get(f"/studies/{study}/series").json():
        if series["MainDicomTags"]["Modality"] != "DOC":
            pacs.post("/modalities/service/store", content=series["ID"]).raise_for_status()
    case = only_case(network)
    assert (len(case["images"]), case["report_status"]) == (2, "final")


def test_findscu_gets_the_worklist_of_its_own_site(network, dcmtk, tmp_path_factory):
    register = 'id,name,dob,sex\n007,"Müller, Ann",1950-01-31,F\nlater,Bo,,\ndone,Cy,,\n'
    network["nurse"].submit("/import", {"table": ("a.csv", register)})
    network["south-nurse"].submit("/import", {"table": ("a.csv", "id\nsouthern\n")})
    network["nurse"].submit(f"{network.patient_page('later')}/appointment", day=in_days(7))
    network.upload("done", right="0.0", left="0.0")
    step, today = "ScheduledProcedureStepSequence[0].", in_days(0).replace("-", "")

    def find(*keys, title="CAMERA"):
        folder = tmp_path_factory.mktemp("answers")
        asked = ["PatientID", "PatientName", "PatientBirthDate", "StudyInstanceUID", *keys]
        options = ["-W", "-X", "-od", folder, *(x for key in asked for x in ("-k", key))]
        assert dcmtk("findscu", options=options, title=title) == (title == "CAMERA")
        return {x.PatientID: x for x in map(pydicom.dcmread, folder.iterdir())}

    (ann,) = find(f"{step}Modality=OP", f"{step}ScheduledProcedureStepStartDate={today}").values()
    assert (ann.PatientID, ann.PatientName, ann.PatientBirthDate) == (
        "007",
        "Müller^Ann",
        "19500131",
    )
    assert ann.StudyInstanceUID.is_valid and ann.ScheduledProcedureStepSequence[0].Modality == "OP"
    assert find(f"{step}ScheduledProcedureStepStartDate={today}-").keys() == {"007", "later"}
    assert find("PatientName=mul*").keys() == {"007"} and find("PatientID=DONE").keys() == {"done"}
    assert not find(f"{step}Modality=CT") and not find(title="STRANGER")
    tags = {"PatientID": "007", "PatientName": ann.PatientName, "StudyDate": today}
    assert dcmtk("storescu", *(dicom_photo("0.0", eye, **tags) for eye in "LR"), options=["-R"])
    assert find().keys() == {"later"}


@pytest.fixture
def credentials(program, tmp_path):
    """One self-signed certificate, which is its own authority."""
    files = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return Credentials(*files, files[0])


@sqlite_only
def test_tls_admits_only_a_caller_with_a_trusted_certificate(network, credentials, program):
    sites.add_caller(network.programme, COMMAND_LINE, "North", "ECHOSCU", "127.0.0.1")
    server = start_receiver(network.programme, "127.0.0.1", 0, credentials.context(server=True))
    peer = ["-aec", "RETINAKIT", "127.0.0.1", str(server.server_address[1])]
    trust = ["+cf", credentials.certificate]
    attempts = [], ["+tla", *trust], ["+tls", credentials.key, credentials.certificate, *trust]
    try:
        # A peer that connects and then says nothing must not hold up the others.
        with socket.create_connection(server.server_address):
            codes = [
                subprocess.run([program("echoscu"), *x, *peer], timeout=20).returncode
                for x in attempts
            ]
    finally:
        server.ae.shutdown()
    assert [code == 0 for code in codes] == [False, False, True]


@sqlite_only
def test_a_pacs_that_takes_no_heatmaps_gets_the_report_once_over_tls(
    network, dcmtk, credentials, later
):
    pacs, received = AE("PACS"), []
    pacs.add_supported_context(pydicom.uid.EncapsulatedPDFStorage)
    handlers = [(evt.EVT_C_STORE, lambda event: received.append(event.dataset.Modality) or 0)]
    tls = credentials.context(server=True)
    port = pacs.start_server(("127.0.0.1", 0), False, tls, evt_handlers=handlers).server_address[1]
    sites.set_pacs(
        network.programme,
        COMMAND_LINE,
        "North",
        title="PACS",
        host="127.0.0.1",
        port=port,
        tls=True,
    )
    assert dcmtk("storescu", dicom_photo("1.0"), options=["-R"])
    try:
        for offered, expected in (
            (Credentials(), []),
            (credentials, ["DOC"]),
            (credentials, ["DOC"]),
        ):
            later(hours=1)
            deliver_due(network.programme, offered)
            assert received == expected
    finally:
        pacs.shutdown()
