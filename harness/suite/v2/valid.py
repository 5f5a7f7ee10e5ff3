"""A valid request for the target's own model, and its answer."""

from collections.abc import Mapping

from harness.clients.transport import exchange
from harness.compare import compare
from harness.rows import Array
from harness.suite.check import Violation
from harness.suite.kit.answers import batch_limit, encodable
from harness.suite.kit.session import Bench
from harness.suite.v2.caller import Caller, Infer
from harness.target import Endpoint, Target

_ROWS = 3


def each_encoding(target: Target, endpoint: Endpoint) -> tuple[str, ...]:
    return endpoint.encodings


def valid_request(bench: Bench, caller: Caller, encoding: str | None = None) -> Infer:
    """The first few rows, as any prediction would send them."""
    client, target = caller.client, caller.target
    fit = encodable(bench, client, "", encoding)
    rows = fit.data.take(slice(min(_ROWS, batch_limit(client, fit.data))))
    outputs = client.wanted_outputs()
    return Infer(client.tensors(rows), fit.encoding, target.model, target.version, outputs)


def row_count(infer: Infer) -> int:
    return len(infer.inputs[0].values)


def require_same_answer(
    caller: Caller, plain: Infer, outputs: Mapping[str, Array], what: str
) -> None:
    """`outputs` are those that `plain` gets, unless the model's answers vary anyway."""

    def flat(arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {name: arrays[name].reshape(1, -1) for name in outputs if name in arrays}

    def answer() -> dict[str, Array]:
        return flat(caller.ask(plain).prediction.outputs)

    if not outputs:
        raise Violation(f"{what} got a reply without outputs")
    if not caller.target.deterministic:
        return
    call, tolerance = exchange.latest(), caller.target.tolerance
    expected = answer()
    differs = not expected or not compare(expected, flat(outputs), tolerance).same
    if differs and (not expected or compare(expected, answer(), tolerance).same):
        raise Violation(
            f"{what} changed the answer",
            expected={name: values[0, :8].tolist() for name, values in expected.items()},
            received={name: values[0, :8].tolist() for name, values in flat(outputs).items()},
            exchange=call,
        )
    exchange.remember(call)
