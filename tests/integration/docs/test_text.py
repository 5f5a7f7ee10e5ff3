import tomllib
from urllib.parse import unquote, urlsplit

import pytest

from harness.target import Target, load_target
from tests.integration.docs.pages import PAGES, ROOT, anchors, blocks, links
from tests.support.pages import PAGES as GENERATED

each_page = pytest.mark.parametrize("page", PAGES)


@each_page
def test_relative_links_resolve(page):
    broken = []
    for link in map(urlsplit, links(page)):
        file = (ROOT / page).parent / unquote(link.path) if link.path else ROOT / page
        if not link.scheme and not (
            file.exists() and (not link.fragment or link.fragment in anchors(file))
        ):
            broken.append(link.geturl())
    assert not broken


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_toml_parses_and_a_whole_target_file_loads(page, tmp_path):
    for block in blocks(page, "toml"):
        table = tomllib.loads(block)
        if {key for key, field in Target.model_fields.items() if field.is_required()} <= set(table):
            (tmp_path / "target.toml").write_text(block, "utf-8")
            assert load_target(tmp_path / "target.toml").name == table["name"]


def test_every_page_is_linked_from_another():
    linked = {
        ((ROOT / page).parent / urlsplit(link).path).resolve()
        for page in PAGES
        for link in links(page)
    }
    assert [page for page in PAGES[1:] if (ROOT / page).resolve() not in linked] == []


def test_the_manual_stays_short():
    written = [page for page in PAGES if page not in GENERATED]
    words = {page: len((ROOT / page).read_text("utf-8").split()) for page in written}
    assert {page: n for page, n in words.items() if "/guides/" in page and n > 800} == {}
    assert sum(words.values()) <= 18_000
