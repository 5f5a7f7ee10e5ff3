"""The span receivers of one run, and the one finding for a set-up in which they cannot work."""

from contextlib import ExitStack, suppress
from typing import Any

from harness.errors import HarnessError
from harness.receivers import SpanStore, receiving
from harness.suite.kit.context import Context
from harness.suite.kit.outage import NotRun, Outage
from harness.suite.kit.run import Run
from harness.target.tracing import Tracing


def open_receivers(run: Run) -> None:
    """Listen from the start, since an exporter that finds nobody there backs off for a while."""
    for target in run.targets:
        if target.tracing and target.tracing.exporter:
            with suppress(HarnessError):  # The first check that needs spans reports it.
                store_of(run, target.tracing)


def store_of(run: Run, tracing: Tracing) -> SpanStore:
    """Targets that name the same receiver share it."""

    def start() -> SpanStore:
        stack = ExitStack()
        run.on_close(stack.close)
        return stack.enter_context(receiving(tracing))

    return run.try_once((receiving, tracing.exporter, tracing.address), start)


def set_up_fault(ctx: Context[Any], error: HarnessError) -> NotRun:
    """The first check to raise this reports the error, and the target's others are `not run`."""
    outage = Outage(ctx.target, ctx.endpoint, error, None, False, during="")
    return NotRun(ctx.run.once((set_up_fault, ctx.target.name), lambda: outage))
