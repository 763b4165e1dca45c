"""Outcomes that were once wrong."""

import html
import io
import re
import subprocess

import pydicom
import pytest

from retinakit.clinical.grading import Note
from retinakit.service.storage.schema import Photograph, Reading
from tests.service.support import ScriptedScreener, dicom_photo, in_days, photo

pytestmark = pytest.mark.parametrize("database", ["sqlite"])


def verdict(case):
    return case["outcome"], case["urgency"]


def test_the_gravest_open_opinion_holds_until_a_signature(network, pdf_text):
    case = network.sign("ada", network.upload(right="0.0", left="0.0"), "4", "0.0")
    doubted = network.sign("ben", case, "0.0", "0.0", second="true")
    assert (*verdict(doubted), doubted["findings"]) == ("refer", "urgent", "4")
    assert doubted["due"] == case["due"] == in_days(2) and doubted["action"] == case["action"]
    report = pdf_text(network.api.get(f"/api/v1/cases/{case['id']}/report.pdf"))
    assert "Right eye Rhegmatogenous" in report and "Opinions of this photograph differ" in report
    assert network.sign("ada", case, "0.0", "0.0")["outcome"] == "cleared"


def test_a_colleagues_decision_is_not_preselected_and_a_milder_one_is_confirmed(network):
    case = network.upload(right="17", left="0.0")
    network["ben"].get("/")
    network.sign("ada", case, "17", "0.0", decision="routine", second="true")
    path = f"/read/{case['id']}"
    assert '<option value="" selected>As the findings' in network["ben"].get(path).text

    form = network.reading("ben", case, "4", "0.0", decision="routine")
    preview = network["ben"].in_place(f"{path}/preview", **form).json()
    assert preview["milder"] and preview["detail"].startswith("Refer: routine")
    (answer,) = network["ben"].in_place(path, **form).json()["answers"]
    assert len(network.rows(Reading)) == 1
    signed = network.sign("ben", case, "4", "0.0", decision="routine", answer=answer)
    assert verdict(signed) == ("refer", "routine")


def test_after_a_conflict_only_the_readers_own_changes_are_applied(network):
    case = network.upload(right="1.0", left="7")
    first, second = (image["id"] for image in case["images"])
    form = network.reading("ben", case, "1.0", "7;27", note="mine")
    network.mend(case, "swap")
    network.sign("ada", case, "0.0", "7")
    page = html.unescape(network["ben"].submit(f"/read/{case['id']}", **form).text)
    ticked = re.findall(r'name="marks-(\w+)" value="([\w.]+)"[^>]* checked', page)
    assert set(ticked) == {(first, "0.0"), (second, "7"), (second, "27")}
    assert re.search(rf'name="eye-{first}".*?value="(\w+)" selected', page, re.DOTALL)[1] == "left"
    for change in (
        "Dr Ada signed.",
        "Photograph 1: right eye → left eye.",
        "Photograph 1: Moderate diabetic retinopathy → Normal.",
        "Photograph 2: Epiretinal membrane → Epiretinal membrane, Laser spots.",
        "Note for the clinic: mine",
    ):
        assert change in page


def test_symptoms_and_notes_reach_a_specialist_also_after_a_signature(network):
    healthy = {"right": "0.0", "left": "0.0"}
    noted = network.upload("A", **healthy, note="sudden loss of sight")
    sudden = network.upload("B", **healthy, symptoms="sudden")
    assert network.upload("C", **healthy, symptoms="none")["outcome"] == "cleared"
    assert (verdict(noted), verdict(sudden)) == (("refer", "semi-urgent"), ("refer", "urgent"))
    assert network.queue() == [sudden["id"], noted["id"]]
    form = network.reading("ada", sudden, "0.0", "0.0")
    assert network["ada"].in_place(f"/read/{sudden['id']}", **form).json()["answers"]
    assert network.sign("ada", noted, "0.0", "0.0")["outcome"] == "cleared"
    assert verdict(network.mend(noted, "refer", symptoms="sudden")) == ("refer", "urgent")


def test_a_retake_that_a_specialist_asked_for_is_escalated_when_it_is_late(network, later):
    case = network.sign(
        "ada", network.upload(right="1.0", left="0.0"), "0.0", "0.0", decision="retake"
    )
    later(days=13)
    assert network.fetch(case)["outcome"] == "retake" and network.listed("/upload") == ["P1"]
    later(days=2)
    assert verdict(network.fetch(case)) == ("refer", "semi-urgent")
    assert network.queue() == [case["id"]] and network.listed("/upload") == ["P1"]


def test_an_overnight_retake_stays_listed_and_its_photograph_lifts_the_referral(network, later):
    network.upload(right="0.0", left="blurred", name="Ann Lee")
    later(hours=20)
    assert network.listed("/upload") == ["P1"] and network.queue()
    files = {"left": ("a.jpg", photo())}
    question = network["nurse"].in_place("/upload", files, patient="p1").json()
    assert "Ann Lee" in question["detail"] and len(network.rows(Photograph)) == 2
    case_id, _ = question["answers"]
    assert network["nurse"].in_place("/upload", files, patient="p1", answer=case_id).is_redirect
    assert network.fetch({"id": case_id})["outcome"] == "cleared"
    assert not network.queue() and not network.listed("/upload")


def test_a_later_complete_visit_replaces_an_unfinished_one_while_it_stands(network, later):
    first = network.upload(right="0.0")
    later(days=1)
    second = network.upload(right="0.0", left="0.0")
    assert network.fetch(first)["state"] == "replaced" and not network.queue()
    network.mend(second, "withdraw")
    assert network.queue() == [first["id"]]


def test_reports_do_not_contradict_themselves(network, pdf_text, program):
    def report(case):
        return network.api.get(f"/api/v1/cases/{case['id']}/report.pdf")

    def pictures(case):
        command = [program("pdfimages"), "-list", "-"]
        return subprocess.check_output(command, input=report(case).content).count(b" image ")

    overruled = network.upload("A", right="1.0", left="0.0")
    assert pictures(overruled) == 3
    assert pictures(network.sign("ada", overruled, "0.0", "0.0")) == 2
    assert "Only the left eye" in pdf_text(report(network.upload("B", left="0.0", only_eye="left")))
    swapped = network.upload("C", right="0.0 OTHER_EYE", left="0.0 OTHER_EYE")
    assert "looks like the other eye" in pdf_text(report(swapped))
    assert not network.mend(swapped, "swap")["images"][0]["reason"]
    assert "other eye" not in pdf_text(report(swapped))


def test_every_note_survives_storage_and_can_lower_the_urgency(network):
    for note in Note:
        case = network.upload(f"P-{note.name}", right=f"4 {note.name}")
        assert note in case["images"][0]["reason"] or note is Note.EYE_CONFLICT
        assert case["urgency"] == case["images"][0]["urgency"]
    assert network.upload(right="4 URGENCY_UNLIKELY")["due"] == in_days(28)


def test_an_artery_occlusion_waits_for_no_specialist(network):
    case = network.upload(right="3", left="0.0")
    assert case["due"] == in_days(0) and case["action"].startswith("Emergency")


def test_a_programme_can_refer_for_retinopathy_alone(new_network, monkeypatch):
    monkeypatch.setenv("RETINAKIT_RETINOPATHY_ONLY", "true")
    network = new_network()
    cases = [network.upload(code, right=code, left="0.0") for code in ("7", "1.0", "8")]
    assert [case["outcome"] for case in cases] == ["cleared", "refer", "refer"]
    assert network.sign("ada", cases[0], "7", "0.0")["outcome"] == "cleared"


def test_photographs_that_cannot_be_trusted_do_not_clear(network):
    one_side = network.upload("A", right="0.0 OTHER_EYE", left="0.0")
    assert one_side["outcome"] == "incomplete" and "other eye" in one_side["reason"]
    confirmed = network.mend(one_side, "eye", photograph=one_side["images"][0]["id"], eye="right")
    assert confirmed["outcome"] == "cleared"

    pair = {"right": photo(), "left": photo()}
    first, second = network.upload("B", **pair), network.upload("C", **pair)
    assert network.fetch(first)["outcome"] == second["outcome"] == "incomplete"
    network.mend(second, "withdraw")
    assert network.fetch(first)["outcome"] == "cleared"

    two_people = dicom_photo("0.0", "R", PatientSex="F"), dicom_photo("0.0", "L", PatientSex="M")
    mixed = network.upload("D-17", right=two_people[0], left=two_people[1])
    assert mixed["outcome"] == "incomplete" and "differ in name" in mixed["reason"]
    assert network.mend(mixed, "confirm")["outcome"] == "cleared"
    assert (
        network.upload("B", right="0.0", left="0.0", name="Ann", visit="1")["outcome"] == "cleared"
    )
    assert network.upload("B", right="0.0", left="0.0", name="Bob", visit="2")["reason"]

    healthy = network.upload("007", right="0.0", left="0.0")
    network.upload("7", right="4")
    assert "similar name" in network.fetch(healthy)["reason"]
    assert network.mend(healthy, "confirm")["outcome"] == "cleared"


def test_an_instance_in_another_transfer_syntax_is_a_repeat(new_network):
    network = new_network(fields_per_eye=2)
    first = dicom_photo()
    dataset, again, other = pydicom.dcmread(io.BytesIO(first)), io.BytesIO(), io.BytesIO()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    dataset.save_as(again)
    network.upload("D-17", left=first, only_eye="left")
    case = network.upload("D-17", left=again.getvalue())
    assert (case["outcome"], len(case["images"])) == ("incomplete", 1)
    dataset.PixelData, dataset.ImageComments = dataset.PixelData[::-1], "VERDICT<4>"
    dataset.save_as(other)
    assert network.upload("D-17", left=other.getvalue())["outcome"] == "refer"


def test_a_body_that_ends_early_stores_nothing(network):
    files = [("images", (f"{name}.jpg", photo())) for name in ("left", "right", "sick_right")]
    whole = network.api.build_request("POST", "/api/v1/cases", data={"patient": "P"}, files=files)
    body, headers = whole.read(), {"Content-Type": whole.headers["content-type"]}
    for kept in (body.rindex(b"Content-Disposition") - 2, len(body) - 500, len(body) - 4):
        response = network.api.post("/api/v1/cases", content=body[:kept], headers=headers)
        assert response.status_code == 422 and "cut short" in response.text
    assert not network.files()
    assert network.api.post("/api/v1/cases", content=body, headers=headers).status_code == 201


def test_known_files_with_new_fields_are_applied_or_refused(network):
    pair = {"right": photo(), "left": photo()}
    network.upload(**pair, visit="2025", name="Ann Lee")
    assert network.post(**pair, visit="2026").status_code == 409
    assert network.post(**pair, visit="2025", name="Bob Ray").status_code == 409
    assert network.upload(**pair, visit="2025", name="Lee, Ann")["outcome"] == "cleared"
    assert network.upload(**pair, note="Her sight is dim")["outcome"] == "refer"
    network.upload("P2", left=(left := photo()))
    assert network.upload("P2", left=left, only_eye="left")["outcome"] == "cleared"
    assert network.post("P2", left=left, only_eye="right").status_code == 409
    network.upload("P3", left=left)
    assert "another patient" in network.post("P3", left=left, only_eye="left").json()["detail"]


def test_a_visit_that_was_never_screened_is_referred_despite_a_later_one(
    network, later, monkeypatch
):
    with monkeypatch.context() as broken:
        broken.delattr(ScriptedScreener, "screen")
        stuck = network.upload(right="4", visit="first")
    network.upload(right="0.0", left="0.0", visit="second")
    later(days=1)
    assert network.queue() == [stuck["id"]]
