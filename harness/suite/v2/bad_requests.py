"""Ways to spoil a valid request. Each leaves it wrong for any model that it applies to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from harness.clients import Request
from harness.codecs.tensors import Tensor
from harness.suite.v2.caller import UNKNOWN, Caller, Infer, Observed
from harness.target import Endpoint, Target

Spoiler = Callable[[Caller, Infer], Request]


def _changed(**changes: Any) -> Spoiler:
    return lambda caller, valid: caller.request(replace(valid, **changes))


def _with_first(caller: Caller, valid: Infer, **changes: Any) -> Request:
    first, *others = valid.inputs
    return _changed(inputs=[replace(first, **changes), *others])(caller, valid)


def _claiming(caller: Caller, valid: Infer, key: str, value: Any) -> Request:
    """The first input's data as it is, under another datatype or shape."""

    def edit(request: Any) -> None:
        if caller.is_rest:
            request["inputs"][0][key] = value
        else:
            request.inputs[0].ClearField(key)
            request.inputs[0].MergeFrom(type(request.inputs[0])(**{key: value}))

    return _changed(edit=edit)(caller, valid)


def _wrong_count(caller: Caller, valid: Infer) -> Request:
    rows, *rest = valid.inputs[0].values.shape
    return _claiming(caller, valid, "shape", [rows + 1, *rest])


def _negative_shape(caller: Caller, valid: Infer) -> Request:
    return _claiming(caller, valid, "shape", [-1, *valid.inputs[0].values.shape[1:]])


def _declared_shape(caller: Caller, first: Tensor) -> tuple[int, ...]:
    for declared in caller.client.signature.inputs:
        if declared.name == first.name:
            return declared.shape or ()
    raise Observed("the metadata does not declare this input, so any may be right")


def _wrong_name(caller: Caller, valid: Infer) -> Request:
    _declared_shape(caller, valid.inputs[0])
    return _with_first(caller, valid, name=UNKNOWN)


def _wrong_width(caller: Caller, valid: Infer) -> Request:
    values = valid.inputs[0].values
    shape = _declared_shape(caller, valid.inputs[0])
    if len(shape) > 1 and shape[-1] == -1:
        raise Observed("the metadata allows any width")
    wider = np.concatenate([values, values], -1) if values.ndim > 1 else np.stack([values] * 2, 1)
    return _with_first(caller, valid, values=wider)


def _uneven_inputs(caller: Caller, valid: Infer) -> Request:
    values = valid.inputs[0].values
    if len(valid.inputs) < 2:
        raise Observed("the model has one input")
    return _with_first(caller, valid, values=np.concatenate([values, values[:1]]))


def _duplicate_input(caller: Caller, valid: Infer) -> Request:
    return _changed(inputs=[*valid.inputs, valid.inputs[0]])(caller, valid)


def _wrong_type(caller: Caller, valid: Infer) -> Request:
    """Words, which no coercion makes numbers, where the datatype promises numbers."""
    numeric = [entry for entry in valid.inputs if entry.values.dtype.kind in "iuf"]
    if not numeric or (not caller.is_rest and any(e.datatype == "FP16" for e in valid.inputs)):
        raise Observed("the model has no input that can be sent as typed numbers")
    words = Tensor(numeric[0].name, "BYTES", np.full(numeric[0].values.shape, "word", object))
    inputs = [words, *(entry for entry in valid.inputs if entry is not numeric[0])]
    worded = replace(valid, inputs=inputs, encoding="json" if caller.is_rest else "typed")
    return _claiming(caller, worded, "datatype", numeric[0].datatype)


def _cut_short(caller: Caller, valid: Infer) -> Request:
    request = caller.request(valid)
    return replace(request, body=request.body[:-1])


def _ragged(document: dict[str, Any]) -> None:
    first = document["inputs"][0]
    first["data"] = [first["data"], []]


def _raw_and_typed(message: Any) -> None:
    message.inputs[0].contents.fp32_contents.append(1.0)


def _raw_size(message: Any) -> None:
    message.raw_input_contents[0] = message.raw_input_contents[0][:-1]


COMMON: dict[str, Spoiler] = {
    "unknown_model": _changed(model=UNKNOWN, version=None),
    "unknown_version": _changed(version="987654321"),
    "unknown_output": _changed(outputs=[UNKNOWN]),
    "unknown_datatype": lambda caller, valid: _claiming(caller, valid, "datatype", "FP99"),
    "wrong_count": _wrong_count,
    "negative_shape": _negative_shape,
    "wrong_name": _wrong_name,
    "wrong_width": _wrong_width,
    "wrong_type": _wrong_type,
    "uneven_inputs": _uneven_inputs,
    "duplicate_input": _duplicate_input,
    "no_inputs": _changed(inputs=()),
}
_REST_ONLY: dict[str, Spoiler] = {
    "broken_json": _cut_short,
    "missing_field": _changed(edit=lambda document: document["inputs"][0].pop("shape")),
    "numeric_id": _changed(edit=lambda document: document.update(id=42)),
    "ragged": _changed(edit=_ragged),
}
_GRPC_ONLY: dict[str, Spoiler] = {
    "raw_and_typed": _changed(encoding="raw", edit=_raw_and_typed),
    "raw_size": _changed(encoding="raw", edit=_raw_size),
    "raw_count": _changed(encoding="raw", edit=lambda m: m.raw_input_contents.append(b"\0")),
}
SPOILERS = COMMON | _REST_ONLY | _GRPC_ONLY


def each_bad_request(target: Target, endpoint: Endpoint) -> list[str]:
    return [*COMMON, *(_GRPC_ONLY if endpoint.is_grpc else _REST_ONLY)]
