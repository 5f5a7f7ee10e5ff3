import pytest

from tests.support.pages import PAGES, ROOT


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    is_current = (ROOT / name).read_text(encoding="utf-8") == PAGES[name]()
    assert is_current, f"{name} is out of date; run: python -m tests.support.pages"
