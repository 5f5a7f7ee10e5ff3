"""Reads OTLP's export request: https://opentelemetry.io/docs/specs/otlp/"""

from base64 import b64encode
from collections.abc import Callable, Iterator

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from harness.receivers.spans import NAME_CHARACTERS, Span, Unreadable

MOST_BYTES = 4 * 2**20
"""Of one request, as in the OpenTelemetry Collector's gRPC receiver."""


def read_protobuf(message: bytes) -> Iterator[Span]:
    try:
        request = ExportTraceServiceRequest.FromString(message)
    except (DecodeError, UnicodeDecodeError):
        raise Unreadable from None
    return _spans(request, bytes.hex)


def read_json(message: bytes) -> Iterator[Span]:
    try:
        request = json_format.Parse(message, ExportTraceServiceRequest(), True)
    except (json_format.ParseError, ValueError, TypeError, RecursionError):
        raise Unreadable from None
    # OTLP writes ids in hex, which protobuf has just decoded as if it were base64.
    return _spans(request, lambda id: b64encode(id).decode().lower())


def _spans(request: ExportTraceServiceRequest, as_hex: Callable[[bytes], str]) -> Iterator[Span]:
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                ids = [as_hex(id) for id in (span.trace_id, span.span_id, span.parent_span_id)]
                if tuple(map(len, ids)) not in ((32, 16, 16), (32, 16, 0)):
                    raise Unreadable
                yield Span(
                    trace_id=ids[0],
                    span_id=ids[1],
                    parent_id=ids[2] if ids[2].strip("0") else "",
                    name=span.name[:NAME_CHARACTERS],
                    start_s=span.start_time_unix_nano / 1e9,
                    is_error=span.status.code == Status.STATUS_CODE_ERROR,
                )
