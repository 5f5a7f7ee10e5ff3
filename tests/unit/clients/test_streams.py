import json
import time
from dataclasses import replace

import numpy as np
import pytest

from harness.answers.compare import compare
from harness.clients import connect
from harness.clients.v2.dialects import sse_events
from harness.codecs.events import with_text_joined
from harness.data import DataFile, load_data
from harness.errors import (
    ConnectionLost,
    LimitExceeded,
    MalformedReply,
    Refused,
    StreamFailed,
    TargetError,
    TimedOut,
)
from harness.rows import Rows, cells
from harness.suite.runner.execution import transcript
from harness.target import Data, make_target
from harness.target.model import Limits
from tests.support.fakes.streams import DIALECTS, stream_server

PROTOCOLS = ("v2-rest", "v2-grpc")
everywhere = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture(scope="module", params=DIALECTS)
def served(request, tmp_path_factory):
    with stream_server(tmp_path_factory.mktemp("streams"), request.param) as fake:
        yield fake


@pytest.fixture
def fake(served):
    yield served
    served.model.flags.clear()


def text(value):
    return Rows({"text": [value]})


def ticks(count, pause_ms=0, fail_after=-1, start=0):
    row = {"start": start, "count": count, "pause_ms": pause_ms, "fail_after": fail_after}
    return Rows({name: [value] for name, value in row.items()})


def ticker(fake, protocol):
    return connect(fake.target.probe("v2-stream").streamed(), protocol)


@everywhere
@pytest.mark.parametrize("flags", [(), ("no_output_metadata",)])
def test_a_rows_answer_is_its_events_in_order_and_may_be_empty(fake, protocol, flags):
    fake.model.flags.update(flags)
    data = DataFile(fake.target.data_named()).first(100)
    with connect(fake.target, protocol) as client:
        answers = client.predict(data).outputs
    assert [len(words) for words in answers["word"]] == [5, 2, 0, 1, 6, 3]
    assert compare(data.expected, answers).same


@everywhere
def test_an_empty_stream_of_unknown_outputs_asks_for_their_names(fake, protocol):
    fake.model.flags.add("no_output_metadata")
    with connect(fake.target, protocol) as client, pytest.raises(TargetError, match="`outputs`"):
        client.predict(text(""))


@everywhere
def test_events_have_their_times_and_leaving_cancels(fake, protocol):
    with ticker(fake, protocol) as client:
        client.spread(2)
        with client.stream(client.prepare(ticks(1000, 20, start=7))) as stream:
            first, second = next(iter(stream)), next(iter(stream))
            assert client.predict(ticks(-1, start=7)).outputs["tick"].item() == 1
        assert stream.began < first.at <= second.at and stream.ended is None
        deadline = time.monotonic() + 5
        while client.predict(ticks(-1, start=7)).outputs["tick"].item():
            assert time.monotonic() < deadline


def test_several_requests_share_a_grpc_call(fake):
    with ticker(fake, "v2-grpc") as client:
        requests = [client.prepare(ticks(2, start=n), request_id=str(n)) for n in (10, 20)]
        with client.stream(*requests) as stream:
            seen = [(e.prediction.id, e.prediction.outputs["tick"].item()) for e in stream]
    assert sorted(seen) == [("10", 10), ("10", 11), ("20", 20), ("20", 21)]
    request, reply = transcript(stream.exchange)
    assert request.endswith("and 1 more on the same call")
    assert reply.startswith("OK event") and "tick" in reply


@everywhere
@pytest.mark.parametrize("fail_after", [0, 2])
def test_a_failure_is_a_refusal_with_its_evidence(fake, protocol, fail_after):
    with ticker(fake, protocol) as client, pytest.raises(Refused, match="failed on request") as e:
        client.predict(ticks(5, fail_after=fail_after))
    assert "failed on request" in transcript(e.value.exchange)[1]


def test_tritons_error_message_is_a_refusal_although_the_call_ends_well(tmp_path):
    with stream_server(tmp_path, "triton") as fake, ticker(fake, "v2-grpc") as client:
        request = replace(client.prepare(ticks(5, fail_after=1)), headers={})
        with pytest.raises(StreamFailed, match="failed on request") as e:
            client.send(request)
        assert "error_message" in transcript(e.value.exchange)[1]
        fake.model.flags.add("no_final")
        with pytest.raises(ConnectionLost, match="marked as final"):
            client.predict(ticks(2))


@pytest.mark.parametrize(
    ("flag", "fail_after", "error"),
    [
        ("cuts_on_error", 2, ConnectionLost),
        ("ends_within_event", -1, ConnectionLost),
        ("not_sse", -1, MalformedReply),
    ],
)
def test_a_cut_stream_or_another_body_is_no_success(fake, flag, fail_after, error):
    fake.model.flags.add(flag)
    with ticker(fake, "v2-rest") as client, pytest.raises(error):
        client.predict(ticks(5, fail_after=fail_after))


@everywhere
@pytest.mark.parametrize(
    ("flag", "value", "error"),
    [("drips", "a", TimedOut), ("endless", "a", LimitExceeded), ("", "a" * 2**16, LimitExceeded)],
    ids=["dripping", "endless", "huge"],
)
def test_a_stream_has_the_limits_of_any_reply(fake, protocol, flag, value, error):
    fake.model.flags.add(flag)
    limits = fake.target.limits.model_copy(update={"reply_mb": 0.02})
    changes = {"limits": limits, "timeout": 0.3 if error is TimedOut else 30}
    with connect(fake.target.model_copy(update=changes), protocol) as client, pytest.raises(error):
        client.predict(text(value))


@pytest.mark.parametrize("value", ["two words", ""])
def test_the_other_dialects_replies_are_named_and_never_read(fake, value):
    spoken = fake.target.stream.dialect
    if spoken == "mlserver" and not value:
        value = "one"  # Its empty stream has no reply to tell by.
    other = fake.target.stream.model_copy(update={"dialect": DIALECTS[spoken == "mlserver"]})
    with (
        connect(fake.target.model_copy(update={"stream": other}), "v2-grpc") as client,
        pytest.raises(TargetError, match=f'dialect = "{spoken}"'),
    ):
        client.predict(text(value))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_events_of_other_kinds_are_no_answers(dialect):
    def read(*chunks):
        return [list(event.outputs) for event in sse_events(chunks, dialect, {}, Limits())]

    tensor = {"name": "n", "datatype": "INT32", "shape": [1], "data": [1]}
    reply = {"model_name": "m"} | ({"n": 1} if dialect == "triton" else {"outputs": [tensor]})
    named = b"event: token\ndata: %s\n\n" % json.dumps(reply).encode()
    others = [b"event: ping\ndata: 12:00\n\n", b'event: ping\ndata: {"type": "ping"}\n\n']
    others += [b"data: {}\n\n", b"data:  \n\n", b"event: end\n\n"]
    assert read(*others, named, *others) == [["n"]]
    with pytest.raises(StreamFailed):
        read(named, b"event: error\n\n")
    with pytest.raises(MalformedReply):
        read(b'event: token\ndata: {"model\n\n')


@everywhere
def test_a_timeout_says_that_events_were_still_coming(fake, protocol):
    with ticker(fake, protocol) as client, pytest.raises(TimedOut, match=r"\d+ events? came in"):
        client.send(client.prepare(ticks(1000, 20)), 0.5)


@pytest.mark.parametrize(
    ("pieces", "whole"),
    [(["a ", b"\xc3", b"\xbc"], ["a ü"]), ([], [""]), (["a", None], ["a", None])],
)
def test_pieces_of_text_are_joined_as_bytes(pieces, whole):
    assert with_text_joined(np.array(pieces, object)).tolist() == whole


def declared(stream):
    endpoints = [{"protocol": "v2-rest", "url": "http://127.0.0.1:1"}]
    endpoints.append({"protocol": "seldon-rest", "url": "http://127.0.0.1:1"})
    data = [{"name": name, "file": "rows.csv"} for name in ("plain", "tokens")]
    table = {"name": "t", "model": "m", "version": "1", "endpoints": endpoints, "data": data}
    return make_target(table | {"stream": {"dialect": "triton"} | stream})


def test_the_streamed_target_has_the_keys_of_the_stream_table():
    target = declared({"model": "s", "data": "tokens", "outputs": ["token"]})
    streamed = target.streamed()
    assert (target.streams, streamed.streams) == (False, True)
    assert (streamed.model, streamed.version, streamed.outputs) == ("s", None, {"token": "token"})
    assert [each.name for each in (*streamed.data, *streamed.endpoints)] == ["tokens", "v2-rest"]


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        ({"only": True, "model": "s"}, "goes at the top"),
        ({"version": "2"}, "needs `model`"),
        ({"data": "token"}, "did you mean 'tokens'"),
    ],
)
def test_a_stream_table_that_does_not_fit_is_refused(stream, message):
    with pytest.raises(TargetError, match=message):
        declared(stream)


@pytest.mark.parametrize("last", [[[5, 6], [7, 8]], [[5, 6]]], ids=["even", "ragged"])
def test_expected_answers_are_flat_for_a_stream_alone(tmp_path, last):
    rows = [{"x": 1, "frames": [[1, 2], [3, 4]]}, {"x": 2, "frames": last}]
    (file := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    target = declared({}).model_copy(update={"data": (Data(file=file, expected="frames"),)})
    plain, streamed = (load_data(t.data_named()).expected for t in (target, target.streamed()))
    assert cells(plain["frames"])[0] == [[1, 2], [3, 4]]
    assert cells(streamed["frames"]) == [[1, 2, 3, 4], [n for frame in last for n in frame]]
