"""The pytest process of `harness conformance`. It ends when its launcher does."""

import os
import signal
import sys
import threading
import time

import pytest

_CLEANUP_S = 5.0


def _interrupt_once(*_: object) -> None:
    # Ctrl-C comes twice, from the terminal and from the launcher, and must not cut cleanup short.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_CLEANUP_S)
    os._exit(2)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, _interrupt_once)
    signal.signal(signal.SIGTERM, _interrupt_once)
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    sys.exit(pytest.main(sys.argv[1:]))
