"""The pytest process of `harness conformance`. It ends when its launcher does."""

import gc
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


class _Sweeping:
    """What the imports and the collection make stays to the end, so Python need not sweep it."""

    def pytest_collection_finish(self) -> None:
        gc.freeze()
        gc.enable()


def _run() -> int:
    gc.disable()
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    import pytest

    return pytest.main(sys.argv[1:], [_Sweeping()])


if __name__ == "__main__":
    # Ctrl-C comes twice, from the terminal and from the launcher, and must not cut cleanup short.
    status = Interrupts(once=True).run(_run)
    sys.exit(_INTERRUPTED if status is None else status)
