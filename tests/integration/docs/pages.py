"""The manual's pages, and what stands in them."""

import re

from markdown_it import MarkdownIt

from tests.support import ROOT

_MANUAL = sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))
PAGES = ["README.md", "CONTRIBUTING.md", *_MANUAL]
_COMMAND = re.compile(r"(\w+=\S+ )*(python -m )?harness ")


def _tokens(file):
    return MarkdownIt().enable("table").parse((ROOT / file).read_text("utf-8"))


def blocks(page, language):
    return [t.content for t in _tokens(page) if t.type == "fence" and t.info == language]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").replace(" && ", "\n").splitlines()
    return [line.strip() for line in lines if _COMMAND.match(line.strip())]


def links(page):
    inline = (child for token in _tokens(page) for child in token.children or ())
    return [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]


def anchors(file):
    """As GitHub makes them from headings."""
    tokens = _tokens(file)
    titles = [tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
