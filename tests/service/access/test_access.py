import re
from datetime import timedelta

import pytest
from sqlalchemy import update

from retinakit.service.access import users
from retinakit.service.access.actors import COMMAND_LINE, Role
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Event, Login, LoginAttempt, Patient, Token, User, now
from retinakit.service.web.app import ROUTERS
from retinakit.service.web.guard import COOKIE
from tests.service.support import PASSWORD, PEOPLE, photo

OPERATORS, READERS = {"nurse", "south-nurse"}, {"ada", "south-reader"}
TOKENS = {"token", "south-token"}
USERS = OPERATORS | READERS | {"root"}
EVERYONE = USERS | TOKENS | {"stranger"}
# Written out, so that a new route fails here until someone has decided who may call it.
ALLOWED = {
    "GET /healthz, GET /login, POST /login, GET /setup, POST /setup": EVERYONE,
    "GET /, GET /session, GET /password, POST /password, POST /logout": USERS,
    "POST /api/v1/cases, GET /api/v1/cases, GET /api/v1/cases/{case_id}, "
    "POST /api/v1/cases/{case_id}/images, GET /api/v1/cases/{case_id}/report.pdf, "
    "GET /api/v1/cases/{case_id}/fhir": TOKENS,
    "GET /upload, POST /upload, GET /folder, POST /folder, POST /folder/names, "
    "POST /cases/{case_id}/retake, POST /cases/{case_id}/refer, POST /cases/{case_id}/referral, "
    "GET /referrals, POST /referrals, GET /register/{which}, POST /register/{which}, "
    "GET /register/{which}/letters.pdf, GET /import, POST /import, POST /patients, "
    "GET /patients/{patient_id}, POST /patients/{patient_id}, POST /patients/{patient_id}/left, "
    "POST /patients/{patient_id}/appointment, GET /patients/{patient_id}/letter.pdf": OPERATORS,
    "GET /cases, POST /cases, GET /cases/{case_id}, GET /cases/{case_id}/report.pdf, "
    "GET /cases/{case_id}/letters/{recipient}.pdf, GET /photographs/{photograph_id}/{view}, "
    "POST /cases/{case_id}/eye, POST /cases/{case_id}/only-eye, POST /cases/{case_id}/swap, "
    "POST /cases/{case_id}/confirm, POST /cases/{case_id}/patient, POST /cases/{case_id}/move, "
    "POST /cases/{case_id}/remove, POST /cases/{case_id}/restore, "
    "POST /cases/{case_id}/withdraw, POST /cases/{case_id}/reinstate": OPERATORS | READERS,
    "GET /queue, POST /queue/next, GET /read/{case_id}, POST /read/{case_id}, "
    "POST /read/{case_id}/preview": READERS,
    "GET /admin, GET /admin/sites, POST /admin/sites, POST /admin/tokens, POST /admin/revoke, "
    "POST /admin/sites/change, POST /admin/sites/retire, POST /admin/folder, "
    "POST /admin/callers, POST /admin/pacs, GET /admin/users, POST /admin/users, "
    "POST /admin/users/change, POST /admin/users/unlock, "
    "POST /admin/users/password, POST /admin/users/disable, GET /admin/models, "
    "POST /admin/models, POST /admin/models/compare, POST /admin/models/switch, "
    "POST /admin/export, GET /admin/erase, POST /admin/erase, POST /admin/erase/preview, "
    "GET /admin/audit, POST /admin/audit": {"root"},
}
ROUTES = {route: who for routes, who in ALLOWED.items() for route in routes.split(", ")}


def test_the_table_has_every_route():
    declared = {f"{m} {r.path}" for router in ROUTERS for r in router.routes for m in r.methods}
    assert declared == ROUTES.keys()


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize("who", sorted(EVERYONE))
def test_every_route_against_every_role(network, who):
    case = network.upload("NORTH-1", right="1.0", name="Nora North")
    ids = {"case_id": case["id"], "photograph_id": case["images"][0]["id"], "view": "small"}
    ids |= {"patient_id": network.rows(Patient)[0].id, "which": "all", "recipient": "doctor"}
    clients = {"token": network.api, "south-token": network.south_api}
    client = network[who] if who in PEOPLE else clients.get(who) or network.browser()
    client.get("/login")
    outsider = who.startswith("south")
    fields = {"patient": "X", "text": "Nora", "version": "0", "photograph": ids["photograph_id"]}
    fields |= {"reason": "a slip", "identifier": "Y"}

    for route in sorted(ROUTES, key=lambda route: (route == "POST /logout", route[0])):
        method, path = route.format(**ids).split()
        if method == "GET":
            response = client.get(path)
        else:
            files = {name: ("left.jpg", photo()) for name in ("images", "left")}
            response = client.submit(path, files, **fields)
        to_login = response.headers.get("location", "").startswith("/login") and path != "/logout"
        refused = response.status_code in (401, 403) or to_login
        if who not in ROUTES[route]:
            assert refused or response.headers["location"].startswith("/login"), route
        elif outsider and "_id}" in route:
            assert response.status_code == 404, route
        elif route not in ("POST /login", "GET /setup"):
            assert not refused and response.status_code < 500, route
            assert method == "POST" or response.status_code < 400 or "letters" in route, route
        if outsider or who in ("stranger", "root"):
            assert not re.search(rb"NORTH-1|Nora North", response.content), route
            assert who == "root" or case["id"] not in str(response.headers) + response.text, route
    if outsider or who in ("stranger", "root"):
        assert network.fetch(case) == case


def test_another_sites_photograph_cannot_be_reached_through_ones_own_case(network):
    north = network.upload(right="1.0")
    south = network.upload(right="1.0", api=network.south_api)
    path, foreign = f"/cases/{south['id']}/eye", north["images"][0]["id"]
    assert (
        network["south-nurse"].submit(path, photograph=foreign, eye="left", reason="x").status_code
        == 404
    )
    assert foreign not in network["south-reader"].get(f"/read/{south['id']}").text
    assert network["south-reader"].submit("/queue/next", after=north["id"]).status_code == 404


def test_every_form_needs_its_own_sessions_csrf_token(network):
    theirs = re.search(r'name="csrf" value="(\w+)"', network["ben"].get("/queue").text)[1]
    for route, allowed in ROUTES.items():
        method, path = re.sub("{.*?}", "x", route).split()
        for who in allowed & {"nurse", "ada", "root"} if method == "POST" else ():
            assert network[who].post(path).status_code == 403, route
            assert network[who].submit(path, csrf=theirs).status_code == 403, route


@pytest.mark.parametrize("database", ["sqlite"])
def test_there_is_no_account_until_one_is_made_and_its_password_is_argon2(new_data):
    with Programme(new_data()) as programme:
        assert not users.all_users(programme)
        users.add_user(programme, COMMAND_LINE, "Root", PASSWORD, role=Role.ADMINISTRATOR)
        (user,) = users.all_users(programme)
    assert user.password_hash.startswith("$argon2id$")
    assert users.password_matches(user, PASSWORD)
    assert not users.password_matches(user, PASSWORD.upper())


def test_logging_in_gives_a_new_protected_cookie_that_is_stored_hashed(network):
    network["ada"].get("/")
    browser = network.browser(base_url="https://testserver")
    before = browser.get("/login").cookies[COOKIE]
    cookie = browser.log_in(" ADA ").headers["set-cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "Secure", "SameSite=lax"))
    assert before not in cookie
    assert all(login.digest not in cookie for login in network.rows(Login))


@pytest.mark.parametrize("aged", [{"seen_at": 61}, {"created_at": 12 * 60 + 1}])
def test_sessions_expire(network, aged):
    assert network["ada"].get("/queue").status_code == 200
    with network.programme.database.write() as session:
        session.execute(
            update(Login).values({k: now() - timedelta(minutes=v) for k, v in aged.items()})
        )
    assert network["ada"].get("/queue").headers["location"] == "/login"


def test_logging_out_disabling_and_a_new_password_end_sessions(network):
    stolen = network.browser(cookies=dict(network["nurse"].cookies))
    network["nurse"].submit("/logout")
    ada, ben = network["ada"], network["ben"]
    network["root"].submit("/admin/users/disable", login="ada", disabled="true")
    assert ben.submit("/password", old="wrong", new="another long one").status_code == 422
    assert ben.submit("/password", old=PASSWORD, new="short").status_code == 422
    ben.submit("/password", old=PASSWORD, new="another long one")
    for browser in (stolen, ada, ben):
        assert browser.get("/cases").headers["location"] == "/login"
    assert (ada.log_in("ada").status_code, ben.log_in("ben").status_code) == (401, 401)
    assert ben.log_in("ben", "another long one").status_code == 303
    own = network["root"].submit("/admin/users/disable", login="root", disabled="true")
    assert own.status_code == 409


def test_guessing_is_throttled_without_locking_the_owner_out(network):
    network["ada"].get("/")
    guesser = network.browser(client=("127.0.0.2", 1))
    assert [guesser.log_in("ada", f"guess {n}").status_code for n in range(6)] == [401] * 5 + [429]
    assert guesser.log_in("ada").status_code == 429
    assert network.browser().log_in("ada").status_code == 303
    with network.programme.database.write() as session:
        session.execute(update(LoginAttempt).values(at=now() - timedelta(minutes=16)))
    assert guesser.log_in("ada").status_code == 303


def test_tokens_are_shown_once_stored_hashed_and_revocable(network):
    root = network["root"]
    secret = re.search(
        r"rk_[\w-]+", root.submit("/admin/tokens", site="North", label="camera").text
    )[0]
    (token,) = [token for token in network.rows(Token) if token.label == "camera"]
    assert secret not in root.get("/admin/sites").text + str(vars(token))
    client = network.browser(headers={"Authorization": f"Bearer {secret}"})
    assert client.get("/api/v1/cases").status_code == 200
    root.submit("/admin/revoke", entry=token.id)
    assert client.get("/api/v1/cases").status_code == 401


def test_accounts_are_checked(network):
    def add(login="new", role="specialist", password=PASSWORD):
        return network["root"].submit("/admin/users", login=login, role=role, password=password)

    assert "needs a site" in add(role="operator").text
    assert "12 characters" in add(password="short").text
    assert "already a user" in add("ROOT").text
    assert "letters, digits" in add("(service)").text
    assert add().status_code == 303
    assert {user.login for user in network.rows(User)} == {"root", "new"}


def test_the_audit_trail_says_who_did_what_and_names_no_patient(network):
    case = network.upload("SECRET-ID", right="1.0", name="Secret Name")
    network["nurse"].submit("/cases", text="Secret")
    network["nurse"].get(f"/cases/{case['id']}/report.pdf")
    network.sign("ada", case, "1.0", note="secret note")
    network.browser().log_in("secret typed into the wrong box")
    trail = [(event.actor, event.action, event.subject) for event in network.rows(Event)]
    assert {("nurse", "downloaded report", case["id"]), ("ada", "signed", case["id"])} < set(trail)
    assert ("(unknown)", "failed login", "testclient") in trail
    assert "secret" not in str(trail).lower()
    page = network["root"].get("/admin/audit", params={"subject": case["id"]}).text
    assert "downloaded report" in page and "logged in" not in page
