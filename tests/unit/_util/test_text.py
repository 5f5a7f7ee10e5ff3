import tracemalloc

import pytest

from harness._util import text
from harness._util.text import glimpse, keep_secret, own_fault, sanitize

SECRET = "hunter2-hunter2\\é"


@pytest.fixture(autouse=True)
def one_secret(monkeypatch):
    monkeypatch.setattr(text, "_secrets", set())
    keep_secret(SECRET)


def test_control_characters_are_spelled_out():
    assert sanitize("a\x1b[2J\r\x9b\u202e\ud800\n\té") == "a\\x1b[2J\\r\\x9b\\u202e\\ud800\n\té"
    assert sanitize(b"\xff\x00") == "\\xff\\x00"


def test_long_text_is_cut_and_counted():
    assert sanitize("x" * 10, 10) == "x" * 10
    assert sanitize(b"x" * 2010, 10) == "x" * 10 + "... (2,000 more characters)"
    assert sanitize("x" * 2010, None) == "x" * 2010


@pytest.mark.parametrize("limit", range(1, 45, 4))
def test_no_cut_leaves_the_start_of_a_secret(limit):
    said = f"no {SECRET} {SECRET} here"
    for seen in (
        sanitize(said, limit),
        sanitize(said.encode(), limit),
        glimpse({"k": [said]}, limit),
    ):
        assert "hu" not in seen


def test_showing_a_huge_reply_copies_only_its_start():
    body, document = b"\xff" * 2**24, [["x" * 2**20] * 100] * 100
    tracemalloc.start()
    try:
        assert len(sanitize(body, 100) + glimpse(document)) < 300
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_fault_of_ours_says_whose_it_is_and_where():
    with pytest.raises(KeyError) as caught:
        {}["gone"]
    assert own_fault(caught.value).startswith(
        "a fault in the harness, not in the server: KeyError at test_text.py:"
    )
