"""The pages in Chromium."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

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

    page.keyboard.type("2n1flaser\n")
    page.get_by_label("Note for the clinic").fill("<img src=x onerror=alert(1)> run")
    page.keyboard.press("Control+Enter")
    page.wait_for_url(f"**/read/{following['id']}")
    signed = network.fetch(case)
    assert [image["signed_findings"] for image in signed["images"]] == ["1.1;27", "0.0"]
    page.goto(f"/cases/{case['id']}")
    expect(page.locator(".verdict")).to_contain_text("<img src=x onerror=alert(1)> run")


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
    page.locator("select[name=site]").select_option("东村")
    page.get_by_role("button", name="Add user").click()
    expect(page.get_by_role("row", name="mei")).to_contain_text("东村")
    assert network.browser().log_in("mei").status_code == 303


def test_every_page_fits_a_phone(visit, network):
    case = network.upload("x" * 120, right="1.1;27", left="blurred", name="Ä" * 120)
    for login, paths in {
        "nurse": ["/upload", "/cases", f"/cases/{case['id']}", "/password", "/cases/none"],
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
