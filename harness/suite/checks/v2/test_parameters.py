"""Parameters on requests, inputs and requested outputs, and in replies."""

from dataclasses import replace
from typing import Any

from harness.clients.v2 import V2Client
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.checks.v2.echo import ECHO, echo_request, tensor
from harness.suite.checks.v2.inference import require_same_answer, valid_request
from harness.suite.checks.v2.sources import REST, rest
from harness.suite.kit.replies import require_values
from harness.target.model import TagValue

_SOURCE = rest("Parameters")
_FIELDS = {"request": "parameters", "input": "input_parameters", "output": "output_parameters"}
_VALUES: dict[str, TagValue] = {
    "probe_text": "é 7",
    "probe_count": -(2**53) - 1,
    "probe_zero": 0,
    "probe_on": True,
    "probe_off": False,
}
_WIDE: dict[str, TagValue] = {"double": 0.25, "uint64": 2**64 - 1}


@check(
    "v2.parameters.accepted",
    "recommended",
    source=_SOURCE,
    cases=tuple(_FIELDS),
    needs=[needs.data],
)
def test_accepted(ctx: Context[V2Client]) -> None:
    """Text, integer and boolean parameters that the server does not know are ignored on a request,
    its inputs and its outputs. The specification does not say that they must be."""
    valid = valid_request(ctx)
    values: dict[str, TagValue] = {"harness_text": "é", "harness_count": 7, "harness_flag": True}
    if ctx.case == "output" and not valid.outputs:
        valid = replace(valid, outputs=list(valid.ask().prediction.outputs))
    outputs = valid.ask(**{_FIELDS[ctx.case]: values}).prediction.outputs
    require_same_answer(ctx, valid, outputs, "adding parameters that the server does not know")


@check("v2.parameters.reply", "recommended", source=_SOURCE, on=REST, needs=[needs.data])
def test_reply(ctx: Context[V2Client]) -> None:
    """A reply's parameters are strings, numbers or booleans. The OpenAPI file allows more."""
    reply = valid_request(ctx).ask()
    tables = [reply.prediction.tags, *reply.output_parameters.values()]
    if not any(tables):
        raise NothingToJudge("the reply has no parameter")
    for table in tables:
        for key, value in table.items():
            if not isinstance(value, str | int | float):
                raise Violation(f"parameter {key!r} is not a single value", received=repr(value))


def _echoed(ctx: Context[V2Client], place: str, values: dict[str, TagValue]) -> dict[str, Any]:
    reply = echo_request(ctx, [tensor("INT32", [[1]])]).ask(**{_FIELDS[place]: values})
    table = reply.prediction.tags if place == "request" else reply.output_parameters.get("INT32")
    return {key: value for key, value in (table or {}).items() if key in values}


@check("v2.parameters.echo", "recommended", source=_SOURCE, cases=("request", "input"), probe=ECHO)
def test_echo(ctx: Context[V2Client]) -> None:
    """Parameters of a request and of an input reach the model, and return, with value and type."""
    require_values(_VALUES, _echoed(ctx, ctx.case, _VALUES), "parameter")


@check("v2.parameters.wide", "observed", source=_SOURCE, cases=tuple(_WIDE), probe=ECHO)
def test_wide(ctx: Context[V2Client]) -> None:
    """Whether double and uint64 parameters reach the model. The proto file defines them, but the
    specification's text does not."""
    sent = _WIDE[ctx.case]
    received = _echoed(ctx, "request", {"probe_wide": sent}).get("probe_wide")
    ctx.note(kept=received == sent)
    ctx.note(f"{sent} " + ("is lost" if received is None else f"returns {received}"))
