"""The V2 echo probe for the fake server, with faults to plant in what it returns."""

from dataclasses import replace

from harness.codecs.tensors import DATATYPES
from tests.support.fakes.model import BadInput
from tests.support.fakes.v2_wire import Message, Tensor


class Crash(Exception):
    """A failure that is the server's own."""


def echo(request, has):
    tensors = [_spoiled(_answer(tensor, has), has) for tensor in request.tensors]
    return Message(tensors, "echo", parameters=_echoed(request.parameters, has))


def declared_inputs(has):
    """Empty, unless the server holds each input to one datatype and rank, or only claims to."""
    if not (has("fixed_signature") or has("one_axis_probe")):
        return []
    shape = [-1] if has("one_axis_probe") else [-1, -1]
    special = {"sum": "INT32", "sum_FP64": "FP64", "type": "BYTES"}
    kinds = {name: name for name in DATATYPES} | special | {"reject": "INT32", "crash": "INT32"}
    return [{"name": name, "datatype": kind, "shape": shape} for name, kind in kinds.items()]


def _require_declared(tensor, has):
    allowed = [(e["name"], e["datatype"], len(e["shape"])) for e in declared_inputs(has)]
    if (tensor.name, tensor.datatype, len(tensor.shape)) not in allowed:
        raise BadInput(f"{tensor.name} is not as declared")


def _echoed(parameters, has):
    kept = {key: value for key, value in parameters.items() if key.startswith("probe_")}
    return {key: str(value) for key, value in kept.items()} if has("parameters_as_text") else kept


def _answer(tensor, has):
    if has("fixed_signature"):
        _require_declared(tensor, has)
    if has("no_types"):
        raise BadInput("not supported")
    if tensor.name == "reject":
        raise (Crash if has("rejection_is_crash") else BadInput)("rejected on request")
    if tensor.name == "crash" and not has("swallows_crash"):
        raise Crash("crashed on request")
    if has("few_types") and (tensor.datatype in ("FP16", "UINT64") or not all(tensor.shape)):
        raise BadInput("not supported")
    if has("crashes_on_fp16") and tensor.datatype == "FP16":
        raise Crash("no such dtype")
    if tensor.name == "type":
        return Tensor("type", "BYTES", [1], [type(tensor.values[0]).__name__.encode()])
    if tensor.name == "sum" or (tensor.name == "sum_FP64" and has("fixed_signature")):
        rows, width = tensor.shape
        pieces = [tensor.values[row * width : (row + 1) * width] for row in range(rows)]
        if has("column_major"):
            pieces = [tensor.values[row::rows] for row in range(rows)]
        return Tensor(tensor.name, tensor.datatype, [rows], [sum(piece) for piece in pieces])
    return replace(tensor, parameters=_echoed(tensor.parameters, has))


def _spoiled(tensor, has):
    values, datatype = tensor.values, tensor.datatype
    if has("integers_via_double") and datatype == "INT64":
        values = [min(int(float(value)), 2**63 - 1) for value in values]
    if has("flushes_subnormals") and datatype == "FP32":
        values = [value if abs(value) > 1e-38 else 0.0 for value in values]
    if has("strips_nul") and datatype == "BYTES":
        values = [value.rstrip(b"\0") for value in values]
    if has("forces_utf8") and datatype == "BYTES":
        values = [value.decode(errors="replace").encode() for value in values]
    if has("null_as_text") and datatype == "BYTES":
        values = [b"None" if value is None else value for value in values]
    if has("nan_as_zero"):
        values = [value if value == value else 0.0 for value in values]
    if has("widens") and datatype == "INT8":
        datatype = "INT32"
    shape = [len(values)] if has("flattens") else tensor.shape
    if has("adds_axis") and len(shape) < 2:
        shape = [*shape, 1]
    return replace(tensor, values=values, datatype=datatype, shape=shape)
