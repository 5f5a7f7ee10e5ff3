"""The span receivers read each format, and survive whatever else is sent to them."""

import gc
import gzip
import random
import socket
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import get_args

import pytest
import requests

from harness._util.polling import wait_until
from harness.errors import HarnessError, TargetError
from harness.receivers import Span, SpanStore, jaeger_udp, otlp, receiving, spans
from harness.reference import ports
from harness.target.deployment import without_deployment
from harness.target.file import validated
from harness.target.tracing import Exporter, Tracing
from tests.support.fakes.tracing import encoded, jaeger_datagram, otlp_request, send

# Jaeger sends ids as signed numbers, and these would be negative.
SPAN = Span("f1" * 8 + "02" * 8, "e3" * 8, "d4" * 8, "predict", 1.5, True)
each_exporter = pytest.mark.parametrize("exporter", get_args(Exporter))


@pytest.fixture
def tracing(exporter):
    with ExitStack() as stack:
        yield Tracing(exporter=exporter, port=ports.reserve(stack, udp=exporter == "jaeger-udp"))


@pytest.fixture
def store(tracing):
    with receiving(tracing) as store:
        store.watch(SPAN.trace_id)
        yield store


@each_exporter
def test_a_span_arrives_whole_after_garbage(exporter, tracing, store):
    assert not send(exporter, tracing.port, b"\xff" * 100)
    with socket.socket() as stranger, suppress(ConnectionRefusedError):
        stranger.connect(tracing.address)
        stranger.sendall(b"\x16\x03\x01 as if TLS began")
    send(exporter, tracing.port, encoded(exporter, [SPAN]))
    assert wait_until(lambda: store.spans(SPAN.trace_id) == [SPAN], 30)
    assert store.unreadable


@each_exporter
def test_a_port_serves_one_receiver_at_a_time(tracing):
    taken = pytest.raises(HarnessError, match=f"127.0.0.1:{tracing.port}: the port is taken")
    with receiving(tracing), taken, receiving(tracing):
        pass
    with receiving(tracing) as store:
        assert not store.received


@pytest.mark.parametrize("exporter", ["otlp-grpc", "otlp-http"])
def test_an_oversized_request_is_refused(exporter, tracing, store):
    with suppress(requests.ConnectionError):
        huge = otlp_request([replace(SPAN, name="x" * otlp.MOST_BYTES)])
        assert not send(exporter, tracing.port, huge)
    assert not store.received


@pytest.mark.parametrize("exporter", ["otlp-http"])
def test_http_takes_json_gzip_and_chunks_but_no_gzip_bomb(tracing, store):
    url, zipped = f"http://{tracing.authority}/v1/traces", {"content-encoding": "gzip"}
    ids = {"traceId": SPAN.trace_id.upper(), "spanId": SPAN.span_id, "parentSpanId": SPAN.parent_id}
    rest = {"name": "predict", "startTimeUnixNano": "1500000000", "status": {"code": 2}, "new": 1}
    document = {"resourceSpans": [{"scopeSpans": [{"spans": [ids | rest]}]}]}
    assert requests.post(url, json=document, timeout=30).json() == {}
    chunks = iter([gzip.compress(otlp_request([SPAN]))])
    assert requests.post(url, chunks, headers=zipped, timeout=30).ok
    bomb = gzip.compress(otlp_request([replace(SPAN, name="x" * otlp.MOST_BYTES)]))
    assert requests.post(url, bomb, headers=zipped, timeout=30).status_code == 400
    assert store.spans(SPAN.trace_id) == [SPAN, SPAN]


def test_a_jaeger_span_without_a_name_does_not_spoil_its_batch():
    datagram = jaeger_datagram([replace(SPAN, name=None), SPAN])
    assert jaeger_udp.read_batch(datagram) == [replace(SPAN, name=""), SPAN]


def test_jaeger_may_name_the_parent_in_a_reference():
    assert jaeger_udp.read_batch(jaeger_datagram([SPAN], parent_by_reference=True)) == [SPAN]


@pytest.mark.parametrize(
    ("read", "sound"),
    [
        (jaeger_udp.read_batch, jaeger_datagram([SPAN])),
        (otlp.read_protobuf, otlp_request([SPAN])),
        (otlp.read_json, b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"x"}]}]}]}'),
    ],
    ids=["thrift", "protobuf", "json"],
)
def test_a_damaged_message_is_counted_and_raises_nothing(read, sound):
    rng, store = random.Random(0), SpanStore()
    for _ in range(1000):
        at = rng.randrange(len(sound))
        store.take(sound[:at] + rng.randbytes(rng.randrange(4)) + sound[at + 1 :], read)
    assert store.unreadable > 100
    gc.collect()  # Another test's finalizer would fail if it ran at the recursion limit.
    for endless in (sound[:14] + b"\x1c" * 60_000, b"[" * 60_000, b"[]", b"null"):
        store.take(endless, read)


def test_memory_is_bounded():
    store = SpanStore()
    store.watch(SPAN.trace_id)
    strangers = [replace(SPAN, trace_id="ab" * 16, parent_id="")] * (spans.MOST_NEW_TRACES + 1)
    store.take(b"", lambda _: [SPAN] * (spans.MOST_SPANS_PER_TRACE + 1) + strangers)
    assert len(store.spans(SPAN.trace_id)) == spans.MOST_SPANS_PER_TRACE
    assert len(store.new_traces()) == spans.MOST_NEW_TRACES


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"port": 4317}, "`port` needs `exporter`"),
        ({"exporter": "otlp-grpc", "host": "collector:4317"}, "give an IP address"),
    ],
)
def test_a_mistake_in_the_table_is_named(table, message):
    with pytest.raises(TargetError, match=message):
        validated(Tracing, table)


def test_the_default_address_is_loopback_at_the_usual_port():
    assert Tracing(exporter="otlp-http").address == ("127.0.0.1", 4318)


def test_another_deployment_keeps_the_header_but_not_the_exporter():
    table = {"tracing": {"propagation": "uber-trace-id", "exporter": "jaeger-udp", "port": 5775}}
    assert without_deployment(table)[0] == {"tracing": {"propagation": "uber-trace-id"}}
