"""Requests to the probe models, whose contract is in docs/reference/probes.md."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.clients.v2 import V2Client
from harness.codecs.tensors import DATATYPES, Tensor, datatype_of
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.rows import Array
from harness.suite.check import Context, Violation
from harness.suite.checks.v2.calls import binary_extension, checked_client
from harness.suite.checks.v2.inference import InferRequest, Reply
from harness.target import Endpoint, Target

ECHO = "v2-echo"
UNREADY = "v2-unready"


def tensor(datatype: str, values: Any, name: str | None = None) -> Tensor:
    """An input, named after its datatype unless it asks the probe for something special."""
    return Tensor(name or datatype, datatype, np.array(values, DATATYPES[datatype].dtype))


def sum_input(ctx: Context[V2Client], datatype: str, values: Any) -> Tensor:
    """A matrix to add up. Where a name has one datatype, the probe declares a name for each."""
    own = f"sum_{datatype}"
    is_declared = any(spec.name == own for spec in checked_client(ctx).codec.signature.inputs)
    return tensor(datatype, values, own if is_declared else "sum")


def every_encoding(target: Target, endpoint: Endpoint) -> tuple[str, ...]:
    return endpoint.encodings if endpoint.is_grpc else endpoint.traits.encodings


def echo_request(
    ctx: Context[V2Client], inputs: Sequence[Tensor], encoding: str | None = None
) -> InferRequest:
    client, target, parameters = checked_client(ctx), ctx.target, {}
    if encoding == "binary":
        ctx.require(binary_extension)
        parameters["binary_data_output"] = True
    encoding = encoding or ctx.endpoint.encodings[0]
    _require_two_axes(ctx)
    return InferRequest(
        client, inputs, encoding, target.model, target.version, parameters=parameters
    )


def _require_two_axes(ctx: Context[V2Client]) -> None:
    """A server is right to refuse a shape that its model does not declare, so that is set-up."""
    client, target = ctx.client, ctx.target
    declared = {spec.name: spec.shape for spec in client.codec.signature.inputs}
    if (shape := declared.get("INT32")) in (None, (-1, -1)):
        return
    matrix = tensor("INT32", [[1, 2, 3], [4, 5, 6]])
    trial = InferRequest(client, [matrix], ctx.endpoint.encodings[0], target.model, target.version)
    # Some servers do not hold requests to the metadata, and their probes work as they are.
    if not ctx.once("takes two axes", lambda: ctx.for_reference(trial.send).ok):
        raise HarnessError(
            Reason(
                "bad-probe",
                f"the probe {target.model!r} declares the shape {list(shape or ())} and refuses a "
                "matrix",
                advice="give each of its inputs the shape [-1, -1]",
            )
        )


def output(reply: Reply, name: str) -> Array:
    if name not in reply.prediction.outputs:
        received = list(reply.prediction.outputs)
        raise Violation(f"the probe's output {name!r} is missing", received=received)
    return reply.prediction.outputs[name]


def require_output(reply: Reply, wanted: Tensor) -> None:
    """The datatype and every value are exact. The server may add or drop axes of length one."""
    received = output(reply, wanted.name)
    if datatype_of(received) != wanted.datatype:
        problem = "datatype"
    elif received.squeeze().shape != wanted.values.squeeze().shape:
        problem = "shape"
    elif _elements(received) != _elements(wanted.values):
        problem = "values"
    else:
        return
    raise Violation(
        f"output {wanted.name!r} came back with the wrong {problem}",
        expected=f"{wanted.datatype} {wanted.values.tolist()!r}",
        received=f"{datatype_of(received)} {received.tolist()!r}",
    )


def _elements(values: Array) -> list[Any]:
    return ["NaN" if value != value else value for value in values.ravel().tolist()]
