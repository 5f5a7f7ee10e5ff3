"""What reaches a model, and what its failure looks like, as the echo probe shows."""

from typing import Any

from harness.clients import Client
from harness.suite.check import Notes, Violation
from harness.suite.dataframe.contract import as_frame_client, frame_check
from harness.suite.dataframe.probe import ECHO, probe_request, require_echoed

_VALUES: dict[str, list[Any]] = {
    "integers": [9, -(2**31) - 1, 2**53 + 1],
    "floats": [0.1, 1 / 3, 1e-300, -1.7976931348623157e308],
    "text": ["", "007", "NA", "2020-01-02", 'é😀"\\\n'],
    "booleans": [True, False],
    "nulls": [None, 1.5],
}


def _echo(client: Client, values: list[Any]) -> list[Any]:
    response = client.send(probe_request(as_frame_client(client), values))
    return require_echoed(client.read(response, len(values)), values)


@frame_check(
    "dataframe.values",
    "required",
    "Numbers, text, booleans and nulls reach the model and come back with their values.",
    probe=ECHO,
    cases=list(_VALUES),
)
def test_values_survive(harness_client: Client, harness_case: str) -> None:
    _echo(harness_client, _VALUES[harness_case])


@frame_check(
    "dataframe.number_types",
    "observed",
    "Whether 9 stays an integer, and 9.0 a float.",
    probe=ECHO,
)
def test_number_types(harness_client: Client, harness_notes: Notes) -> None:
    changes = (f"{value} comes back as {_echo(harness_client, [value])[0]}" for value in (9, 9.0))
    harness_notes.message = "; ".join(changes)


@frame_check(
    "dataframe.model_failure",
    "required",
    "A model that raises gives an error status, and answers the next request.",
    probe=ECHO,
    disruptive=True,
)
def test_model_failure(harness_client: Client, harness_notes: Notes) -> None:
    _echo(harness_client, ["before"])
    request = probe_request(as_frame_client(harness_client), ["fails"], failing=0)
    response = harness_client.send(request)
    if response.ok:
        raise Violation(
            "the model's failure came with a success status",
            expected="an error status",
            received=response.status,
        )
    harness_notes.message = f"reported with {response.status}"
    _echo(harness_client, ["after"])
