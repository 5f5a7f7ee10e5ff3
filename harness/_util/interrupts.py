"""Ctrl-C without a traceback. This is imported before the handler exists, so it imports little."""

import os
import signal
import sys
from collections.abc import Callable

_SIGNALS = (signal.SIGINT, signal.SIGTERM)  # with SIGTERM, a cancelled CI job cleans up too
_RETRY_S = 0.05


class Interrupts:
    """Turns both signals into KeyboardInterrupt, and keeps Python from printing what follows.

    An interrupted import can fail with any exception, so ask `happened` rather than its type.
    With `once`, later signals cannot cut the clean-up short.
    """

    happened = False
    """Whether this process has been interrupted."""

    def __init__(self, *, once: bool = False) -> None:
        self._once, self._is_armed = once, True

    def run(self, main: Callable[[], int]) -> int | None:
        """What `main` returns, or None if an interrupt ended it. Call it once in a process."""
        try:
            try:
                self._install()
                return main()
            finally:
                self._is_armed = False  # Only Python's own shutdown is left.
        except BaseException as error:
            if self.happened or isinstance(error, KeyboardInterrupt):
                return None
            raise

    def _install(self) -> None:
        import threading

        def unraisable(event: "sys.UnraisableHookArgs") -> None:
            if event.exc_type is KeyboardInterrupt:
                # Python drops what a finalizer raises, so the signal has to come again.
                self._is_armed = True
                threading.Timer(_RETRY_S, os.kill, (os.getpid(), signal.SIGTERM)).start()
            elif not self.happened:
                sys.__unraisablehook__(event)

        def until_interrupted(hook: Callable[..., object]) -> Callable[..., object]:
            return lambda *event: self.happened or hook(*event)

        sys.unraisablehook = unraisable
        sys.excepthook = until_interrupted(sys.excepthook)
        threading.excepthook = until_interrupted(threading.excepthook)
        for number in _SIGNALS:
            # A shell has its background jobs ignore Ctrl-C, but a launcher's child must hear it.
            if self._once or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._interrupt)
        if sys.platform != "win32":  # Windows has no signal mask.
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)

    def _interrupt(self, *_: object) -> None:
        if self._is_armed:
            Interrupts.happened, self._is_armed = True, not self._once
            raise KeyboardInterrupt


def hold_interrupts() -> Callable[[], object]:
    """Delay both signals until the returned function is called.

    A process that is started meanwhile inherits the delay, which lasts until its `Interrupts.run`.
    That covers the start of Python itself, where no code of ours could catch anything.
    """
    if sys.platform == "win32":
        return lambda: None
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    return lambda: signal.pthread_sigmask(signal.SIG_SETMASK, before)
