"""Whatever a page links to or names in the repository exists."""

import re
from itertools import pairwise

from tests.docs.manual import PAGES, ROOT, each, fenced_blocks, tokens

OURS = ("src", "tests", "benchmarks", "examples", "docs")
PATHS = [
    f"/{path.relative_to(ROOT).as_posix()}" for top in OURS for path in ROOT.glob(f"{top}/**/*")
]
# A Python file, or a path from the top of the repository.
NAMED_PATH = re.compile(rf"(?<![\w/.])(?:(?:{'|'.join(OURS)})/[\w/.-]*\w|[\w/]+\.py\b)")
RETFOUNDS_OWN = {"main_finetune.py"}


def spans(page):
    return [span for token in tokens(page) for span in token.children or ()]


def anchors(page):
    titles = [text.content for tag, text in pairwise(tokens(page)) if tag.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def links(page):
    written = [span.attrs.get("href") or span.attrs.get("src") for span in spans(page)]
    written += re.findall(r'<img [^>]*src="([^"]+)"', page.read_text("utf-8"))
    return {link for link in written if link and "://" not in link}


@each(PAGES)
def test_links_lead_to_files_and_headings(page):
    assert {link for link in links(page) if not leads_somewhere(link, page)} == set()


@each(PAGES)
def test_named_files_exist(page):
    code = [span.content for span in spans(page) if span.type == "code_inline"]
    code += [text for _, text in fenced_blocks(page)]
    named = set(NAMED_PATH.findall("\n".join(code))) - RETFOUNDS_OWN
    assert {name for name in named if not any(x.endswith(f"/{name}") for x in PATHS)} == set()


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert set(others) <= {ROOT / link for link in links(readme)}
