"""Loopback ports that stay free while a server starts or restarts."""

import contextlib
import random
import socket

from harness.errors import HarnessError

# Below the ephemeral range, where any outgoing connection could take a port before it is bound.
_RANGE = range(20_000, 30_000)


def is_free(port: int) -> bool:
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def reserve(holder: contextlib.ExitStack) -> int:
    """A free TCP port. Its UDP port is held, which tells other runs of the harness to skip it."""
    for port in random.SystemRandom().sample(_RANGE, 200):
        twin = socket.socket(type=socket.SOCK_DGRAM)
        with contextlib.suppress(OSError):
            twin.bind(("127.0.0.1", port))
            if is_free(port):
                holder.enter_context(twin)
                return port
        twin.close()
    raise HarnessError(
        f"found no free port on 127.0.0.1 from {_RANGE[0]} to {_RANGE[-1]}; "
        "check that the loopback interface is up"
    )
