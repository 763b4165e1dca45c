"""Draw the README's picture: a real report on retina.jpg and copies of it. Needs Chromium."""

import io
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw, ImageFilter, ImageOps
from playwright.sync_api import sync_playwright

import retinakit

HERE = Path(__file__).resolve().parent
WIDTH = 900


def write_photographs(folder: Path) -> None:
    left = Image.open(HERE / "retina.jpg")
    right = ImageOps.mirror(left).rotate(8)  # or it would be recognised as a copy
    letter = Image.new("RGB", (600, 800), "white")
    ImageDraw.Draw(letter).text((60, 60), "Appointment letter\n" * 12, "black", font_size=32)
    pictures = {
        "007_left": left,
        "007_right": right,
        "008_left": ImageOps.flip(left),
        "008_right": right.filter(ImageFilter.GaussianBlur(14)),
        "009_left": letter,
    }
    folder.mkdir()
    for name, picture in pictures.items():
        picture.save(folder / f"{name}.jpg", quality=95)


def picture_of(report: Path) -> Image.Image:
    """The report down to the end of its first visit, in two columns."""
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": WIDTH, "height": 2000})
        page.goto(report.resolve().as_uri())
        cut = round(page.locator("#v1").bounding_box()["y"]) - 8
        end = round(page.locator("#v1 > p").last.bounding_box()["y"]) - 8
        whole = Image.open(io.BytesIO(page.screenshot()))
    picture = Image.new("RGB", (2 * WIDTH, max(cut, end - cut)), "white")
    picture.paste(whole.crop((0, 0, WIDTH, cut)))
    picture.paste(whole.crop((0, cut, WIDTH, end)), (WIDTH, 0))
    return picture


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        write_photographs(Path("photos"))
        print(retinakit.screen("photos", out="results", pattern="{patient}_{eye}"))
        picture = picture_of(Path("results/report.html"))
    picture.save(HERE.parent / "docs" / "images" / "report.webp", quality=75)
