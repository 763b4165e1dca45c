import re

import pytest

from retinakit.service.storage.schema import Event, Patient, Token
from retinakit.service.web.app import create_app
from tests.service.support import PASSWORD, Browser, model_folder, photo

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


def test_a_mistyped_id_is_corrected_with_a_reason_and_an_audit_entry(network):
    case = network.sign("ada", network.upload("0471", right="1.0", name="Ann Lea"), "1.0")
    path = f"/cases/{case['id']}"
    assert network["nurse"].submit(f"{path}/patient", patient="0417").status_code == 422
    mended = network.mend(case, "patient", patient="0417", name="Ann Lee", reason="two digits")
    assert (mended["patient"], mended["signed_by"]) == ("0417", "Dr Ada")
    assert [(x.identifier, x.name) for x in network.rows(Patient)] == [("0417", "Ann Lee")]
    assert "0471 Ann Lea → 0417 Ann Lee" in network["nurse"].get(path).text
    trail = network["root"].search("/admin/audit", "0417").text
    assert "corrected the id or name" in trail and "two digits" in trail and "Ann" not in trail


def test_a_second_eye_under_a_wrong_id_joins_its_visit_after_a_question(network):
    first, slip = network.upload("A1", right="0.0", name="Ann"), network.upload("A11", left="0.0")
    path = f"/cases/{slip['id']}/patient"
    question = network["nurse"].in_place(path, patient="a1", reason="slip").json()
    assert "A1 belongs to Ann" in question["detail"]
    assert network.mend(slip, "patient", patient="a1", answer=first["id"])["outcome"] == "withdrawn"
    assert network.fetch(first)["outcome"] == "cleared"
    assert network.listed("/register/all") == ["A1"]


def test_a_moved_photograph_takes_its_urgency_along_and_clears_nobody(network):
    case = network.sign("ada", network.upload("A", right="0.0", left="0.0"), "4", "0.0")
    other = network.upload("B", left="0.0")
    moved = {"photograph": case["images"][0]["id"], "patient": "B", "answer": other["id"]}
    left_behind = network.mend(case, "move", **moved)
    assert (left_behind["urgency"], left_behind["findings"]) == ("urgent", "")
    assert (left_behind["queue_reason"], len(left_behind["images"])) == ("corrected", 1)
    assert (network.fetch(other)["urgency"], len(network.fetch(other)["images"])) == ("urgent", 2)


def test_a_removed_photograph_keeps_the_referral_and_can_be_put_back(network):
    network.upload(right="0.0", left="0.0")
    case = network.upload(left="4")
    diseased = {"photograph": case["images"][2]["id"]}
    assert network.mend(case, "remove", **diseased)["urgency"] == "urgent"
    assert network.sign("ada", case, "0.0", "0.0")["outcome"] == "cleared"
    assert network.mend(case, "restore", **diseased)["findings"] == "4"


@sqlite_only
def test_a_swap_reopens_a_signed_case_and_is_not_undone_by_a_repeat(network):
    case = network.sign("ada", network.upload(right="1.0", left="0.0"), "1.1", "0.0")
    page = network["nurse"].get(f"/cases/{case['id']}").text
    version = re.search(r'name="version" value="(\d+)"', page)[1]
    swapped = network.mend(case, "swap", version=version)
    assert [image["eye"] for image in swapped["images"]] == ["left", "right"]
    assert (swapped["urgency"], swapped["signed_at"], swapped["due"]) == (
        "urgent",
        None,
        case["due"],
    )
    again = network["nurse"].submit(f"/cases/{case['id']}/swap", reason="x", version=version)
    assert again.status_code == 409


@sqlite_only
def test_a_withdrawn_case_leaves_the_lists_and_its_patient_is_recalled(network):
    network.upload(right="0.0", left="0.0", visit="earlier")
    case = network.upload(right="4")
    withdrawn = network.mend(case, "withdraw")
    assert (withdrawn["outcome"], withdrawn["report_status"]) == ("withdrawn", "entered-in-error")
    assert not network.queue() and network.listed("/register/due") == ["P1"]
    assert network["nurse"].submit(f"/cases/{case['id']}/swap", reason="x").status_code == 409
    assert network.api.get(f"/api/v1/cases/{case['id']}/fhir").status_code == 200
    assert network.mend(case, "reinstate")["urgency"] == "urgent"


def test_ids_match_in_any_case_and_search_finds_parts_in_any_script(network):
    assert network.upload("ab-12", right="0.0")["id"] == network.upload("AB-12", left="0.0")["id"]
    names = {"R1": "Дмитрий Иванов", "C1": "张伟", "V1": "José Nguyễn", "G1": "Σοφία Straße"}
    for identifier, name in names.items():
        network.upload(identifier, right="0.0", name=name)
    searches = {
        "B-1": "ab-12",
        "ИВАН": "R1",
        "伟": "C1",
        "nguyen jose": "V1",
        "ΣΟΦΙΑ strasse": "G1",
    }
    found = {text: network["nurse"].submit("/cases", text=text) for text in searches}
    for text, identifier in searches.items():  # as Back does
        assert text not in (address := found[text].headers["location"])
        assert network.listed(address) == [identifier]


@sqlite_only
def test_an_administrator_changes_users_and_lifts_lock_outs(network):
    root, nurse = network["root"], network["nurse"]
    network.upload("SOUTH-1", right="1.0", api=network.south_api)
    change = {"login": "nurse", "role": "specialist", "site": "South", "full_name": "Dr N"}
    assert root.submit("/admin/users/change", **change).is_redirect
    assert "SOUTH-1" in nurse.get("/queue").text and "Dr N" in root.get("/admin/users").text
    assert root.submit("/admin/users/change", login="root", role="specialist").status_code == 409
    for path, fields in (("unlock", {}), ("password", {"password": PASSWORD})):
        browser = network.browser()
        assert [browser.log_in("nurse", "wrong").status_code for _ in range(6)][-1] == 429
        assert "Locked out" in root.get("/admin/users").text
        root.submit(f"/admin/users/{path}", login="nurse", **fields)
        assert browser.log_in("nurse").is_redirect


@sqlite_only
def test_a_site_is_renamed_and_retired_and_keeps_its_referrals(network):
    root, case = network["root"], network.upload(right="4")
    network["nurse"].get("/")
    assert root.submit("/admin/sites/change", site="North", name="south").status_code == 409
    root.submit("/admin/sites/change", site="North", name="Hill")
    root.submit("/admin/sites/retire", site="Hill", retired="true")
    assert "retired" in network.post("P2", right="0.0").json()["detail"]
    assert network.queue() == [case["id"]] and network.listed("/referrals") == ["P1"]
    root.submit("/admin/sites/retire", site="Hill")
    assert network.upload("P2", right="0.0")


@sqlite_only
def test_a_form_sent_twice_issues_one_token(network):
    once = re.search(r'name="once" value="(\w+)"', network["root"].get("/admin/sites").text)[1]
    pages = [network["root"].submit("/admin/tokens", site="North", once=once).text for _ in "12"]
    assert ["rk_" in page for page in pages] == [True, False] and len(network.rows(Token)) == 3


@sqlite_only
def test_a_damaged_model_in_use_can_be_left(network, tmp_path):
    root = network["root"]
    card = (model_folder(tmp_path / "model", "ours") / "card.json").read_bytes()
    root.submit("/admin/models", {"files": ("card.json", card)})
    (folder,) = network.programme.data.glob("models/*")
    for step in ("compare", "switch"):
        assert root.submit(f"/admin/models/{step}", model=folder.name).is_redirect
    (folder / "card.json").write_text("{")
    assert "is damaged" in root.get("/admin/models").text
    assert root.submit("/admin/models/switch", model="bundled").is_redirect
    assert root.submit("/admin/models/switch", model=folder.name).status_code == 409
    assert network.upload(right=photo("4"))["outcome"] == "refer"


@sqlite_only
def test_the_first_administrator_is_made_once_with_the_printed_code(network):
    browser = Browser(create_app(network.programme, "the-code"), follow_redirects=False)
    assert network.browser().get("/setup").status_code == 404
    assert browser.get("/setup?code=guess").status_code == 404
    assert browser.get("/setup?code=the-code").status_code == 200
    fields = {"code": "the-code", "password": PASSWORD, "again": PASSWORD}
    assert browser.submit("/setup", **fields, login="lead").is_redirect
    assert browser.get("/admin/users").status_code == 200
    assert browser.submit("/setup", **fields, login="second").status_code == 404


@sqlite_only
def test_photographs_seen_as_an_earlier_visit_are_audited(network):
    earlier = network.sign("ada", network.upload(right="1.0", visit="1"), "1.0", note="Watch it")
    assert "Dr Ada: Watch it" in network["ben"].get(f"/read/{network.upload(right='4')['id']}").text
    seen = [(x.actor, x.subject) for x in network.rows(Event) if "earlier visit" in x.action]
    assert seen == [("ben", earlier["id"])]
    assert "as an earlier visit" in network["root"].search("/admin/audit", earlier["id"]).text
