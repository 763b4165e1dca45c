import io
import mimetypes
from datetime import timedelta

import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from PIL import Image

from retinakit.service.reporting.activity import site_activity
from retinakit.service.reporting.share import Share
from retinakit.service.storage.schema import Case
from tests.service.support import dicom_photo

NAMES = ("张伟", "José Nguyễn", "Дмитрий", "김민준")
MARKUP = '<script>alert(1)</script> #read("x") *b* $x$ {{7*7}}'


def test_the_pdf_keeps_names_and_notes_as_text_and_says_who_signed(network, pdf_text):
    case = network.upload("=1+1", right="1.0", left=b"broken", name=" ".join(NAMES), note="w" * 300)
    path = f"/api/v1/cases/{case['id']}/report.pdf"
    preliminary = pdf_text(network.api.get(path))
    for expected in (*NAMES, "=1+1", "Preliminary", "Within 4 weeks", "could not be read"):
        assert expected in preliminary
    assert "w" * 300 in preliminary.replace(" ", "")
    network.sign("ada", case, "1.1", "ungradable", note=MARKUP)
    final = pdf_text(network.api.get(path))
    for expected in (MARKUP, "Signed by Dr Ada", "Refer: Urgent", case["images"][0]["model"]):
        assert expected in final
    assert "Preliminary" not in final and "Moderate diabetic" not in final


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_clinics_wording_reaches_pages_and_pdf(new_data, new_network, pdf_text):
    data = new_data()
    # With no [days], as the first release's files are.
    (data / "wording.toml").write_text('[deadlines]\nurgent = "今天就去"', "utf-8")
    network = new_network(data)
    path = f"/cases/{network.upload(right='4')['id']}"
    assert "今天就去" in network["nurse"].get(path).text
    assert "今天就去" in pdf_text(network["nurse"].get(f"{path}/report.pdf"))


def test_names_and_notes_stay_text_in_pages(network):
    case = network.upload(MARKUP, right="1.0", name=MARKUP, note=MARKUP, visit=MARKUP)
    network["root"].submit("/admin/tokens", site=MARKUP, label=MARKUP)
    pages = [network["ada"].get("/queue")]
    network.sign("ada", case, "1.0", note=f"</textarea>{MARKUP}")
    pages += [
        network["nurse"].get(path)
        for path in (
            "/upload",
            "/cases",
            f"/cases/{case['id']}",
            "/referrals",
            "/register/all",
            network.patient_page(MARKUP),
        )
    ]
    pages += [
        network["nurse"].search("/cases", MARKUP),
        network["ben"].get(f"/read/{case['id']}"),
    ]
    pages += [
        network["root"].get(f"/admin{p}") for p in ("", "/sites", "/users", "/erase", "/audit")
    ]
    for page in pages:
        assert "&lt;script&gt;alert(1)" in page.text and "{{7*7}}" in page.text
        assert "<script>" not in page.text
        assert page.headers["cache-control"] == "no-store"
    assert "No cases match" in network["nurse"].search("/cases", "%").text


def test_pictures_carry_no_metadata(network):
    graded, broken = network.upload(right="1.0", left=b"<html>")["images"]
    for view in ("small", "large", "uncropped", "heat"):
        content = network["ada"].get(f"/photographs/{graded['id']}/{view}").content
        assert Image.open(io.BytesIO(content)).width > 100 and b"VERDICT" not in content
        assert network["ada"].get(f"/photographs/{broken['id']}/{view}").status_code == 404


def test_fhir_is_preliminary_from_the_model_and_final_once_signed(network):
    case = network.upload(right="1.0", left="blurred", name="张伟")

    def report():
        response = network.api.get(f"/api/v1/cases/{case['id']}/fhir")
        assert response.headers["content-type"] == "application/fhir+json"
        return DiagnosticReport.model_validate(response.json())

    def observed(resource):
        contained = {f"#{each.id}": each for each in resource.contained}
        return {
            each.focus[0].reference: each.valueCodeableConcept and each.valueCodeableConcept.text
            for each in (contained[result.reference] for result in resource.result)
            if not each.code.coding
        }

    first = report()
    assert (first.status, first.resultsInterpreter) == ("preliminary", None)
    assert observed(first) == {"#right-eye": "Moderate diabetic retinopathy", "#left-eye": None}
    assert network.api.get(first.presentedForm[0].url).content.startswith(b"%PDF")
    network.sign("ada", case, "4", "0.0")
    final = report()
    assert (final.status, final.resultsInterpreter[0].display) == ("final", "Dr Ada")
    assert [concept.coding[0].code for concept in final.conclusionCode] == ["refer", "urgent", "4"]
    assert observed(final)["#left-eye"] == "Normal"


def test_fhir_says_when_it_was_taken_who_found_it_and_the_level_of_retinopathy(network):
    taken = {"AcquisitionDateTime": "20240105093000+0200"}
    right, left = dicom_photo("1.0", "R", **taken), dicom_photo("0.0", "L", **taken)
    case = network.upload("D-17", right=right, left=left)

    def report():
        answer = network.api.get(f"/api/v1/cases/{case['id']}/fhir").json()
        DiagnosticReport.model_validate(answer)
        observations = [x for x in answer["contained"] if x["resourceType"] == "Observation"]
        levels = {
            x["code"]["coding"][0]["code"]: x["valueCodeableConcept"]["coding"][0]["code"]
            for x in observations
            if "coding" in x["code"]
        }
        return answer, observations, levels

    answer, observations, levels = report()
    assert {x["effectiveDateTime"] for x in (answer, *observations)} == {"2024-01-05T07:30:00Z"}
    assert all(x["identifier"][0]["system"] for x in (answer, answer["contained"][0]))
    assert levels == {"71491-5": "LA18645-4", "71490-7": "LA18643-9"}
    assert all("device" in x and "performer" not in x for x in observations)
    network.sign("ada", case, "1.1", "0.3")
    _, observations, levels = report()
    assert levels == {"71491-5": "severe", "71490-7": "LA18644-7"}
    assert all(x["performer"][0]["display"] == "Dr Ada" and "device" not in x for x in observations)


@pytest.mark.parametrize("database", ["sqlite"])
def test_scripts_have_their_type_whatever_the_system_says(new_network):
    mimetypes.add_type("text/plain", ".js")
    assert (
        new_network()
        .browser()
        .get("/static/forms.js")
        .headers["content-type"]
        .startswith("text/javascript")
    )


def test_activity_is_counted_site_by_site(new_network):
    network = new_network(review_share=1)
    readings = [("1.0", "1.1", 1), ("1.0", "0.0", 2), ("0.0", "4", 4), ("0.0", "0.0", 9)]
    for number, (model, reader, hours) in enumerate(readings):
        case = network.upload(f"P{number}", right=model, left="0.0")
        network.sign("ada", case, reader, "0.0")
        with network.programme.database.write() as session:
            row = session.get(Case, case["id"])
            row.first_queued_at = row.first_signed_at - timedelta(hours=hours)
    network.upload("waiting", right="4", left="blurred")
    network.age(network.upload("old", right="blurred", api=network.south_api), days=31)

    north, south = site_activity(network.programme, days=30)
    assert (north.cases, north.signed, north.waiting, south.cases) == (5, 4, 1, 0)
    assert (north.retakes, north.referred) == (Share(1, 10), Share(3, 5))
    assert (north.agreement, north.missed) == (Share(2, 4), Share(1, 2))
    assert north.turnaround == timedelta(hours=3)
    assert site_activity(network.programme)[1].retakes == Share(1, 1)
