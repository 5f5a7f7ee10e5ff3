import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.codecs import strict_json
from harness.errors import LimitExceeded, MalformedReply
from harness.target.model import Limits
from tests.support.strategies import quick

SHALLOW = Limits(nesting=8)
awkward = st.text('[]{}"\\é', max_size=30)


@quick
@given(layers=st.lists(st.tuples(awkward, st.booleans()), min_size=6, max_size=11))
def test_the_nesting_limit_is_exact_whatever_the_strings_hold(layers):
    document = 1
    for text, is_list in layers:
        document = [text, document] if is_list else {text: document}
    body = json.dumps(document).encode()
    if len(layers) <= SHALLOW.nesting:
        assert strict_json.parse(body, SHALLOW) == document
    else:
        with pytest.raises(LimitExceeded, match=r"raise `nesting` in \[limits\]"):
            strict_json.parse(body, SHALLOW)


def test_many_shallow_lists_are_within_the_limit():
    assert len(strict_json.parse(json.dumps([[1]] * 70_000).encode())) == 70_000


@pytest.mark.parametrize(("element", "most"), [(b"0", 2**17), (b"[]", 2**20 // 40)])
def test_a_short_reply_of_very_many_values_is_past_the_size_limit(element, most):
    def parse(count):
        return strict_json.parse(b"[%s]" % b",".join([element] * count), Limits(reply_mb=1))

    assert len(parse(most - 4)) == most - 4
    with pytest.raises(LimitExceeded, match="more values than fit in 1 MB"):
        parse(most + 1)


def test_the_highest_limit_can_be_reached():
    assert strict_json.parse(b"[" * 512 + b"]" * 512, Limits(nesting=512))


@pytest.mark.parametrize(
    "body", [b"", b"[NaN]", b"[Infinity]", b"[1e999]", b"[1,]", b"{} {}", b'"\xff"', b'"\\ud800"']
)
def test_what_is_not_json_is_malformed(body):
    with pytest.raises(MalformedReply, match="not JSON"):
        strict_json.parse(body)


def test_64_bit_integers_stay_exact():
    numbers = [2**53 + 1, 2**64 - 1, -(2**63)]
    assert strict_json.parse(json.dumps(numbers).encode()) == numbers


def test_a_boolean_is_not_an_integer():
    with pytest.raises(
        MalformedReply, match="`n` should be an integer, but has another type: True"
    ):
        strict_json.expect(True, int, "`n`")
