"""The manual's pages, parsed as GitHub parses them."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def fenced_blocks(page):
    """The language and the text of each."""
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]
