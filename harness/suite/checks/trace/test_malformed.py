"""Does a broken trace header cost a caller its answer?

This file's name sorts after that of the checks that read spans, so it runs after them. A broken
header can make a tracer lose the spans of later calls.
"""

from collections.abc import Callable

from harness.clients import Client
from harness.clients.transport.trace_context import TraceContext
from harness.suite.check import Context, check, needs
from harness.suite.checks.trace.caller import with_headers
from harness.suite.kit.bad_requests import send_bad
from harness.target.tracing import Propagation

_SOURCE = "W3C Trace Context https://www.w3.org/TR/2021/REC-trace-context-1-20211123/#trace-id"
_MALFORMED: dict[str, Callable[[Propagation], dict[str, str]]] = {
    "cut-short": lambda header: {header: TraceContext().headers(header)[header][:21]},
    "not-hex": TraceContext("z" * 32, "z" * 16).headers,
    "zero-ids": TraceContext("0" * 32, "0" * 16).headers,
    "long-ids": TraceContext("f" * 128, "f" * 64).headers,
}


@check(
    "trace.malformed",
    "required",
    source=_SOURCE,
    cases=tuple(_MALFORMED),
    disruptive=True,
    needs=[needs.key("tracing"), needs.data],
)
def test_malformed(ctx: Context[Client]) -> None:
    """A valid request with a malformed trace header gets its usual answer, and so does the next
    request."""
    assert ctx.target.tracing
    row, headers = ctx.telling_first().take([0]), _MALFORMED[ctx.case]
    request = ctx.client.prepare(row, ctx.rows().encoding)
    sent = send_bad(ctx, with_headers(request, headers(ctx.target.tracing.propagation)))
    answers = ctx.client.codec.read(sent.require_reply_and_recovery(), 1).outputs
    if ctx.target.deterministic:
        ctx.require_same(row, answers, "got another answer with a malformed trace header")
