"""Take the screenshots in docs/service.md. Needs the `dev` extra and Chromium.

python examples/service_pictures.py
"""

import io
import secrets
import shutil
import socket
import tempfile
import threading
from pathlib import Path

import uvicorn
from PIL import Image, ImageEnhance, ImageOps
from playwright.sync_api import sync_playwright

from retinakit.service.access.actors import COMMAND_LINE, Role
from retinakit.service.access.users import add_user
from retinakit.service.cases.erasure import erase_patient
from retinakit.service.programme import Programme
from retinakit.service.web.app import create_app

ROOT = Path(__file__).parents[1]
IMAGES = ROOT / "docs" / "images"
PASSWORD = secrets.token_urlsafe()


def logged_in(browser, url, login, width, height, scale):
    viewport = {"width": width, "height": height}
    page = browser.new_page(base_url=url, viewport=viewport, device_scale_factor=scale)
    page.set_default_timeout(120_000)
    page.goto("/login")
    page.get_by_label("User name").fill(login)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("button", name="Log out").wait_for()
    return page


def choose(page, eye, image):
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=92)
    file = {"name": f"{eye}.jpg", "mimeType": "image/jpeg", "buffer": stream.getvalue()}
    page.set_input_files(f"input[name={eye}]", file)


def shot(page):
    page.wait_for_load_state("networkidle")
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def take_pictures(browser, url, programme):
    left = Image.open(ROOT / "examples" / "retina.jpg")
    phone = logged_in(browser, url, "nurse", 390, 900, 1.5)
    phone.get_by_label("Patient id").fill("0417")
    choose(phone, "right", ImageOps.mirror(left).rotate(8))
    choose(phone, "left", ImageEnhance.Brightness(left).enhance(0.08))
    form = shot(phone)
    phone.get_by_role("button", name="Screen").click()
    phone.locator(".verdict").wait_for()
    both = ImageOps.expand(form, (0, 0, form.width + 30, 0), "white")
    both.paste(shot(phone), (form.width + 30, 0))
    both.save(IMAGES / "service-phone.webp")

    # One picture under two patients would clear neither.
    erase_patient(programme, COMMAND_LINE, "North clinic", "0417")
    phone.goto("/upload")
    phone.get_by_label("Patient id").fill("0418")
    choose(phone, "right", ImageOps.mirror(left).rotate(8))
    choose(phone, "left", left)
    phone.get_by_role("button", name="Screen").click()
    phone.locator(".verdict").wait_for()
    case = phone.url.rpartition("/")[2]
    desk = logged_in(browser, url, "reader", 1366, 800, 1)
    desk.goto(f"/read/{case}")
    desk.keyboard.press("h")
    shot(desk).save(IMAGES / "service-reading.webp")


def main():
    with (
        tempfile.TemporaryDirectory() as data,
        socket.create_server(("127.0.0.1", 0)) as listener,
        sync_playwright() as playwright,
    ):
        Path(data, "service.toml").write_text("review_share = 1\n")
        with Programme(data) as programme:
            for login, role in (("nurse", Role.OPERATOR), ("reader", Role.SPECIALIST)):
                add_user(programme, COMMAND_LINE, login, PASSWORD, role=role, site="North clinic")
            server = uvicorn.Server(uvicorn.Config(create_app(programme), log_config=None))
            (thread := threading.Thread(target=server.run, args=[[listener]])).start()
            try:
                browser = playwright.chromium.launch(
                    executable_path=shutil.which("chromium"),
                    args=["--disable-background-networking", "--disable-component-update"],
                )
                take_pictures(browser, f"http://127.0.0.1:{listener.getsockname()[1]}", programme)
            finally:
                server.should_exit = True
                thread.join()


if __name__ == "__main__":
    main()
