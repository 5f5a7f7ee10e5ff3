"""Reads how many streams a gRPC server allows on one connection, which grpcio does not tell."""

from contextlib import ExitStack, suppress
from time import monotonic

from harness.clients.transport.address import Address
from harness.load.wire.base import ProtocolError
from harness.load.wire.http2 import Http2

_PATIENCE_S = 2.0
_RECOMMENDED = 100
"""The lowest limit that RFC 9113 (6.5.2) recommends."""


def streams_on_a_connection(address: Address) -> int:
    """The limit in the server's first SETTINGS frame, up to the recommended one. No call is made.

    A server that cannot be reached is for the run itself to report.
    """
    wire, deadline = Http2[None](0), monotonic() + _PATIENCE_S
    with suppress(OSError, ProtocolError), ExitStack() as stack:
        sock = stack.enter_context(address.open_socket(_PATIENCE_S))
        if address.secure:
            (context := address.ssl_context()).set_alpn_protocols(["h2"])
            name = address.server_name
            sock = stack.enter_context(context.wrap_socket(sock, server_hostname=name))
        sock.sendall(b"".join(wire.take_parts()))
        while not wire.greeted and monotonic() < deadline and (data := sock.recv(2**14)):
            wire.feed(data)
    return min(wire.room, _RECOMMENDED) or _RECOMMENDED
