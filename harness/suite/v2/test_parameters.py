"""Parameters on requests, inputs and requested outputs, and in replies."""

from dataclasses import replace
from typing import Any

from harness.suite.check import Notes, Violation, check
from harness.suite.v2.caller import Caller, Infer, Observed
from harness.suite.v2.echo import ECHO, Echo, tensor
from harness.suite.v2.sources import BOTH, REST, rest
from harness.suite.v2.valid import require_same_answer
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
    "required",
    "String, number and boolean parameters are allowed on a request, its inputs and its outputs.",
    _SOURCE,
    on=BOTH,
    cases=tuple(_FIELDS),
)
def test_accepted(caller: Caller, valid: Infer, harness_case: str) -> None:
    values: dict[str, TagValue] = {"harness_text": "é", "harness_count": 7, "harness_flag": True}
    if caller.is_rest:  # the gRPC prose has no double
        values["harness_number"] = 0.25
    if harness_case == "output" and not valid.outputs:
        valid = replace(valid, outputs=list(caller.ask(valid).prediction.outputs))
    outputs = caller.ask(valid, **{_FIELDS[harness_case]: values}).prediction.outputs
    require_same_answer(caller, valid, outputs, "adding parameters that the server does not know")


@check(
    "v2.parameters.reply",
    "recommended",
    "A reply's parameters are strings, numbers or booleans. The OpenAPI file allows more.",
    _SOURCE,
    on=REST,
)
def test_reply(caller: Caller, valid: Infer) -> None:
    reply = caller.ask(valid)
    tables = [reply.prediction.tags, *reply.output_parameters.values()]
    if not any(tables):
        raise Observed("the reply has no parameter")
    for table in tables:
        for key, value in table.items():
            if not isinstance(value, str | int | float):
                raise Violation(f"parameter {key!r} is not a single value", received=repr(value))


def _echoed(echo: Echo, place: str, values: dict[str, TagValue]) -> dict[str, Any]:
    reply = echo.ask([tensor("INT32", [[1]])], None, **{_FIELDS[place]: values})
    table = reply.prediction.tags if place == "request" else reply.output_parameters.get("INT32")
    return {key: value for key, value in (table or {}).items() if key in values}


@check(
    "v2.parameters.echo",
    "recommended",
    "Parameters of a request and of an input reach the model, and return, with value and type.",
    _SOURCE,
    on=BOTH,
    cases=("request", "input"),
    probe=ECHO,
)
def test_echo(echo: Echo, harness_case: str) -> None:
    received = _echoed(echo, harness_case, _VALUES)
    for key, value in _VALUES.items():
        if received.get(key) != value or isinstance(received[key], bool) != isinstance(value, bool):
            how = "changed" if key in received else "missing"
            raise Violation(f"parameter {key!r} is {how}", expected=_VALUES, received=received)


@check(
    "v2.parameters.wide",
    "observed",
    "Whether double and uint64 parameters reach the model. The proto has them; the prose does not.",
    _SOURCE,
    on=BOTH,
    cases=tuple(_WIDE),
    probe=ECHO,
)
def test_wide(echo: Echo, harness_case: str, harness_notes: Notes) -> None:
    sent = _WIDE[harness_case]
    received = _echoed(echo, "request", {"probe_wide": sent}).get("probe_wide")
    harness_notes.measured["kept"] = received == sent
    harness_notes.message = f"{sent} " + ("is lost" if received is None else f"returns {received}")
