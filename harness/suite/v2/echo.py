"""Talking to the probe models. Their contract is in docs/prove-conformance.md."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.codecs.tensors import DATATYPES, Tensor, datatype_of
from harness.rows import Array
from harness.suite.check import Subject, Unsupported, Violation
from harness.suite.v2 import binary
from harness.suite.v2.caller import Caller, Infer, Reply
from harness.target import Endpoint, Target

ECHO = "v2-echo"
UNREADY = "v2-unready"


def tensor(datatype: str, values: Any, name: str | None = None) -> Tensor:
    """An input, named after its datatype unless it asks the probe for something special."""
    return Tensor(name or datatype, datatype, np.array(values, DATATYPES[datatype].dtype))


def every_encoding(target: Target, endpoint: Endpoint) -> tuple[str, ...]:
    return endpoint.encodings if endpoint.is_grpc else (*endpoint.encodings, "binary")


class Echo:
    def __init__(self, caller: Caller, subject: Subject) -> None:
        self.caller, self._subject = caller, subject

    def infer(self, inputs: Sequence[Tensor], encoding: str | None = None) -> Infer:
        target, parameters = self.caller.target, {}
        if encoding == "binary":
            require_binary_extension(self.caller, self._subject)
            parameters["binary_data_output"] = True
        encoding = encoding or self.caller.client.endpoint.encodings[0]
        return Infer(inputs, encoding, target.model, target.version, parameters=parameters)

    def ask(self, inputs: Sequence[Tensor], encoding: str | None = None, **changes: Any) -> Reply:
        return self.caller.ask(self.infer(inputs, encoding), **changes)


def require_binary_extension(caller: Caller, subject: Subject) -> None:
    declared = any(probe.binary for probe in subject.target.probes)
    if not declared and not caller.lists_binary_extension():
        raise Unsupported(f"the server does not list the {binary.EXTENSION} extension")


def output(reply: Reply, name: str) -> Array:
    if name not in reply.prediction.outputs:
        received = list(reply.prediction.outputs)
        raise Violation(f"the probe's output {name!r} is missing", received=received)
    return reply.prediction.outputs[name]


def require_output(reply: Reply, wanted: Tensor) -> None:
    """The datatype and every value are exact. Axes of length one may come and go."""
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
