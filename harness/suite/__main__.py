"""The pytest process of `harness conformance`. It ends when its launcher does."""

import os
import sys
import threading
import time

import pytest


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(2)


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    sys.exit(pytest.main(sys.argv[1:]))
