"""The Jaeger agent's protocol: each UDP datagram is one `emitBatch` call in compact Thrift.

Apache Thrift reads the encoding. The field numbers are those of jaeger.thrift and agent.thrift in
https://github.com/jaegertracing/jaeger-idl. Their generated classes come only with jaeger-client,
which is retired and needs Tornado.
"""

import socket
from contextlib import AbstractContextManager
from typing import Any

from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

from harness.receivers.polling import polling
from harness.receivers.spans import NAME_CHARACTERS, Span, SpanStore, Unreadable

Struct = dict[int, Any]

_LARGEST_DATAGRAM = 2**16
_BUFFER_BYTES = 2**20

_CALL_BATCH, _BATCH_SPANS = 1, 2
_TRACE_LOW, _TRACE_HIGH, _SPAN, _PARENT, _NAME = 1, 2, 3, 4, 5
_REFERENCES, _START_US, _TAGS = 6, 8, 10
_REFERENCE_SPAN = 4
_TAG_KEY, _TAG_TEXT, _TAG_BOOL = 1, 3, 5

_READERS = {
    TType.BOOL: TCompactProtocol.readBool,
    TType.I32: TCompactProtocol.readI32,
    TType.I64: TCompactProtocol.readI64,
    TType.STRING: TCompactProtocol.readBinary,
}


def serving(bound: socket.socket, store: SpanStore) -> AbstractContextManager[None]:
    # UDP drops what does not fit, and a busy server sends in bursts.
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    return polling(bound, lambda: store.take(bound.recv(_LARGEST_DATAGRAM), read_batch))


def read_batch(datagram: bytes) -> list[Span]:
    try:
        protocol = TCompactProtocol(TMemoryBuffer(datagram))
        if protocol.readMessageBegin()[0] == "emitBatch":
            return list(map(_span, _value(protocol, TType.STRUCT)[_CALL_BATCH][_BATCH_SPANS]))
    except Exception:  # Thrift meets garbage with errors of many kinds, down to failed assertions.
        raise Unreadable from None
    raise Unreadable


def _value(protocol: Any, kind: int) -> Any:
    """A struct becomes a dict by field number, and a kind that we have no use for becomes None."""
    if kind == TType.STRUCT:
        protocol.readStructBegin()
        fields: Struct = {}
        while (field := protocol.readFieldBegin())[1] != TType.STOP:
            fields[field[2]] = _value(protocol, field[1])
            protocol.readFieldEnd()
        protocol.readStructEnd()
        return fields
    if kind == TType.LIST:
        element, size = protocol.readListBegin()
        elements = [_value(protocol, element) for _ in range(size)]
        protocol.readListEnd()
        return elements
    return _READERS[kind](protocol) if kind in _READERS else protocol.skip(kind)


def _span(span: Struct) -> Span:
    # Newer clients name the parent in a reference alone.
    references = (reference[_REFERENCE_SPAN] for reference in span.get(_REFERENCES, ()))
    parent = span[_PARENT] or next(references, 0)
    return Span(
        trace_id=_hex(span[_TRACE_HIGH]) + _hex(span[_TRACE_LOW]),
        span_id=_hex(span[_SPAN]),
        parent_id=_hex(parent) if parent else "",
        # The name is required, but Flask's tracer leaves it out for an unknown route.
        name=span.get(_NAME, b"").decode(errors="replace")[:NAME_CHARACTERS],
        start_s=span[_START_US] / 1e6,
        is_error=any(map(_marks_error, span.get(_TAGS, ()))),
    )


def _marks_error(tag: Struct) -> bool:
    is_true = tag.get(_TAG_BOOL) or tag.get(_TAG_TEXT, b"").lower() == b"true"
    return bool(tag[_TAG_KEY] == b"error" and is_true)


def _hex(signed: int) -> str:
    return f"{signed % 2**64:016x}"
