"""Ways to make a valid request invalid. Each is wrong for every model that it applies to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from harness.clients import Request
from harness.codecs.binary_data import HALF_FLOATS
from harness.codecs.tensors import Tensor
from harness.suite.check import NothingToJudge
from harness.suite.checks.v2.calls import UNKNOWN
from harness.suite.checks.v2.inference import InferRequest
from harness.target import Endpoint, Target

Mutation = Callable[[InferRequest], Request]


def _changed(**changes: Any) -> Mutation:
    return lambda valid: valid.encoded(**changes)


def _with_first(valid: InferRequest, **changes: Any) -> Request:
    first, *others = valid.inputs
    return valid.encoded(inputs=[replace(first, **changes), *others])


def _declaring(valid: InferRequest, key: str, value: Any) -> Request:
    """The first input keeps its data, but declares another datatype or shape."""

    def edit(request: Any) -> None:
        if isinstance(request, dict):
            request["inputs"][0][key] = value
        else:
            request.inputs[0].ClearField(key)
            request.inputs[0].MergeFrom(type(request.inputs[0])(**{key: value}))

    return valid.encoded(edit=edit)


def _wrong_count(valid: InferRequest) -> Request:
    first, *rest = valid.inputs[0].values.shape or (1,)
    # An axis of length 0 would keep the count right, whatever the others say.
    return _declaring(valid, "shape", [first + 1, *(size or 1 for size in rest)])


def _negative_shape(valid: InferRequest) -> Request:
    return _declaring(valid, "shape", [-1, *valid.inputs[0].values.shape[1:]])


def _declared_shape(valid: InferRequest) -> tuple[int, ...]:
    for declared in valid.client.codec.signature.inputs:
        if declared.name == valid.inputs[0].name:
            return declared.shape or ()
    raise NothingToJudge(
        "the metadata does not declare this input, so no shape is known to be wrong"
    )


def _wrong_name(valid: InferRequest) -> Request:
    _declared_shape(valid)
    return _with_first(valid, name=UNKNOWN)


def _wrong_width(valid: InferRequest) -> Request:
    values = valid.inputs[0].values
    shape = _declared_shape(valid)
    first_of_row = 1 if valid.client.target.batch_axis else 0
    if shape[first_of_row:][-1:] == (-1,):
        raise NothingToJudge("the metadata allows any width, so no width is wrong")
    widen = np.concatenate if values.ndim > first_of_row else np.stack
    wider = widen([values, values], -1)
    return _with_first(valid, values=wider)


def _uneven_inputs(valid: InferRequest) -> Request:
    values = valid.inputs[0].values
    if len(valid.inputs) < 2:
        raise NothingToJudge("the model has one input")
    if not valid.client.target.batch_axis:
        raise NothingToJudge("without a batch axis, inputs may differ in length")
    return _with_first(valid, values=np.concatenate([values, values[:1]]))


def _duplicate_input(valid: InferRequest) -> Request:
    return valid.encoded(inputs=[*valid.inputs, valid.inputs[0]])


def _no_inputs(valid: InferRequest) -> Request:
    named = valid.client.target.data_named().inputs
    if named and all(spec.optional for spec in named):
        raise NothingToJudge("every input is optional")
    return valid.encoded(inputs=())


def _wrong_type(valid: InferRequest) -> Request:
    """Words under a numeric datatype. No coercion can turn them into numbers."""
    numeric = [entry for entry in valid.inputs if entry.values.dtype.kind in "iuf"]
    is_grpc = valid.client.endpoint.is_grpc
    if not numeric or (is_grpc and any(e.datatype in HALF_FLOATS for e in valid.inputs)):
        raise NothingToJudge("the model has no input that can be sent as typed numbers")
    words = Tensor(numeric[0].name, "BYTES", np.full(numeric[0].values.shape, "word", object))
    inputs = [words, *(entry for entry in valid.inputs if entry is not numeric[0])]
    binary = [name for name in valid.binary_inputs if name != words.name]
    worded = replace(
        valid, inputs=inputs, encoding="typed" if is_grpc else "json", binary_inputs=binary
    )
    return _declaring(worded, "datatype", numeric[0].datatype)


def _cut_short(valid: InferRequest) -> Request:
    # A body with binary data ends in a tensor, and cutting that would leave its JSON whole.
    inputs = [entry for entry in valid.inputs if entry.name not in valid.binary_inputs]
    request = valid.encoded(encoding="json", inputs=inputs, binary_inputs=())
    return replace(request, body=request.body[:-1])


def _ragged(document: dict[str, Any]) -> None:
    first = next((entry for entry in document["inputs"] if entry.get("data")), None)
    if first is None:
        raise NothingToJudge("no input has data in JSON")
    first["data"] = [first["data"], []]


def _raw_and_typed(message: Any) -> None:
    message.inputs[0].contents.fp32_contents.append(1.0)


def _raw_size(message: Any) -> None:
    message.raw_input_contents[0] = message.raw_input_contents[0][:-1] or b"\0"


COMMON: dict[str, Mutation] = {
    "unknown_model": _changed(model=UNKNOWN, version=None),
    "unknown_version": _changed(version="987654321"),
    "unknown_output": _changed(outputs=[UNKNOWN]),
    "unknown_datatype": lambda valid: _declaring(valid, "datatype", "FP99"),
    "wrong_count": _wrong_count,
    "negative_shape": _negative_shape,
    "wrong_name": _wrong_name,
    "wrong_width": _wrong_width,
    "wrong_type": _wrong_type,
    "uneven_inputs": _uneven_inputs,
    "duplicate_input": _duplicate_input,
    "no_inputs": _no_inputs,
}
_REST_ONLY: dict[str, Mutation] = {
    "broken_json": _cut_short,
    "missing_field": _changed(edit=lambda document: document["inputs"][0].pop("shape")),
    "numeric_id": _changed(edit=lambda document: document.update(id=42)),
    "ragged": _changed(encoding="json", edit=_ragged),
}
_GRPC_ONLY: dict[str, Mutation] = {
    "raw_and_typed": _changed(encoding="raw", edit=_raw_and_typed),
    "raw_size": _changed(encoding="raw", edit=_raw_size),
    "raw_count": _changed(encoding="raw", edit=lambda m: m.raw_input_contents.append(b"\0")),
}
MUTATIONS = COMMON | _REST_ONLY | _GRPC_ONLY


def each_bad_request(target: Target, endpoint: Endpoint) -> list[str]:
    return [*COMMON, *(_GRPC_ONLY if endpoint.is_grpc else _REST_ONLY)]
