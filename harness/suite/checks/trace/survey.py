"""The calls that several checks judge. They are made once, since each export may take seconds."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args

from harness._util.polling import wait_until
from harness._util.text import counted
from harness.clients import Client
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.receivers import SpanStore
from harness.suite.check import Context, Inconclusive, NothingToJudge
from harness.suite.checks.trace.caller import CALLS, Caller, TracedCall
from harness.suite.checks.trace.receivers import set_up_fault, store_of
from harness.target.tracing import Propagation, Tracing

_TRIES = 8
_LONGEST_PAUSE_S = 0.5


@dataclass(frozen=True)
class Survey:
    caller: Caller
    sampled: list[TracedCall]
    """With the declared header."""
    foreign: list[TracedCall]
    """Sampled, with each of the other headers."""

    @property
    def is_continued(self) -> bool:
        """Whether the caller's trace got any span, under whatever parent."""
        return any(map(self.caller.spans, self.sampled))

    def other_headers(self) -> list[Propagation]:
        """Those that were continued nearly every time, which random sampling cannot explain."""
        counts = Counter(call.propagation for call in self.foreign if self.caller.spans(call))
        return [header for header, count in counts.items() if count >= _TRIES - 2]


def survey(ctx: Context[Client]) -> Survey:
    """Sampled calls, once the span of one has arrived or the target's `wait` is over."""
    tracing = ctx.target.tracing
    assert tracing
    try:
        store = store_of(ctx.run, tracing)
    except HarnessError as error:
        raise set_up_fault(ctx, error) from None
    # After one endpoint has waited in vain, the target's others do not wait again.
    waited = ctx.run.once((Survey, ctx.target.name), list[Survey])
    if store.received or not waited:
        waited.append(ctx.once(Survey, lambda: _take(Caller(ctx, tracing, store))))
    if not store.received:
        raise set_up_fault(ctx, HarnessError(_no_spans(tracing, store)))
    return waited[-1]


def continuing_caller(ctx: Context[Client]) -> Caller:
    """For the checks that can find their spans only if `trace.continued` holds."""
    found = survey(ctx)
    if not any(map(found.caller.child, found.sampled)):
        raise NothingToJudge("no span was seen below the caller's; see trace.continued")
    return found.caller


def settled_unsampled_calls(ctx: Context[Client]) -> list[TracedCall]:
    """Unsampled calls, once their spans and those of all earlier calls would have arrived."""
    caller = continuing_caller(ctx)

    def send() -> list[TracedCall] | Inconclusive:
        calls = [caller.predict(sampled=False) for _ in range(CALLS)]
        try:
            caller.await_earlier_spans()
        except Inconclusive as doubt:
            return doubt
        return calls

    if isinstance(outcome := ctx.once(settled_unsampled_calls, send), Inconclusive):
        raise outcome
    return outcome


def _take(caller: Caller) -> Survey:
    tracing, sampled, foreign = caller.tracing, list[TracedCall](), list[TracedCall]()
    others = [header for header in get_args(Propagation) if header != tracing.propagation]

    def has_arrived() -> bool:
        return any(map(caller.child, sampled))

    # The calls are spread out, since an exporter that is still reconnecting may drop the first.
    pause_s = min(_LONGEST_PAUSE_S, tracing.wait / _TRIES)
    for _ in range(_TRIES):
        sampled.append(caller.predict())
        foreign += map(caller.predict, others)
        if wait_until(has_arrived, pause_s):
            break
    wait_until(has_arrived, tracing.wait)
    return Survey(caller, sampled, foreign)


def _no_spans(tracing: Tracing, store: SpanStore) -> Reason:
    seen = f"no span of any kind reached {tracing.authority} in {tracing.wait:g} s"
    advice = (
        f"turn on the server's tracing and have it export {tracing.exporter} to that address "
        "without TLS, or set `host` in [tracing] if it is in a container or on another machine, "
        "or raise `wait` if it exports rarely"
    )
    if store.unreadable:
        unread = counted(store.unreadable, "message")
        seen += f", but {unread} came that could not be read as {tracing.exporter}"
        advice = "check `exporter` in [tracing], and that the server uses no TLS"
    return Reason("no-spans", seen, advice=advice)
