from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event

from retinakit.service.storage.schema import Reading


def test_the_queue_is_ordered_by_urgency_then_waiting_time(network):
    ids = [
        network.upload(f"P{n}", right=code)["id"]
        for n, code in enumerate(["17", "1.0", "4", "7", "3"])
    ]
    assert network.queue() == [ids[n] for n in (4, 2, 1, 3, 0)]


def test_next_passes_over_a_colleagues_case_and_skip_moves_on(network):
    ids = [network.upload(f"P{n}", right="1.0")["id"] for n in range(3)]

    def next_for(reader, **fields):
        return network[reader].submit("/queue/next", **fields).headers["location"]

    assert next_for("ada") == next_for("ada") == f"/read/{ids[0]}"
    assert next_for("ben") == f"/read/{ids[1]}"
    assert next_for("ada", after=ids[0]) == f"/read/{ids[2]}"
    assert next_for("ada", after=ids[2]) == "/queue"
    assert next_for("ben") == f"/read/{ids[0]}"


def test_signing_replaces_the_outcome_and_keeps_what_the_model_said(network):
    case = network.upload(right="1.0", left="0.0")
    signed = network.sign("ada", case, "0.3", "0.0", note="Two microaneurysms")
    assert (signed["outcome"], signed["findings"]) == ("cleared", "0.3")
    assert (signed["signed_by"], signed["report_status"]) == ("Dr Ada", "final")
    assert "follow-up" in signed["action"]
    assert (signed["images"][0]["findings"], signed["images"][0]["signed_findings"]) == (
        "1.0",
        "0.3",
    )
    assert network.queue() == []


def test_what_a_reading_concludes(network):
    expected = [
        (("0.0", "ungradable"), {}, ("refer", "semi-urgent")),
        (("17", "ungradable"), {}, ("refer", "semi-urgent")),
        (("0.0", "ungradable"), {"decision": "retake"}, ("retake", None)),
        (("other", "0.0"), {"note": "Toxoplasmosis"}, ("refer", "semi-urgent")),
        (("0.0", "0.0"), {"decision": "urgent"}, ("refer", "urgent")),
        (("6", "0.0"), {"decision": "routine", "answer": "Refer: routine"}, ("refer", "routine")),
        (("4;17", "0.1"), {}, ("refer", "urgent")),
    ]
    for number, (marks, fields, outcome) in enumerate(expected):
        case = network.upload(f"P{number}", right="1.0", left="0.0")
        signed = network.sign("ada", case, *marks, **fields)
        assert (signed["outcome"], signed["urgency"]) == outcome
        assert "0.0" not in signed["findings"].split(";")


def test_one_normal_eye_does_not_clear_a_patient(network):
    assert network.sign("ada", network.upload(right="1.0"), "0.0")["outcome"] == "refer"


def test_contradictory_readings_are_refused_and_the_note_is_kept(network):
    case = network.upload(right="1.0")
    for marks, decision in [
        ("", ""),
        ("0.0;4", ""),
        ("1.0;1.1", ""),
        ("99", ""),
        ("4", "retake"),
        ("4", "clear"),
    ]:
        form = network.reading("ada", case, marks, decision=decision, note="my long note")
        response = network["ada"].submit(f"/read/{case['id']}", **form)
        assert response.status_code == 422
        assert "my long note" in response.text
    assert not network.rows(Reading)


def test_two_specialists_cannot_overwrite_each_other(network):
    case = network.upload(right="1.0", left="0.0")
    forms = {
        "ada": network.reading("ada", case, "1.1", "0.0", note="from ada"),
        "ben": network.reading("ben", case, "0.0", "0.0", note="from ben"),
    }
    with ThreadPoolExecutor(2) as pool:
        sent = pool.map(lambda who: network[who].submit(f"/read/{case['id']}", **forms[who]), forms)
    won, lost = sorted(sent, key=lambda response: response.status_code)
    assert (won.status_code, lost.status_code) == (303, 409)
    assert "from ada" in lost.text and "from ben" in lost.text
    assert len(network.rows(Reading)) == 1


def test_nobody_signs_for_a_photograph_that_they_have_not_seen(network):
    case = network.upload(right="1.0", left="0.0")
    form = network.reading("ada", case, "0.0", "0.0")
    network.upload(left="4")
    assert network["ada"].submit(f"/read/{case['id']}", **form).status_code == 409


def test_a_second_reading_is_another_persons_and_holds_the_graver_view(network):
    case = network.upload(right="17", left="0.0")
    alone = network.reading("ada", case, "4", "0.0", second="true")
    assert network["ada"].submit(f"/read/{case['id']}", **alone).status_code == 409

    network["ben"].get("/queue")
    asked = network.sign("ada", case, "4", "0.0", second="true")
    assert (asked["report_status"], asked["urgency"]) == ("preliminary", "urgent")
    assert network["ada"].submit("/queue/next").headers["location"] == "/queue"
    own = network.reading("ada", case, "0.0", "0.0")
    assert network["ada"].submit(f"/read/{case['id']}", **own).status_code == 409
    signed = network.sign("ben", case, "16", "0.0")
    assert (signed["report_status"], signed["findings"]) == ("final", "16")


def test_a_signed_case_can_be_doubted_and_amended(network):
    case = network.upload(right="1.0", left="0.0")
    assert network.sign("ada", case, "0.0", "0.0")["outcome"] == "cleared"
    assert network.sign("ben", case, "1.0", "0.0", second="true")["outcome"] == "refer"
    assert network.sign("ada", case, "1.0", "0.0")["report_status"] == "amended"
    assert len(network.rows(Reading)) == 3


def test_new_photographs_reopen_a_signed_case_without_clearing_it(network):
    case = network.upload(right="1.0", left="blurred")
    network.sign("ada", case, "4", "ungradable")
    case = network.upload(left="0.0")
    assert (case["urgency"], case["queue_reason"]) == ("urgent", "new_photographs")
    assert case["signed_at"] is None


def test_the_clinic_is_told_when_a_sample_overturns_cleared(new_network):
    network = new_network(review_share=1)
    missed, fine = (network.upload(patient, right="0.0", left="0.0") for patient in "AB")
    network.sign("ada", missed, "10.0", "0.0")
    network.sign("ada", fine, "0.0", "0.0")
    home = network["nurse"].get("/upload").text
    assert missed["id"] in home and fine["id"] not in home
    assert "Refer: Urgent" in network["nurse"].get(f"/cases/{missed['id']}").text
    assert missed["id"] not in network["nurse"].get("/upload").text


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize("reader", ["ada", "south-reader"])
def test_the_queue_page_reads_an_index_in_order(network, reader):
    engine, queries = network.programme.database.engine, []
    network[reader].get("/")
    event.listen(engine, "before_cursor_execute", lambda *call: queries.append(call[2:4]))
    network.queue(reader)
    overdue, others, _ = [query for query in queries if "FROM cases" in query[0]]
    for statement, parameters in (overdue, others):
        with engine.connect() as connection:
            plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters).all()
        assert "queue_rank_due_queued_at" in str(plan)
        assert "SCAN" not in str(plan) and "TEMP B-TREE" not in str(plan)
