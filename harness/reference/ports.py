"""Loopback ports that stay free while a server starts or restarts."""

import contextlib
import random
import socket

from harness.errors import HarnessError
from harness.reasons import Reason

# Below the ephemeral range, where any outgoing connection could take a port before it is bound.
_RANGE = range(20_000, 30_000)


def is_free(port: int, *, udp: bool = False) -> bool:
    with socket.socket(type=socket.SOCK_DGRAM if udp else socket.SOCK_STREAM) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, not udp)
        try:
            trial.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def reserve(holder: contextlib.ExitStack, *, udp: bool = False) -> int:
    """A free TCP or UDP port. Its twin of the other kind is held, so that other runs skip it."""
    for port in random.SystemRandom().sample(_RANGE, 200):
        twin = socket.socket(type=socket.SOCK_STREAM if udp else socket.SOCK_DGRAM)
        with contextlib.suppress(OSError):
            twin.bind(("127.0.0.1", port))
            if is_free(port, udp=udp):
                holder.enter_context(twin)
                return port
        twin.close()
    raise HarnessError(
        Reason(
            "no-port",
            f"found no free port on 127.0.0.1 from {_RANGE[0]} to {_RANGE[-1]}; "
            "check that the loopback interface is up",
        )
    )
