"""The pytest process of `harness conformance`. It ends when its launcher does."""

import os
import signal
import sys
import threading
import time

from harness._util.interrupts import Interrupts

_CLEANUP_S = 5.0
_INTERRUPTED = 2  # pytest's exit code


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_CLEANUP_S)
    os._exit(_INTERRUPTED)


def _run() -> int:
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    import pytest

    return pytest.main(sys.argv[1:])


if __name__ == "__main__":
    # Ctrl-C comes twice, from the terminal and from the launcher, and must not cut cleanup short.
    status = Interrupts(once=True).run(_run)
    sys.exit(_INTERRUPTED if status is None else status)
