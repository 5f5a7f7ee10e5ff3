"""The thread that reads a receiver's socket."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_POLL_S = 0.1


@contextmanager
def polling(bound: socket.socket, take_next: Callable[[], object]) -> Iterator[None]:
    """Call `take_next`, which blocks on the socket, over and over until the block ends."""
    stopping = threading.Event()
    bound.settimeout(_POLL_S)

    def run() -> None:
        while not stopping.is_set():
            with suppress(OSError):  # The time ran out, or a sender went away.
                take_next()

    (thread := threading.Thread(target=run, daemon=True)).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
