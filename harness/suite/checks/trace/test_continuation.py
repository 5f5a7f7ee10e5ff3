"""Does a caller's trace go on inside the server?"""

from harness._util.polling import wait_until
from harness.clients import Client, status
from harness.reasons import Reason
from harness.receivers import Span
from harness.suite.check import Context, Inconclusive, NothingToJudge, Violation, check, needs
from harness.suite.checks.trace.caller import TracedCall
from harness.suite.checks.trace.failures import FAILURES
from harness.suite.checks.trace.survey import (
    Survey,
    continuing_caller,
    settled_unsampled_calls,
    survey,
)

_CONTEXT = "W3C Trace Context https://www.w3.org/TR/2021/REC-trace-context-1-20211123/"
_STATUS = "OpenTelemetry https://opentelemetry.io/docs/specs/semconv/general/recording-errors/"
_NEEDS = (needs.key("tracing.exporter"), needs.data)


@check("trace.continued", "required", source=_CONTEXT, needs=_NEEDS)
def test_continued(ctx: Context[Client]) -> None:
    """A call within a sampled trace gets a span in that trace, whose parent is the caller's
    span."""
    found = survey(ctx)
    caller, declared = found.caller, found.caller.tracing.propagation
    for call in found.sampled:
        if span := caller.child(call):
            ctx.quote(call.response.exchange)
            ctx.note(f"`{declared}` is continued by the span {span.name!r}")
            return
    if found.is_continued:
        _judge_parents(found)
    exchange = found.sampled[0].response.exchange
    if others := found.other_headers():
        raise Violation(
            f"the server ignores `{declared}`, though it continues `{others[0]}`; if that is what "
            "its callers send, set `propagation` in [tracing]",
            exchange=exchange,
        )
    if caller.began_new_traces(found.sampled):
        raise Violation(
            f"the server ignores `{declared}`, and begins a new trace for each call",
            exchange=exchange,
        )
    raise Inconclusive(
        Reason(
            "no-spans",
            f"spans arrive, but none could be tied to these calls in {caller.tracing.wait:g} s",
            advice="check that this endpoint is traced and samples as its caller does, or raise "
            "`wait` in [tracing]",
        )
    )


def _judge_parents(found: Survey) -> None:
    """The trace has spans, but none of them is right below the caller's."""
    for call in found.sampled:
        for span in found.caller.spans(call):
            if not span.parent_id or span.span_id == call.context.span_id:
                fault = "takes the id of the caller's span" if span.parent_id else "has no parent"
                raise Violation(
                    f"the span {span.name!r} is in the caller's trace, but {fault}",
                    expected=f"a new span whose parent is {call.context.span_id}",
                    received=f"span {span.span_id}, parent {span.parent_id or 'none'}",
                    exchange=call.response.exchange,
                )
    raise Inconclusive(
        Reason(
            "no-spans",
            "the trace goes on below a span that never arrived, which may be a proxy's",
            advice="have the proxy export to the harness too, or call the server directly",
        )
    )


@check("trace.unsampled", "recommended", source=f"{_CONTEXT}#sampled-flag", needs=_NEEDS)
def test_unsampled(ctx: Context[Client]) -> None:
    """A call within a trace that is not sampled makes no span, while later sampled calls do."""
    caller, calls = continuing_caller(ctx), settled_unsampled_calls(ctx)
    ctx.quote(calls[0].response.exchange)
    for call in calls:
        if spans := caller.spans(call):
            raise _violation("an unsampled call was recorded", "no span", call, spans)
    if caller.began_new_traces(calls):
        raise Violation("the server begins a new, sampled trace for each unsampled call")


@check("trace.headers", "observed", needs=_NEEDS)
def test_headers(ctx: Context[Client]) -> None:
    """Which of the headers `traceparent`, `uber-trace-id` and `x-b3-traceid` the server continues.
    Traces break in a migration that changes this."""
    found = survey(ctx)
    if any(map(found.caller.child, found.sampled)):  # Otherwise the whole wait is over already.
        settled_unsampled_calls(ctx)
    calls = [*found.sampled, *found.foreign]
    continued = dict.fromkeys(call.propagation for call in calls if found.caller.spans(call))
    others = dict.fromkeys(call.propagation for call in calls if call.propagation not in continued)
    ctx.quote(None)
    if not continued:
        raise NothingToJudge("no header was seen to be continued; see trace.continued")
    ctx.note(f"continues {', '.join(continued)}" + (f"; not {', '.join(others)}" if others else ""))
    ctx.note(continued=", ".join(continued), not_continued=", ".join(others))


@check(
    "trace.failure",
    "recommended",
    source=_STATUS,
    cases=tuple(FAILURES),
    disruptive=True,
    needs=_NEEDS,
)
def test_failure(ctx: Context[Client]) -> None:
    """A call that fails as the server's own fault has a span that is marked as an error. One that
    is refused as the caller's fault need not."""
    client, request = FAILURES[ctx.case](ctx)
    caller = continuing_caller(ctx)
    call = caller.send(client, request)
    if not status.has_status(call.response, status.CRASHED):
        raise NothingToJudge(f"the status {call.response.status} is no failure of the server's")
    # Any span of the trace may bear the mark, and each process exports its own when it likes.
    if wait_until(lambda: any(span.is_error for span in caller.spans(call)), caller.tracing.wait):
        return
    if not caller.child(call):
        raise Inconclusive(
            Reason(
                "no-spans",
                f"the failed call had no span below the caller's after {caller.tracing.wait:g} s",
                advice="check that the model which failed is traced too",
            )
        )
    raise _violation(
        f"the call failed with {call.response.status}, but no span is marked as an error",
        "the status ERROR, or Jaeger's tag error=true",
        call,
        caller.spans(call),
    )


def _violation(message: str, expected: str, call: TracedCall, spans: list[Span]) -> Violation:
    received = f"the spans {', '.join(repr(span.name) for span in spans[:10])}"
    return Violation(message, expected=expected, received=received, exchange=call.response.exchange)
