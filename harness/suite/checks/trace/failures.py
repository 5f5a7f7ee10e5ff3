"""Requests that a server may fail as its own fault."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from harness.clients import Client, Request
from harness.reasons import Reason
from harness.suite.check import Context, NothingToJudge, Unsupported
from harness.suite.checks.dataframe import probe as frame_probe
from harness.suite.checks.seldon import probes as components
from harness.suite.checks.v2 import echo

# By the kind of probe model, the request on which it crashes.
_CRASHES: dict[str, Callable[[Context[Any]], Request]] = {
    echo.ECHO: lambda ctx: echo.echo_request(ctx, [echo.tensor("INT32", [[1]], "crash")]).encoded(),
    components.COMPONENT: lambda ctx: ctx.client.codec.request("predict", components.FAIL),
    frame_probe.ECHO: lambda ctx: frame_probe.probe_request(ctx.client, [1], failing=0),
}


def _crash(ctx: Context[Client]) -> tuple[Client, Request]:
    for kind, request in _CRASHES.items():
        if hosted := ctx.target.probe(kind):
            for endpoint in hosted.endpoints:
                if endpoint.protocol == ctx.endpoint.protocol:
                    probe = replace(ctx, target=hosted, endpoint=endpoint)
                    return probe.client, request(probe)
    raise Unsupported(
        Reason("needs-probe", "needs a probe model that can crash", ", ".join(_CRASHES))
    )


def _bad_request(ctx: Context[Client]) -> tuple[Client, Request]:
    client, rows = ctx.client, ctx.rows()
    row = rows.data.take([0])
    for fault in client.batchable_faults:
        if pair := client.codec.bad_pair(row, client.prepare(row, rows.encoding), fault):
            return client, pair[0]
    raise NothingToJudge("no bad request can be made from these rows")


FAILURES = {"crash": _crash, "bad-request": _bad_request}
