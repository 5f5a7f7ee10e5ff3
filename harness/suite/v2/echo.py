"""Requests to the probe models, whose contract is in docs/prove-conformance.md."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.clients.v2 import V2Client
from harness.codecs.tensors import DATATYPES, Tensor, datatype_of
from harness.rows import Array
from harness.suite.check import Context, Violation
from harness.suite.v2.calls import binary_extension, checked_client
from harness.suite.v2.inference import InferRequest, Reply
from harness.target import Endpoint, Target

ECHO = "v2-echo"
UNREADY = "v2-unready"


def tensor(datatype: str, values: Any, name: str | None = None) -> Tensor:
    """An input, named after its datatype unless it asks the probe for something special."""
    return Tensor(name or datatype, datatype, np.array(values, DATATYPES[datatype].dtype))


def every_encoding(target: Target, endpoint: Endpoint) -> tuple[str, ...]:
    return endpoint.encodings if endpoint.is_grpc else (*endpoint.encodings, "binary")


def echo_request(
    ctx: Context[V2Client], inputs: Sequence[Tensor], encoding: str | None = None
) -> InferRequest:
    client, target, parameters = checked_client(ctx), ctx.target, {}
    if encoding == "binary":
        ctx.require(binary_extension)
        parameters["binary_data_output"] = True
    encoding = encoding or ctx.endpoint.encodings[0]
    return InferRequest(
        client, inputs, encoding, target.model, target.version, parameters=parameters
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
