"""How tensor data is laid out: order, nesting, rank, and values that JSON lacks."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from harness.codecs.strict_json import flatten
from harness.codecs.tensors import Tensor
from harness.suite.check import Notes, Violation, check
from harness.suite.v2.caller import Caller, Infer, Observed, Reply
from harness.suite.v2.echo import ECHO, Echo, every_encoding, output, require_output, tensor
from harness.suite.v2.sources import BOTH, REST, grpc, rest
from harness.suite.v2.valid import each_encoding, require_same_answer
from harness.target import Endpoint, Target

_DATA = rest("Tensor Data")
_SHAPES = {"scalar": (), "vector": (3,), "rank_4": (2, 3, 1, 2), "empty": (0,), "no_rows": (0, 3)}
_MISTYPED: dict[str, tuple[str, Any]] = {
    "fraction": ("INT32", 1.7),
    "out_of_range": ("INT8", 300),
    "text_number": ("FP32", "1.5"),
    "text_boolean": ("BOOL", "false"),
}


def _nest(document: dict[str, Any]) -> None:
    for entry in document["inputs"]:
        entry["data"] = np.array(entry["data"], object).reshape(entry["shape"]).tolist()


def _unless_refused(caller: Caller, infer: Infer, **changes: Any) -> Reply:
    response = caller.send(infer, **changes)
    if not response.ok:
        raise Observed(f"refused with {response.status}")
    return caller.read(response)


@check(
    "v2.tensor.nested",
    "required",
    "Nested data gets the same answer as flat data.",
    _DATA,
    on=REST,
)
def test_nested(caller: Caller, valid: Infer) -> None:
    if all(entry.values.ndim < 2 for entry in valid.inputs):
        raise Observed("every input has one axis, so flat and nested data are the same")
    outputs = caller.ask(valid, edit=_nest).prediction.outputs
    require_same_answer(caller, valid, outputs, "nesting the data")


@check(
    "v2.tensor.reply_nesting",
    "required",
    "A reply's data is flat, or nested as its shape says.",
    _DATA,
    on=REST,
)
def test_reply_nesting(caller: Caller, valid: Infer) -> None:
    for entry in caller.ask(valid).message["outputs"]:
        if not isinstance(entry["data"], list):  # a scalar
            continue
        nesting = flatten(entry["data"], "`data`")[1]
        outer = nesting[:-1]  # the innermost lists may hold several axes, flat
        if outer != entry["shape"][: len(outer)]:
            raise Violation(
                f"output {entry['name']!r} is nested against its shape",
                expected=entry["shape"],
                received=nesting,
            )


@check(
    "v2.tensor.column",
    "recommended",
    "A column gets the same answer as [N] and as [N, 1], or one of them is refused.",
    on=BOTH,
    disruptive=True,
)
def test_column(caller: Caller, valid: Infer) -> None:
    if any(entry.values.shape[1:] not in ((), (1,)) for entry in valid.inputs):
        raise Observed("the inputs are not single columns")
    inputs = [
        replace(
            entry, values=entry.values[:, 0] if entry.values.ndim > 1 else entry.values[:, None]
        )
        for entry in valid.inputs
    ]
    outputs = _unless_refused(caller, valid, inputs=inputs).prediction.outputs
    require_same_answer(caller, valid, outputs, "the other shape")


def _layouts(target: Target, endpoint: Endpoint) -> tuple[str, ...]:
    return every_encoding(target, endpoint) + ("nested",) * (not endpoint.is_grpc)


@check(
    "v2.tensor.row_major",
    "required",
    "The model sees elements in row-major order, and raw ones as little-endian.",
    _DATA,
    on=BOTH,
    cases=_layouts,
    probe=ECHO,
)
def test_row_major(echo: Echo, harness_case: str) -> None:
    # Carries between bytes make a sum in the wrong byte order differ, where an echo would not.
    sent = [tensor("INT32", [[200, 100, 70_000], [4, 50, 600]], "sum")]
    reply = echo.ask(sent, edit=_nest) if harness_case == "nested" else echo.ask(sent, harness_case)
    require_output(reply, tensor("INT32", [70_300, 654], "sum"))


@check(
    "v2.tensor.several",
    "required",
    "Tensors of different types and sizes in one message each keep their own data.",
    grpc("Inference"),
    on=BOTH,
    cases=every_encoding,
    probe=ECHO,
)
def test_several(echo: Echo, harness_case: str) -> None:
    sent = [
        tensor("INT64", [[1, 2, 3]]),
        tensor("BYTES", [["one", "three"]]),
        tensor("FP32", [[0.5, 1.5]]),
        tensor("INT32", [[7, 8]]),
    ]
    reply = echo.ask(sent, harness_case)
    for entry in sent:
        require_output(reply, entry)


@check(
    "v2.tensor.shapes",
    "recommended",
    "A tensor of any rank or size keeps its values, or is refused.",
    on=BOTH,
    cases=tuple(_SHAPES),
    probe=ECHO,
)
def test_shapes(echo: Echo, harness_case: str, harness_notes: Notes) -> None:
    shape = _SHAPES[harness_case]
    sent = tensor("INT32", np.arange(1, math.prod(shape) + 1).reshape(shape))
    reply = _unless_refused(echo.caller, echo.infer([sent]))
    require_output(reply, sent)
    if (received := output(reply, sent.name).shape) != shape:
        harness_notes.message = f"shape {list(shape)} comes back as {list(received)}"


@check(
    "v2.tensor.non_finite",
    "recommended",
    "NaN and infinities cross gRPC unchanged. Over REST, the reply that holds one is still JSON.",
    on=BOTH,
    cases=each_encoding,
    probe=ECHO,
)
def test_non_finite(echo: Echo, harness_case: str) -> None:
    if not echo.caller.is_rest:
        sent = tensor("FP64", [[math.nan, math.inf, -math.inf, 1.0]])
        require_output(echo.ask([sent], harness_case), sent)
        return
    overflowing = tensor("FP64", [[1e308, 1e308]], "sum")
    total = output(_unless_refused(echo.caller, echo.infer([overflowing])), "sum")
    if total.dtype.kind == "f" and np.isfinite(total).any():
        raise Violation("infinity became a number", expected="null", received=total.tolist())


@check(
    "v2.tensor.null",
    "recommended",
    "A null element comes back as null, or is refused.",
    on=REST,
    cases=("FP64", "BYTES"),
    probe=ECHO,
    disruptive=True,
)
def test_null(echo: Echo, harness_case: str) -> None:
    sent = tensor(harness_case, [["a" if harness_case == "BYTES" else 1.5, None]])
    require_output(_unless_refused(echo.caller, echo.infer([sent])), sent)


@check(
    "v2.tensor.coercion",
    "observed",
    "An element of the wrong type may be coerced or refused.",
    _DATA,
    on=REST,
    cases=tuple(_MISTYPED),
    probe=ECHO,
    disruptive=True,
)
def test_coercion(echo: Echo, harness_case: str, harness_notes: Notes) -> None:
    datatype, element = _MISTYPED[harness_case]
    sent = Tensor(datatype, datatype, np.array([[element]], object))
    received = output(_unless_refused(echo.caller, echo.infer([sent])), datatype).ravel().tolist()
    harness_notes.message = f"{[element]!r} as {datatype} becomes {received!r}"


@check(
    "v2.tensor.text_type",
    "observed",
    "The type in which text reaches the model, which may differ between REST and gRPC.",
    on=BOTH,
    cases=each_encoding,
    probe=ECHO,
)
def test_text_type(echo: Echo, harness_case: str, harness_notes: Notes) -> None:
    names = output(echo.ask([tensor("BYTES", [["é"]], "type")], harness_case), "type")
    harness_notes.message = f"text reaches the model as {', '.join(map(str, names.ravel()))}"
