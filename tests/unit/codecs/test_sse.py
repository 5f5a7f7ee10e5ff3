import random

import pytest

from harness.codecs import sse
from harness.errors import ConnectionLost


def random_stream(rng):
    """The bytes, and the events in them."""
    ending = rng.choice([b"\n", b"\r", b"\r\n"])
    body, events = rng.choice([b"", b"\xef\xbb\xbf"]), []
    for _ in range(rng.randrange(6)):
        data = [b"x" + bytes(rng.choices(b'a: {"\x0b\xff', k=4)) for _ in range(rng.randint(1, 3))]
        kind = rng.choice([b"", b"error"])
        lines = [b"data:" + rng.choice([b"", b" "]) + line for line in data]
        for other in (b": keep-alive", b"id: 7", b"retry: 1", b"event: " + kind):
            lines.insert(rng.randint(0, len(lines)), other)
        body += ending.join(lines) + ending * rng.randint(2, 3)
        events.append((kind or b"message", b"\n".join(data)))
    return body, events


def chunked(body, rng):
    cuts = sorted(rng.choices(range(len(body) + 1), k=rng.randrange(len(body) + 1)))
    return [body[start:end] for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True)]


def test_any_chunking_gives_the_same_events():
    rng = random.Random(0)
    for _ in range(500):
        body, events = random_stream(rng)
        assert list(sse.parse(chunked(body, rng))) == events, body


def test_a_stream_cut_anywhere_never_gives_a_part_of_an_event():
    rng = random.Random(1)
    for _ in range(500):
        body, events = random_stream(rng)
        seen = []
        try:
            seen.extend(sse.parse([body[: rng.randint(0, len(body))]]))
        except ConnectionLost:
            continue
        assert seen == events[: len(seen)]


@pytest.mark.parametrize("rest", [b"da", b"data: {", b"data: {}\n", b"event: error\n"])
def test_an_end_within_an_event_is_an_error(rest):
    events = sse.parse([b"data: 1\n\n", rest])
    assert next(events).data == b"1"
    with pytest.raises(ConnectionLost):
        next(events)


def test_an_event_is_given_before_the_next_chunk_is_read():
    chunks = iter([b"data: 1\r\r", b"data: 2\r\r"])
    assert next(sse.parse(chunks)).data == b"1"
    assert list(chunks) == [b"data: 2\r\r"]


@pytest.mark.parametrize("end", [b"data: [DONE]\n\n", b"data:[DONE]\r\n", b"data: [DONE]"])
def test_done_ends_a_stream(end):
    assert list(sse.parse([b"data: 1\n\n", end])) == [(b"message", b"1")]


def test_nothing_is_awaited_after_done():
    chunks = iter([b"data: [DONE]\n\n", b"data: unread\n\n"])
    assert list(sse.parse(chunks)) == [] and next(chunks)


def test_done_does_not_hide_an_unfinished_event():
    with pytest.raises(ConnectionLost):
        list(sse.parse([b"data: 1\ndata: [DONE]"]))
