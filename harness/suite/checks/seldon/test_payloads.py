"""Does every kind of payload reach the model, and come back, unchanged?"""

import base64
import math
from typing import Any

import numpy as np

from harness.clients.seldon import SeldonClient
from harness.codecs import strict_json
from harness.errors import Refused
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.checks.seldon.messages import (
    REST,
    Json,
    as_multipart,
    ask,
    fetch,
    is_same,
    kind_of,
    ndarray,
    payload_of,
    require_equal,
    tags_of,
    tensor,
)
from harness.suite.checks.seldon.probes import COMPONENT, NAN
from harness.suite.checks.seldon.sources import PROTO, WRAPPER_FORMS, WRAPPER_REPLIES

_TEXT = 'Zürich 東京 🚕 "a&b=c" \\ \n\x00'
_BYTES = bytes(range(256))
_OBJECT = {"text": _TEXT, "number": 2.5, "flag": False, "none": None, "list": [1, {"a": []}]}
_EXTREMES = [1.7976931348623157e308, 5e-324, 0.1, -(2.0**53)]


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _as_tensor(values: list[Any], *names: str) -> tuple[Json, Any]:
    message = tensor(list(np.shape(values)), np.ravel(values).tolist())
    return {"data": message["data"] | ({"names": list(names)} if names else {})}, values


def _as_ndarray(values: list[Any]) -> tuple[Json, Any]:
    return ndarray(values), values


def _as_tftensor(dtype: str, values: list[Any], **content: Any) -> tuple[Json, Any]:
    shape = {"dim": [{"size": str(size)} for size in np.shape(values)]}
    return {"data": {"tftensor": {"dtype": dtype, "tensorShape": shape} | content}}, values


def _packed(dtype: str, layout: str, values: list[Any]) -> tuple[Json, Any]:
    return _as_tftensor(dtype, values, tensorContent=_base64(np.array(values, layout).tobytes()))


# Each case is a message and the payload that it holds.
_PAYLOADS: dict[str, tuple[Json, Any]] = {
    "tensor": _as_tensor([[1.5, -2, 3], [4, 5, 6]], "c", "a", "b"),
    "tensor-unnamed": _as_tensor([[1.5, -2, 3], [4, 5, 6]]),
    "tensor-rank-1": _as_tensor([1.5, -2, 3]),
    "tensor-rank-3": _as_tensor(np.arange(12.0).reshape(2, 3, 2).tolist()),
    "tensor-extremes": _as_tensor([_EXTREMES]),
    "ndarray": _as_ndarray([[1.5, -2, 3], [4, 5, 6]]),
    "ndarray-rank-1": _as_ndarray(_EXTREMES),
    "ndarray-text": _as_ndarray([["", "Zürich 東京 🚕"], ["007", "NaN"]]),
    "ndarray-booleans": _as_ndarray([[True, False]]),
    "ndarray-null": _as_ndarray([[1.5, None]]),
    "strData": ({"strData": _TEXT}, _TEXT),
    "strData-empty": ({"strData": ""}, ""),
    "binData": ({"binData": _base64(_BYTES)}, _BYTES),
    "binData-empty": ({"binData": ""}, b""),
    "jsonData": ({"jsonData": _OBJECT}, _OBJECT),
}
_TFTENSORS = {
    "float": _packed("DT_FLOAT", "<f4", [[1.5, -2.0], [2.0**127, 2.0**-149]]),
    "double": _packed("DT_DOUBLE", "<f8", [_EXTREMES]),
    "int32": _packed("DT_INT32", "<i4", [[-(2**31), 2**31 - 1]]),
    "int64": _packed("DT_INT64", "<i8", [[-(2**53), 2**53]]),
    "listed": _as_tftensor("DT_FLOAT", [[1.5, -2.0]], floatVal=[1.5, -2.0]),
    "one-element": _packed("DT_FLOAT", "<f4", [[1.5]]),
}


def _require_echo(client: SeldonClient, message: Json, payload: Any) -> None:
    require_equal(payload, payload_of(ask(client, "predict", message)), "the payload changed")


@check("seldon.payload.echo", "required", source=PROTO, cases=tuple(_PAYLOADS), probe=COMPONENT)
def test_echo(ctx: Context[SeldonClient]) -> None:
    """A tensor, ndarray, strData, binData or jsonData passes through a model unchanged."""
    _require_echo(ctx.client, *_PAYLOADS[ctx.case])


@check(
    "seldon.payload.tftensor",
    "required",
    source=PROTO,
    cases=tuple(_TFTENSORS),
    probe=COMPONENT,
    needs=[needs.encoding("tftensor")],
)
def test_tftensor(ctx: Context[SeldonClient]) -> None:
    """A tftensor, packed or listed, passes through a model unchanged."""
    _require_echo(ctx.client, *_TFTENSORS[ctx.case])


@check("seldon.payload.names", "required", source=PROTO, probe=COMPONENT)
def test_names_reach_the_model(ctx: Context[SeldonClient]) -> None:
    """A request's `names` reach the model, in their order."""
    names = ["zone", "âge", "mile"]
    reply = ask(ctx.client, "predict", _as_tensor([[1, 2, 3]], *names)[0])
    require_equal(
        ",".join(names),
        tags_of(reply).get("probe_names"),
        "the model did not get the `names` that were sent",
    )


@check(
    "seldon.payload.kind",
    "required",
    source=WRAPPER_REPLIES,
    cases=("tensor", "ndarray"),
    probe=COMPONENT,
    wrapper=True,
)
def test_reply_mirrors_the_kind(ctx: Context[SeldonClient]) -> None:
    """Numbers come back as the kind of array that was sent, with columns named `t:0` onwards."""
    reply = ask(ctx.client, "predict", _PAYLOADS[ctx.case][0])
    require_equal(ctx.case, kind_of(reply), "the reply is not the kind of array that was sent")
    require_equal(
        ["t:0", "t:1", "t:2"],
        list(reply.data.names),
        "the reply's columns are not named `t:0` onwards",
    )


_PARTS: dict[str, tuple[str, Any, Any]] = {
    "strData": ("strData", "Zürich 🚕", "Zürich 🚕"),
    "strData-file": ("strData", _TEXT.encode(), _TEXT),
    "binData": ("binData", _BYTES, _BYTES),
    "jsonData": ("jsonData", _OBJECT, _OBJECT),
}


@check(
    "seldon.payload.multipart",
    "required",
    source=WRAPPER_FORMS,
    on=REST,
    cases=tuple(_PARTS),
    probe=COMPONENT,
    wrapper=True,
)
def test_multipart(ctx: Context[SeldonClient]) -> None:
    """Text, files and JSON sent as the parts of a form reach the model, along with `meta`."""
    field, part, payload = _PARTS[ctx.case]
    request = ctx.client.codec.request("predict", {})
    reply = fetch(ctx.client, as_multipart(request, {field: part, "meta": {"puid": "parts"}}))
    require_equal(payload, payload_of(reply), "the payload changed")
    require_equal("parts", reply.meta.puid, "the part `meta` was lost")


@check(
    "seldon.payload.non_finite",
    "recommended",
    source="protobuf's JSON mapping",
    cases=("sent", "returned"),
    probe=COMPONENT,
    disruptive=True,
)
def test_non_finite(ctx: Context[SeldonClient]) -> None:
    """NaN and the infinities, sent or returned, stay numbers in a readable reply or are refused."""
    message = tensor([4], ["NaN", "Infinity", "-Infinity", 1.5]) if ctx.case == "sent" else NAN
    try:
        received = payload_of(ask(ctx.client, "predict", message))
    except Refused as refusal:
        raise NothingToJudge(f"refused: {refusal}") from None
    expected = [math.nan, math.inf, -math.inf, 1.5]
    if repr(received) != repr(expected):
        raise Violation("the values changed", expected=expected, received=received)


_EASILY_CHANGED: dict[str, list[Any]] = {
    "integer": [9],
    "whole-float": [9.0],
    "above-2^53": [2**53 + 1],
    "mixed-row": ["a", 1, 2.5],
}


# On gRPC every number is a double before it is sent, so only REST can show this.
@check(
    "seldon.payload.fidelity",
    "observed",
    source=PROTO,
    on=REST,
    cases=tuple(_EASILY_CHANGED),
    probe=COMPONENT,
)
def test_fidelity(ctx: Context[SeldonClient]) -> None:
    """What becomes of 9, 9.0 and 2^53+1 in jsonData, and of an ndarray of text and numbers."""
    client, sent = ctx.client, _EASILY_CHANGED[ctx.case]
    if ctx.case == "mixed-row":
        received = payload_of(ask(client, "predict", ndarray(sent)))
        exact = is_same(sent, received)
    else:
        reply = client.fetch(client.codec.request("predict", {"jsonData": {"values": sent}}))
        held = strict_json.expect(reply, dict, "the reply").get("jsonData")
        received = strict_json.expect(held, dict, "`jsonData`").get("values")
        exact = repr(received) == repr(sent)
    how = "exact" if exact else "type changed" if is_same(sent, received) else "value changed"
    ctx.note(f"{how}: {sent} came back as {received}")
