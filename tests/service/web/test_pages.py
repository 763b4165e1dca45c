"""The pages in Chromium."""

import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect
from sqlalchemy import delete

from retinakit.service.storage.schema import Login, Reading
from tests.service.support import PASSWORD, photo

pytestmark = pytest.mark.parametrize("database", ["sqlite"])
PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1366, "height": 800}


@pytest.fixture
def visit(browser, network, url):
    """Opens a logged-in page, and fails the test on any script error or outside request."""
    contexts, faults = [], []
    expect.set_options(timeout=30_000)

    def log_in(login, viewport=DESKTOP):
        network[login].get("/")
        contexts.append(browser.new_context(viewport=viewport, base_url=url))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
        ours = (url, f"blob:{url}", "data:")
        page.on("request", lambda sent: sent.url.startswith(ours) or faults.append(sent.url))
        page.goto("/")
        page.get_by_label("User name").fill(login)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("button", name="Log out")).to_be_visible()
        return page

    yield log_in
    for context in contexts:
        context.close()
    assert not faults


def choose(page, eye, verdict):
    file = {"name": f"{verdict}.jpg", "mimeType": "image/jpeg", "buffer": photo(verdict)}
    page.set_input_files(f"input[name={eye}]", file)


def drop(page, eye, verdict):
    transfer = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "dropped.jpg"));
            return transfer;
        }""",
        list(photo(verdict)),
    )
    page.dispatch_event(f"input[name={eye}]", "drop", {"dataTransfer": transfer})


def test_an_operator_on_a_phone_gets_advice_retakes_and_is_cleared(visit):
    page = visit("nurse", PHONE)
    page.get_by_label("Patient id").fill("0042")
    page.get_by_role("button", name="Screen").click()
    expect(page.get_by_role("alert")).to_have_text("Add at least one photograph.")
    choose(page, "right", "4")
    choose(page, "right", "0.0")
    page.get_by_title("Remove").first.click()
    drop(page, "left", "blurred")

    page.context.set_offline(True)
    page.get_by_role("button", name="Screen").click()
    expect(page.get_by_role("alert")).to_contain_text("No answer")
    page.context.set_offline(False)
    page.get_by_role("button", name="Screen").click()
    expect(page.locator(".verdict")).to_contain_text("Left eye: Blurred or hazy")
    address = page.url

    choose(page, "left", "0.0")
    page.get_by_role("button", name="Screen").click()
    expect(page.locator(".verdict h2")).to_have_text("Cleared")
    expect(page.locator("figure")).to_have_count(3)
    assert page.url == address


def test_a_specialist_reads_and_signs_by_keyboard(visit, network):
    network.age(network.upload(right="0.3", left="0.0"), days=365)
    case, following = network.upload(right="1.1", left="7"), network.upload("P2", right="17")
    page = visit("ada")
    page.get_by_role("button", name="Read the next case").click()
    page.wait_for_url(f"**/read/{case['id']}")
    viewer = page.locator(".current .viewer").first
    page.wait_for_load_state("networkidle")

    def colour_at(x, y):
        seen = Image.open(io.BytesIO(viewer.screenshot())).convert("RGB")
        return seen.getpixel((seen.width / 2 + x * seen.height, seen.height / 2 + y * seen.height))

    lesion, corner = (-1 / 16, -1 / 16), (-0.45, -0.45)
    plain = colour_at(*lesion)
    page.keyboard.press("h")
    assert colour_at(*lesion)[1] > plain[1] + 20
    disc = page.locator(".current polygon").first
    expect(disc).to_be_visible()
    assert disc.bounding_box()["height"] == pytest.approx(
        0.2 * viewer.bounding_box()["height"], 0.1
    )
    page.keyboard.type("hr")
    assert len(set(colour_at(*lesion))) == 1 and max(colour_at(*corner)) < 10
    page.keyboard.type("r++")
    assert colour_at(*corner) == pytest.approx(plain, abs=10)
    page.keyboard.type("0e")
    today, earlier = viewer.bounding_box(), page.locator(".other-visit").first.bounding_box()
    assert earlier["y"] == today["y"] and earlier["x"] > today["x"]
    page.keyboard.type("++")
    centred = disc.bounding_box()["x"]
    page.keyboard.press("ArrowRight")
    assert disc.bounding_box()["x"] < centred - 20

    page.keyboard.type("2n1flaser\n")
    page.get_by_label("Note for the clinic").fill("<img src=x onerror=alert(1)> run")
    page.keyboard.press("Control+Enter")
    page.wait_for_url(f"**/read/{following['id']}")
    signed = network.fetch(case)
    assert [image["signed_findings"] for image in signed["images"]] == ["1.1;27", "0.0"]
    page.goto(f"/cases/{case['id']}")
    expect(page.locator(".verdict")).to_contain_text("<img src=x onerror=alert(1)> run")


def test_keys_and_the_finding_search_do_what_the_reader_means(visit, network):
    case = network.upload(right="1.0", left="7")
    page = visit("ada")
    page.goto(f"/read/{case['id']}")

    def ticked():
        script = "all => all.map(f => [...f.querySelectorAll('input:checked')].map(b => b.value))"
        return page.locator(".current").evaluate_all(script)

    page.get_by_label("Decision").focus()
    page.keyboard.type("us")
    expect(page.get_by_label("Decision")).to_have_value("semi-urgent")
    assert ticked() == [["1.0"], ["7"]] and page.url.endswith(case["id"])
    page.get_by_label("Which eye").last.focus()
    page.keyboard.type("n")
    assert ticked() == [["1.0"], ["0.0"]]
    page.keyboard.type("1fDR\n")
    expect(page.locator(".marks.open label:not(.unmatched)")).to_have_text(
        [re.compile("diabetic")] * 3
    )
    assert ticked() == [["1.0"], ["0.0"]]
    page.keyboard.press("Escape")
    page.keyboard.type("fpdr\n2fAMD\nfpreretinal hemorrhage\nfsilicone\nfxyz\n")
    expect(page.get_by_text("No finding has that name").last).to_be_visible()
    assert ticked() == [["1.1"], ["6", "25", "28"]]

    expect(page.locator("#preview")).to_contain_text(
        "You will sign: Refer: semi-urgent. The findings"
    )
    page.get_by_role("button", name="Sign").first.click()
    page.get_by_role("button", name="all the same").click()
    page.wait_for_url("**/queue")
    assert network.fetch(case)["urgency"] == "semi-urgent"


def test_a_reading_outlives_a_cut_connection_an_ended_session_and_a_conflict(visit, network):
    case = network.upload(right="1.0", left="0.0")
    page = visit("ada")
    page.goto(f"/read/{case['id']}")
    page.keyboard.type("2ferm\n")
    page.get_by_label("Note for the clinic").fill("A long note")
    network.mend(case, "swap")
    page.context.set_offline(True)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("nothing was saved or signed")
    page.context.set_offline(False)
    with network.programme.database.write() as session:
        session.execute(delete(Login))
    page.keyboard.press("Control+Enter")
    with page.context.expect_page() as opened:
        page.get_by_role("alert").get_by_role("link", name="Log in").click()
    opened.value.get_by_label("User name").fill("ada")
    opened.value.get_by_label("Password").fill(PASSWORD)
    opened.value.keyboard.press("Enter")
    opened.value.wait_for_url("**/queue")

    page.locator("#sign").click()
    expect(page.get_by_role("alert")).to_contain_text("Photograph 1: right eye → left eye")
    assert not network.rows(Reading)
    page.locator("#sign").click()
    page.wait_for_url("**/queue")
    signed = network.fetch(case)
    assert signed["specialist_note"] == "A long note"
    assert [(x["eye"], x["signed_findings"]) for x in signed["images"]] == [
        ("left", "1.0"),
        ("right", "7"),
    ]


def test_an_operator_is_asked_before_joining_mends_a_slip_and_goes_back(visit, network):
    network.upload("A1", right="0.0", name="Ann Lee")
    page = visit("nurse")
    page.get_by_label("Patient id").fill("a1")
    choose(page, "left", "0.0")
    page.get_by_role("button", name="Screen").click()
    expect(page.get_by_role("alert")).to_contain_text("A1 belongs to Ann Lee")
    page.get_by_role("button", name="Add to the visit").click()
    expect(page.locator(".verdict h2")).to_have_text("Cleared")
    page.get_by_text("Correct the id or the name").click()
    form = page.locator("form[action$='/patient']")
    form.get_by_label("Name").fill("Anna Lee")
    form.get_by_label("Reason").fill("Misspelt")
    form.get_by_role("button").click()
    expect(page.locator("h1")).to_have_text("A1 Anna Lee")

    page.get_by_role("link", name="Cases").click()
    page.get_by_label("Part of an id").fill("anna")
    page.keyboard.press("Enter")
    page.wait_for_url("**/cases?search=*")
    page.get_by_role("link", name="Anna Lee").click()
    page.wait_for_selector(".verdict")
    page.go_back()
    expect(page.get_by_label("Part of an id")).to_have_value("anna")


def test_a_days_folder_is_checked_and_then_sent(visit, network, tmp_path):
    (day := tmp_path / "monday").mkdir()
    for name, verdict in {"OD-1": "0.0", "OS-1": "0.0", "OD-2": "4", "stray": "0.0"}.items():
        (day / f"{name}.jpg").write_bytes(photo(verdict))
    page = visit("nurse")
    page.get_by_role("link", name="Folder").click()
    page.set_input_files("[type=file]", day)
    expect(page.locator("#names")).to_contain_text("Try the pattern {eye}-{patient}")
    page.get_by_label("How the files are named").fill("{eye}-{patient}")
    expect(page.locator("#names")).to_contain_text("will not be sent: 1")
    assert not network.files()
    page.get_by_role("button", name="Send 3 photographs").click()
    expect(page.locator(".result .badge")).to_have_text(
        ["Cleared", "Cleared", "Sent to a specialist: Urgent"]
    )


def test_an_administrator_adds_a_site_and_its_operator(visit, network):
    page = visit("root")
    page.get_by_role("link", name="Sites").click()
    page.get_by_label("A new site's name").fill("东村")
    page.get_by_role("button", name="Add site").click()
    expect(page.get_by_role("heading", name="东村")).to_be_visible()
    page.get_by_role("link", name="Users").click()
    page.get_by_label("User name").fill("mei")
    page.get_by_label("Password, of").fill(PASSWORD)
    page.get_by_role("button", name="Add user").click()
    expect(page.get_by_role("alert")).to_have_text("An operator needs a site.")
    page.locator(".new-user [name=site]").select_option("东村")
    page.get_by_role("button", name="Add user").click()
    expect(page.get_by_role("row", name="mei")).to_contain_text("东村")
    assert network.browser().log_in("mei").status_code == 303


def test_every_page_fits_a_phone(visit, network):
    case = network.upload("x" * 120, right="1.1;27", left="blurred", name="Ä" * 120)
    for login, paths in {
        "nurse": [
            "/upload",
            "/cases",
            f"/cases/{case['id']}",
            "/password",
            "/cases/none",
            "/folder",
            "/referrals",
            "/register/all",
            "/import",
            network.patient_page("x" * 120),
        ],
        "ada": ["/queue", f"/read/{case['id']}"],
        "root": [f"/admin{p}" for p in ("", "/sites", "/users", "/models", "/erase", "/audit")],
    }.items():
        page = visit(login, PHONE)
        for path in paths:
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path


def test_the_api_docs_need_no_network(visit):
    page = visit("root")
    page.goto("/docs")
    expect(page.get_by_text("Create Case")).to_be_visible()
    expect(page.get_by_role("button", name="Authorize")).to_be_visible()
