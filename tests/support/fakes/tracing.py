"""A tracer to put in front of a fake server, and exporters for each format that we receive."""

import re
import secrets
import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace

import grpc
import requests
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.Thrift import TMessageType, TType
from thrift.transport.TTransport import TMemoryBuffer

from harness.receivers import Span
from tests.support.fakes.serving import Reply

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_FORMATS = {
    "traceparent": r"00-([0-9a-f]{32})-([0-9a-f]{16})-0([01])",
    "uber-trace-id": r"([0-9a-f]{32}):([0-9a-f]{16}):0:([01])",
    "x-b3-traceid": r"([0-9a-f]{32}) ([0-9a-f]{16}) ([01])",
}


def otlp_request(spans):
    request = ExportTraceServiceRequest()
    scope = request.resource_spans.add().scope_spans.add()
    for span in spans:
        scope.spans.add(
            trace_id=bytes.fromhex(span.trace_id),
            span_id=bytes.fromhex(span.span_id),
            parent_span_id=bytes.fromhex(span.parent_id),
            name=span.name,
            start_time_unix_nano=int(span.start_s * 1e9),
            status={"code": 2 * span.is_error},
        )
    return request.SerializeToString()


def _kind(value):
    kinds = {dict: TType.STRUCT, list: TType.LIST, str: TType.STRING, bool: TType.BOOL}
    return kinds.get(type(value), TType.I64)


def _write(protocol, value):
    if isinstance(value, dict):
        protocol.writeStructBegin("")
        for number, field in value.items():
            if field is None:
                continue
            protocol.writeFieldBegin("", _kind(field), number)
            _write(protocol, field)
            protocol.writeFieldEnd()
        protocol.writeFieldStop()
        protocol.writeStructEnd()
    elif isinstance(value, list):
        protocol.writeListBegin(TType.STRUCT, len(value))
        for element in value:
            _write(protocol, element)
        protocol.writeListEnd()
    else:
        writers = {str: protocol.writeString, bool: protocol.writeBool, int: protocol.writeI64}
        writers[type(value)](value)


def jaeger_datagram(spans, *, parent_by_reference=False):
    def signed(id):
        return int.from_bytes(bytes.fromhex(id), signed=True)

    def struct(span):
        parent = signed(span.parent_id)
        return {
            1: signed(span.trace_id[16:]),
            2: signed(span.trace_id[:16]),
            3: signed(span.span_id),
            4: 0 if parent_by_reference else parent,
            5: span.name,
            6: [{4: parent}] if parent_by_reference else [],
            8: int(span.start_s * 1e6),
            10: [{1: "component", 3: "true"}, {1: "error", 5: span.is_error}],
        }

    protocol = TCompactProtocol(buffer := TMemoryBuffer())
    protocol.writeMessageBegin("emitBatch", TMessageType.ONEWAY, 1)
    _write(protocol, {1: {1: {1: "fake"}, 2: list(map(struct, spans))}})
    return buffer.getvalue()


def send(exporter, port, message):
    """Whether the receiver took the message. Over UDP there is no telling."""
    if exporter == "otlp-http":
        return requests.post(f"http://127.0.0.1:{port}/v1/traces", message, timeout=30).ok
    if exporter == "otlp-grpc":
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel, suppress(grpc.RpcError):
            return channel.unary_unary(EXPORT)(message, timeout=30) == b""
        return False
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(message, ("127.0.0.1", port))
    return None


def encoded(exporter, spans):
    return jaeger_datagram(spans) if exporter == "jaeger-udp" else otlp_request(spans)


class Tracer:
    """Give it to `fake_server` as `wrap`. `flags` name its faults and its legal quirks."""

    def __init__(self, exporter, port, *flags, header="traceparent"):
        self._exporter, self._port, self._header = exporter, port, header
        self.has = flags.__contains__

    def __call__(self, answer):
        def traced(call):
            start_s, caller = time.time(), self._caller(call.headers)
            is_grpc = "host" not in call.headers
            if self._header in call.headers and not caller and self.has("chokes"):
                return Reply("INTERNAL" if is_grpc else 500)
            reply = answer(call)
            trace_id, parent_id, sampled = caller or (secrets.token_hex(16), "", "1")
            if self.has("restarts") or (sampled == "0" and self.has("restarts_unsampled")):
                trace_id, parent_id, sampled = secrets.token_hex(16), "", "1"
            if (sampled == "1" or self.has("records_unsampled")) and not self.has("silent"):
                is_error = reply.status in (500, "INTERNAL", "UNKNOWN") and not self.has("unmarked")
                span = Span(trace_id, secrets.token_hex(8), parent_id, "call", start_s, is_error)
                self._export(self._spoiled(span))
            return reply

        return traced

    def _caller(self, headers):
        names = (self._header, "x-b3-spanid", "x-b3-sampled")
        value = " ".join(headers[name] for name in names if name in headers)
        found = re.fullmatch(_FORMATS[self._header], value)
        return found.groups() if found and found[1].strip("0") else None

    def _spoiled(self, span):
        if self.has("orphan"):
            return replace(span, parent_id="")
        if self.has("behind_proxy"):
            return replace(span, parent_id=secrets.token_hex(8))
        if self.has("shares_span") and span.parent_id:
            return replace(span, span_id=span.parent_id, parent_id="")
        if self.has("other_callers"):  # Its spans are not about our calls.
            return replace(span, trace_id=secrets.token_hex(16), parent_id="", start_s=1.0)
        return span

    def _export(self, span):
        def export():
            with suppress(OSError):
                send(self._exporter, self._port, encoded(self._exporter, [span]))

        if self.has("slow"):
            threading.Timer(0.6, export).start()
        else:
            export()
