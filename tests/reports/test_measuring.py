import numpy as np

from retinakit.reports.measuring.report import Entry, write_report
from retinakit.reports.pages import data_uri


def test_the_least_typical_come_first_and_masks_can_be_hidden(tmp_path, browser):
    densities = [*np.linspace(0.1, 0.12, 300), 0.02]
    entries = [Entry.of(f"{n}.jpg", [], {"vein_density": x}) for n, x in enumerate(densities)]
    entries.append(Entry.of("<b>bad</b>.jpg", ["too dark"], {}))
    pictures = [data_uri(np.zeros((8, 8, 3), np.uint8))] * 2
    write_report(tmp_path, entries, lambda place: pictures if place <= 300 else [])
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    captions = page.locator(".photographs figcaption").all_inner_texts()
    assert len(captions) == 201
    assert captions[0].startswith("300.jpg\nlow vein_density 0.02")
    assert "low" not in captions[1] and captions[-1] == "<b>bad</b>.jpg\ntoo dark"
    bars = page.get_by_label("Histogram of vein_density").locator("title").all_text_contents()
    assert sum(map(int, bars)) == 301
    assert page.locator(".masks").first.is_visible()
    page.get_by_label("Show masks").uncheck()
    assert not page.locator(".masks").first.is_visible()
