import io
import re
import tomllib
from datetime import date, timedelta

import openpyxl
import pytest

from retinakit.errors import RetinakitError
from retinakit.service.programme import Programme
from retinakit.service.reporting.activity import site_activity
from retinakit.service.storage.schema import Patient
from retinakit.service.wording import placeholders
from tests.service.support import in_days, photo

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])
SHEET = (
    "Diabetes clinic;;;;;;\nHospital No.;First name;Surname;DOB;Gender;Phone;GP;Ward\n"
    "007;Ann;Lee;31/01/1950;female;+44 1;Dr Who;A\nb2;伟;张;02/03/1961;M;=1+1;;B\n"
)


def load(network, text=SHEET, name="patients.csv", **fields):
    return network["nurse"].in_place("/import", {"table": (name, text)}, **fields)


def sheet(response):
    return list(openpyxl.load_workbook(io.BytesIO(response.content)).active.values)


def test_a_spreadsheet_is_imported_again_and_again(network):
    assert load(network).headers["location"] == "/import?added=2&updated=0&unused=Ward"
    exported = network["nurse"].get("/register/all?xlsx=true")
    assert [row[:2] + row[3:5] for row in sheet(exported)[1:]] == [
        ("007", "Ann Lee", "Female", "+44 1"),
        ("b2", "伟 张", "Male", "=1+1"),
    ]
    assert "added=0&updated=2" in load(network, exported.content, "x.xlsx").headers["location"]
    assert load(network, "Nr,Tel\nB2,555\n", **{"column-identifier": "nr"}).is_redirect
    born = {x.key: (x.birth_date, x.contact) for x in network.rows(Patient)}
    assert born == {"007": (date(1950, 1, 31), "+44 1"), "b2": (date(1961, 3, 2), "555")}
    assert network.listed("/register/all", "south-nurse") == []


@sqlite_only
def test_a_faulty_spreadsheet_names_its_rows_and_changes_nothing(network):
    load(network)
    faulty = "id,name,dob\n1,A,\n1,B,\nNA,C,\n1.23457E+11,D,\n5,E,soon\n007,Bob Ray,\n8,Fine,\n"
    detail = load(network, faulty).json()["detail"]
    assert re.findall(r"row (\d):", detail) == list("34567") and detail.startswith("patients.csv")
    assert "Nr, Ort" in load(network, "Nr,Ort\n1,2\n").json()["detail"]
    assert "x.xlsx cannot be read" in load(network, b"junk", "x.xlsx").json()["detail"]
    assert len(network.rows(Patient)) == 2


def test_a_patient_is_followed_from_recall_to_referral_and_back(network, later):
    load(network)
    nurse, ann = network["nurse"], network.patient_page("007")
    assert network.listed("/register/due") == ["007", "b2"]
    nurse.submit(f"{ann}/appointment", day=in_days(3))
    assert network.listed("/register/booked") == ["007"]
    later(days=4)
    assert network.listed("/register/missed") == ["007"]

    cleared = network.upload("B2", right="0.0", left="0.0")
    referred = network.sign("ada", network.upload("007", right="1.0", left="0.0"), "1.0", "0.0")
    assert (cleared["due"], referred["due"]) == (in_days(365), in_days(28))
    assert network.listed("/register/due") == network.listed("/register/missed") == []
    nurse.get(f"/cases/{referred['id']}")
    later(days=29)
    assert network.listed("/upload") == network.listed("/referrals") == ["007"]
    network.mend(referred, "referral", status="missed")
    assert network.listed("/register/missed") == ["007"]
    assert network.mend(referred, "referral", status="seen")["state"] == "closed"
    assert network.listed("/upload") == [] and "Seen by" in nurse.get("/referrals").text
    later(days=340)
    assert network.listed("/register/due") == ["b2", "007"]
    nurse.submit(f"{ann}/left", stop="true", reason="Moved away")
    assert (network.listed("/register/due"), network.listed("/register/left")) == (["b2"], ["007"])


def test_overdue_work_is_listed_first_but_buries_no_emergency(network, later):
    for patient, code in (("routine", "17"), ("semi", "1.0")):
        network.upload(patient, right=code)
    later(days=30)
    urgent = network.upload("urgent", right="4")
    assert network.listed("/queue", "ada") == ["semi", "urgent", "routine"]
    assert network.listed("/upload") == ["semi", "urgent", "routine"]
    assert network["ada"].submit("/queue/next").headers["location"] == f"/read/{urgent['id']}"


@sqlite_only
def test_turnaround_runs_from_first_queueing_to_first_signature(network, later):
    case = network.upload(right="1.0")
    later(minutes=170)
    network.sign("ada", case, "1.0")
    later(days=2)
    network.sign("ben", case, "1.0", second="true")
    network.sign("ada", case, "1.0", note="corrected")
    assert site_activity(network.programme)[0].turnaround // timedelta(minutes=1) == 170


@sqlite_only
def test_every_list_is_a_workbook_with_ids_as_text(network):
    network.upload("007", right="4")
    lists = {"nurse": ["/upload", "/cases", "/referrals", "/register/all"], "ada": ["/queue"]}
    for who, paths in lists.items():
        for path in paths:
            assert "xlsx=true" in network[who].get(path).text
            assert sheet(network[who].get(f"{path}?xlsx=true"))[1][0] == "007"
    for path in ("", "/users", "/sites", "/audit"):
        assert len(sheet(network["root"].get(f"/admin{path}?xlsx=true"))) > 2


@sqlite_only
def test_letters_are_in_the_clinics_wording(new_data, new_network, pdf_text):
    data = new_data()
    (data / "wording.toml").write_text(
        '[letters]\nrefer = "Hola {name}: antes del {due}."', "utf-8"
    )
    load(network := new_network(data))
    case = network.sign("ada", network.upload("007", right="4", left="0.0"), "4", "0.0", note="#x")
    letters = f"/cases/{case['id']}/letters"
    assert f"Hola Ann Lee: antes del {in_days(2)}." in pdf_text(
        network["nurse"].get(f"{letters}/patient.pdf")
    )
    doctor = pdf_text(network["nurse"].get(f"{letters}/doctor.pdf"))
    for expected in ("Dear Dr Who", "Right eye: Rhegmatogenous", "note: #x", "Signed by Dr Ada"):
        assert expected in doctor
    recall = pdf_text(network["nurse"].get("/register/due/letters.pdf"))
    assert "Dear 伟 张" in recall and "Your appointment" not in recall and "Ann" not in recall


@sqlite_only
@pytest.mark.parametrize("line", ['[letters]\nrecall = "{findings}"', '[service]\nLog = "{x.y}"'])
def test_a_wording_with_an_unknown_placeholder_is_refused_at_the_start(new_data, line):
    (data := new_data()).joinpath("wording.toml").write_text(line)
    with pytest.raises(RetinakitError, match="It may use"):
        Programme(data)


@sqlite_only
def test_every_word_that_an_operator_or_patient_sees_can_be_translated(
    cli, network, new_network, pdf_text, tmp_path
):
    data = network.programme.data
    assert cli("admin", "wording", "--data", data, "--out", tmp_path / "all.toml")[0] == 0
    tables = tomllib.loads((tmp_path / "all.toml").read_text("utf-8"))
    words = network.programme.words.model_copy(
        update={
            name: {
                key: "字" + "".join(f" {{{x}}}" for x in placeholders(text))
                for key, text in table.items()
            }
            for name, table in tables.items()
            if name != "days"
        }
    )
    (data / "wording.toml").write_text("")
    words.write(tmp_path / "translated.toml")
    (tmp_path / "translated.toml").replace(data / "wording.toml")
    network = new_network(data)
    nurse = network["nurse"]
    retake = network.upload("1", right="0.0 OTHER_EYE", left="blurred", name="伟")
    signed = network.sign("ada", network.upload("2", right="4", symptoms="sudden"), "4")
    network.mend(retake, "remove", photograph=retake["images"][1]["id"], reason="错")
    paths = ["/login", "/upload", "/folder", "/cases", "/referrals", "/register/due", "/import"]
    paths += ["/register/all", "/password", "/queue", "/none", network.patient_page("1")]
    texts = [
        nurse.get(path).text for path in (*paths, *(f"/cases/{x['id']}" for x in (retake, signed)))
    ]
    texts += [
        nurse.submit("/folder/names", pattern="{patient}_{eye}", paths="1_右.jpg\n2.dcm").text
    ]
    for fields in ({}, {"patient": "1"}, {"patient": "?"}):
        refusal = nurse.in_place("/upload", {"left": ("1.jpg", photo())}, **fields).json()
        texts += [refusal["detail"], *refusal["answers"].values()]
    for name in ("report", "letters/patient", "letters/doctor"):
        texts.append(pdf_text(nurse.get(f"/cases/{signed['id']}/{name}.pdf")))
    texts.append(" ".join(sheet(nurse.get("/cases?xlsx=true"))[0]))

    card = signed["images"][0]["model"]
    model = re.search(rf"字: (.*?) \({card}", texts[-4])[1]
    data_words = (
        f"retinakit nurse North Dr Ada UTC {model} left right jpg dcm patient eye date visit field"
    )
    for text in texts:
        labels = re.findall(r'(?:title|alt|aria-label|placeholder|data-busy)="(.*?)"', text)
        visible = re.sub(r"<[^>]*>|&#?\w+;|\b[0-9a-f]{12,32}\b|\d\d:\d\d [A-Z]+", " ", text)
        english = set(re.findall("[A-Za-z]{2,}", " ".join([visible, *labels])))
        assert english <= set(re.findall("[A-Za-z]+", data_words)), text
