"""The binary tensor data extension: a JSON head, then each tensor's raw bytes. No I/O."""

from collections.abc import Sequence
from typing import Any

import orjson

from harness import replies
from harness.clients import Request, Response
from harness.codecs import strict_json
from harness.codecs.outputs import Prediction
from harness.codecs.strict_json import expect, optional
from harness.codecs.tensors import DATATYPES, Tensor, from_raw, to_raw
from harness.errors import MalformedReply
from harness.target.model import Limits

EXTENSION = "binary_tensor_data"
HEAD_LENGTH = "inference-header-content-length"
SIZE = "binary_data_size"


def entries(tensors: Sequence[Tensor]) -> list[dict[str, Any]]:
    """The `inputs` of the head."""
    return [
        {
            "name": tensor.name,
            "datatype": tensor.datatype,
            "shape": list(tensor.values.shape),
            "parameters": {SIZE: len(to_raw(tensor))},
        }
        for tensor in tensors
    ]


def request(path: str, document: Any, tensors: Sequence[Tensor]) -> Request:
    head = orjson.dumps(document)
    headers = {"content-type": "application/octet-stream", HEAD_LENGTH: str(len(head))}
    return Request(path, b"".join([head, *map(to_raw, tensors)]), headers)


def decode(response: Response, limits: Limits) -> tuple[Any, Prediction]:
    """The JSON of a reply and its outputs, each of which may be JSON or binary."""
    stated = response.headers.get(HEAD_LENGTH, str(len(response.body)))
    if not (stated.isdecimal() and len(stated) < 20 and int(stated) <= len(response.body)):
        raise MalformedReply(f"{HEAD_LENGTH} is {stated!r:.40} for {len(response.body)} bytes")
    start = int(stated)
    document = strict_json.parse(response.body[:start], limits)
    if HEAD_LENGTH not in response.headers:
        return document, replies.v2_json(document)
    outputs = expect(expect(document, dict, "the reply").get("outputs"), list, "`outputs`")
    prediction = replies.v2_json(document | {"outputs": [o for o in outputs if not is_binary(o)]})
    for output in filter(is_binary, outputs):
        name = expect(output.get("name"), str, "an output's `name`")
        end = start + expect(output["parameters"][SIZE], int, f"`{SIZE}`")
        datatype = expect(output.get("datatype"), str, "an output's `datatype`")
        shape = expect(output.get("shape"), list, "an output's `shape`")
        if datatype not in DATATYPES or not all(type(n) is int and n >= 0 for n in shape):
            raise MalformedReply(f"output {name!r:.80} cannot be {datatype:.20} {shape!r:.80}")
        prediction.outputs[name] = from_raw(name, datatype, shape, response.body[start:end])
        start = end
    if start != len(response.body):
        raise MalformedReply(f"the reply has {len(response.body)} bytes, but declares {start}")
    return document, prediction


def is_binary(output: Any) -> bool:
    parameters = expect(output, dict, "an output").get("parameters")
    return SIZE in optional(parameters, dict, "an output's `parameters`")
