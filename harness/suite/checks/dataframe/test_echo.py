"""What reaches a model, and what its failure looks like, as the echo probe shows."""

from typing import Any

from harness.clients.json.dataframe_client import DataFrameClient
from harness.suite.check import Context, check
from harness.suite.checks.dataframe.contract import CONTRACT
from harness.suite.checks.dataframe.probe import ECHO, probe_request, require_echoed
from harness.suite.kit.bad_requests import require_refused, send_bad

_VALUES: dict[str, list[Any]] = {
    "integers": [9, -(2**31) - 1, 2**53 + 1],
    "floats": [0.1, 1 / 3, 1e-300, -1.7976931348623157e308],
    "text": ["", "007", "NA", "2020-01-02", 'é😀"\\\n'],
    "booleans": [True, False],
    "nulls": [None, 1.5],
}


def _echo(client: DataFrameClient, values: list[Any]) -> list[Any]:
    response = client.send(probe_request(client, values))
    return require_echoed(client.codec.read(response, len(values)), values)


@check("dataframe.values", "required", source=CONTRACT, probe=ECHO, cases=list(_VALUES))
def test_values_survive(ctx: Context[DataFrameClient]) -> None:
    """Numbers, text, booleans and nulls reach the model and come back with their values."""
    _echo(ctx.client, _VALUES[ctx.case])


@check("dataframe.number_types", "observed", source=CONTRACT, probe=ECHO)
def test_number_types(ctx: Context[DataFrameClient]) -> None:
    """Whether 9 stays an integer, and 9.0 a float."""
    changes = (f"{value} comes back as {_echo(ctx.client, [value])[0]}" for value in (9, 9.0))
    ctx.note("; ".join(changes))


@check("dataframe.model_failure", "required", source=CONTRACT, probe=ECHO, disruptive=True)
def test_model_failure(ctx: Context[DataFrameClient]) -> None:
    """A model that raises gives an error status, and answers the next request."""
    request = probe_request(ctx.client, ["fails"], failing=0)
    response = send_bad(
        ctx, request, lambda: _echo(ctx.client, ["good"])
    ).require_reply_and_recovery()
    require_refused(response, "a request on which the model failed")
    ctx.note(f"reported with {response.status}")
