"""Every fault against every stock client."""

import time
from contextlib import ExitStack

import pytest

from harness.clients import connect
from harness.errors import ConnectionLost, LimitExceeded, MalformedReply, TimedOut, Unreachable
from harness.rows import Rows
from tests.integration.hostile.servers import faults_of, hostile
from tests.support.command import run_capped
from tests.support.fakes import JSON_PROTOCOLS, PROTOCOLS
from tests.support.fakes.serving import Reply

ROW = Rows({"size": [1.0], "age": [30], "city": ["Oslo"]})
STALLS = {"never_answers", "drips", "drips_head", "endless_messages"}
CUTS = {"dies", "hangs_up", "resets", "resets_stream"}
FLOODS = {"endless_body", "endless_unframed_body", "negative_chunk", "claims_terabytes"}
FLOODS |= {"compression_bomb", "double_compression_bomb", "value_bomb"}
SLACK_S = 10
"""For a busy machine. A client that ignores its deadline would wait for ever."""


def verdict_on(protocol, fault):
    is_rest = "grpc" not in protocol
    if fault in STALLS:
        return TimedOut
    if fault in CUTS or (is_rest and fault == "stops_short"):
        return ConnectionLost
    if fault in FLOODS or (is_rest and fault == "deep_nesting"):
        return LimitExceeded
    return MalformedReply


@pytest.mark.parametrize(
    ("protocol", "fault"), [(p, f) for p in PROTOCOLS + JSON_PROTOCOLS for f in faults_of(p)]
)
def test_a_fault_gives_its_error_in_time_and_without_a_retry(tmp_path, protocol, fault):
    timeout = 0.2 if fault in STALLS else 30
    with (
        hostile(tmp_path, protocol, fault, after=1, limits={"reply_mb": 5}) as server,
        connect(server.target) as client,
    ):
        client.predict(ROW)
        request, started = client.prepare(ROW), time.monotonic()
        with pytest.raises(Exception, match=r"^[^\x1b]{20,400}$") as caught:
            client.codec.read(client.send(request, timeout), 1)
        assert time.monotonic() - started < timeout + SLACK_S
        assert type(caught.value) is verdict_on(protocol, fault), caught.value
        assert len(server.spoiled) <= 1


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("fault", ["resets", "endless_body", "html_page"])
def test_the_next_call_is_not_spoiled(tmp_path, protocol, fault):
    with (
        hostile(tmp_path, protocol, fault, after=1, limits={"reply_mb": 1}) as server,
        connect(server.target) as client,
    ):
        (before,) = client.predict(ROW).outputs.values()
        with pytest.raises(verdict_on(protocol, fault)):
            client.predict(ROW)
        server.predictions = 0
        (after,) = client.predict(ROW).outputs.values()
        assert after.tolist() == before.tolist()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_server_that_died_is_then_unreachable(tmp_path, protocol):
    with hostile(tmp_path, protocol, "dies", after=0) as server, connect(server.target) as client:
        with pytest.raises(ConnectionLost):
            client.predict(ROW)
        with pytest.raises(Unreachable):
            client.predict(ROW)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_tls_where_plain_was_expected(tmp_path, protocol, server_tls):
    with (
        hostile(tmp_path, protocol, tls=server_tls) as server,
        connect(server.target) as client,
        pytest.raises(Unreachable, match=r"speaks TLS; write (http|grpc)s://127"),
    ):
        client.predict(ROW)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_plain_where_tls_was_expected(tmp_path, protocol):
    with (
        hostile(tmp_path, protocol, secure=True) as server,
        connect(server.target) as client,
        pytest.raises(Unreachable, match=r"is it plain (http|grpc)://"),
    ):
        client.predict(ROW)


def test_a_plain_server_that_mentions_https_is_not_taken_for_tls(tmp_path):
    reply = Reply(400, b"the image must be an HTTPS url")
    with (
        hostile(tmp_path, "dataframe", lambda peer, _: peer.answer(reply)) as server,
        connect(server.target) as client,
    ):
        assert client.send(client.prepare(ROW)).status == 400


_FLOODED = """
import sys
from harness.clients import connect
from harness.errors import CallError, LimitExceeded
from harness.rows import Rows
from harness.target import load_target

for file in sys.argv[1:]:
    with connect(load_target(file)) as client:
        try:
            client.predict(Rows({"size": [1.0], "age": [30], "city": ["Oslo"]}))
        except (CallError, LimitExceeded) as error:
            print("verdict", type(error).__name__)
"""


def test_floods_at_the_default_limits_stay_under_a_memory_cap(tmp_path):
    # A flood ends in the transport, which all protocols share. A claim reaches each one's reader.
    cases = [(p, f) for p in ("v2-rest", "v2-grpc") for f in faults_of(p) if f in FLOODS]
    claims = ("deep_nesting", "huge_shape", "huge_empty_shape", "endless_head")
    cases += [(protocol, fault) for protocol in PROTOCOLS for fault in claims]
    with ExitStack() as stack:
        files = [
            stack.enter_context(hostile(tmp_path, p, fault, after=0, name=f"{p}-{fault}")).file
            for p, fault in cases
        ]
        ended = run_capped("-c", _FLOODED, *files)
    verdicts = [line for line in ended.output.splitlines() if line.startswith("verdict")]
    assert verdicts == [f"verdict {verdict_on(*case).__name__}" for case in cases], ended.output
    assert ended.peak_mb < 450
