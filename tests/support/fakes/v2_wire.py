"""V2 messages as plain Python values, for the fake server. It shares no codec with the harness."""

import json
import math
import struct
from dataclasses import dataclass, field

from harness.protos import inference
from tests.support.fakes.model import BadInput
from tests.support.fakes.serving import Reply, json_reply

HEAD_LENGTH = "inference-header-content-length"
# Each datatype's struct code and typed field.
TYPES = {
    "BOOL": ("?", "bool"),
    "UINT8": ("B", "uint"),
    "UINT16": ("H", "uint"),
    "UINT32": ("I", "uint"),
    "UINT64": ("Q", "uint64"),
    "INT8": ("b", "int"),
    "INT16": ("h", "int"),
    "INT32": ("i", "int"),
    "INT64": ("q", "int64"),
    "FP16": ("e", None),
    "BF16": ("H", None),
    "FP32": ("f", "fp32"),
    "FP64": ("d", "fp64"),
    "BYTES": (None, "bytes"),
}


@dataclass
class Tensor:
    name: str
    datatype: str
    shape: list
    values: list
    """Flat. BYTES elements are bytes."""
    parameters: dict = field(default_factory=dict)
    is_json: bool = False


@dataclass
class Message:
    """A request or a reply."""

    tensors: list
    model: str = ""
    version: str | None = None
    id: str | None = None
    parameters: dict = field(default_factory=dict)
    wanted: dict = field(default_factory=dict)
    """The parameters of each requested output."""
    raw: bool = False
    is_rest: bool = False


def _unpack(datatype, raw, has):
    code = TYPES[datatype][0]
    if datatype == "BF16":  # the upper half of an FP32
        return [struct.unpack("<f", b"\0\0" + h)[0] for (h,) in struct.iter_unpack("2s", raw)]
    if code:
        return [value for (value,) in struct.iter_unpack(_order(has) + code, raw)]
    elements = []
    while raw:
        end = 4 + struct.unpack_from("<I", raw)[0]
        if end > len(raw):
            raise BadInput("a BYTES element is cut short")
        elements.append(raw[4:end])
        raw = raw[end:]
    return elements


def _pack(tensor, has):
    code = TYPES[tensor.datatype][0]
    if tensor.datatype == "BF16":
        return b"".join(struct.pack("<f", value)[2:] for value in tensor.values)
    if code:
        return struct.pack(f"{_order(has)}{len(tensor.values)}{code}", *tensor.values)
    return b"".join(struct.pack("<I", len(element)) + element for element in tensor.values)


def _order(has):
    return ">" if has("big_endian") else "<"


def _flat(data, shape):
    if not any(isinstance(element, list) for element in data):
        return data
    if len(shape) < 2 or len(data) != shape[0]:
        raise BadInput("the nesting does not fit the shape")
    return [element for inner in data for element in _flat(inner, shape[1:])]


def _from_json(datatype, element):
    kinds = {"BY": (str,), "BO": (bool,), "FP": (int, float)}.get(datatype[:2], (int,))
    if element is None and datatype in ("BYTES", "FP32", "FP64"):
        return None
    if type(element) not in kinds:
        raise BadInput(f"{element!r} is not {datatype}")
    if datatype == "BYTES":
        return element.encode()
    code = "<" + TYPES[datatype][0]
    return struct.unpack(code, struct.pack(code, element))[0]


def read_rest(call, has):
    start = int(call.headers.get(HEAD_LENGTH, len(call.body)))
    document, tensors = json.loads(call.body[:start]), []
    for entry in document["inputs"]:
        datatype, shape, parameters = entry["datatype"], entry["shape"], entry.get("parameters", {})
        if datatype not in TYPES:
            raise BadInput(f"unknown datatype {datatype}")
        if (size := parameters.get("binary_data_size")) is not None:
            values, start = _unpack(datatype, call.body[start : start + size], has), start + size
            values = values[::-1] if has("binary_reversed") else values
        else:
            data = _flat(entry["data"], shape)
            if has("flat_only") and data != entry["data"]:
                raise BadInput("nested data")
            values = [_from_json(datatype, element) for element in data]
        tensors.append(Tensor(entry["name"], datatype, shape, values, parameters, size is None))
    if not isinstance(document.get("id", ""), str):
        raise BadInput("the id is not a string")
    wanted = {entry["name"]: entry.get("parameters", {}) for entry in document.get("outputs", ())}
    parameters = document.get("parameters", {})
    return Message(
        tensors, id=document.get("id"), parameters=parameters, wanted=wanted, is_rest=True
    )


def _to_json(element, has):
    if isinstance(element, float) and not math.isfinite(element):
        return element if has("bare_infinity") else "Infinity" if has("spelled_infinity") else None
    return element.decode() if isinstance(element, bytes) else element


def _nested(flat, shape):
    if len(shape) < 2:
        return flat
    step = math.prod(shape[1:])
    return [_nested(flat[row * step : (row + 1) * step], shape[1:]) for row in range(shape[0])]


def write_rest(reply, request, has):
    outputs, raws = [], []
    for tensor in reply.tensors:
        entry = {"name": tensor.name, "datatype": tensor.datatype, "shape": tensor.shape}
        parameters = dict(tensor.parameters)
        by_default = request.parameters.get("binary_data_output")
        is_binary = request.wanted.get(tensor.name, {}).get("binary_data", by_default)
        if is_binary and not has("binary_ignored"):
            raws.append(_pack(tensor, has))
            parameters["binary_data_size"] = len(raws[-1])
        else:
            flat = [_to_json(element, has) for element in tensor.values]
            entry["data"] = _nested(flat, tensor.shape) if has("nested_replies") else flat
            if has("nests_by_column"):
                entry["data"] = _nested(flat, tensor.shape[::-1])
        outputs.append(entry | ({"parameters": parameters} if parameters else {}))
    optional = {"model_version": reply.version, "id": reply.id, "parameters": reply.parameters}
    given = {key: value for key, value in optional.items() if value or has("null_fields")}
    document = {"model_name": reply.model, "outputs": outputs} | given
    if not raws:
        return json_reply(document, 201 if has("status_201") else 200)
    head = json.dumps(document).encode()
    return Reply(200, head + b"".join(raws), {HEAD_LENGTH: len(head)})


def _read_parameters(parameters):
    return {key: value.ListFields()[0][1] for key, value in parameters.items()}


def _write_parameters(parameters, values):
    for key, value in values.items():
        kind = {str: "string", bool: "bool", float: "double"}.get(type(value))
        setattr(parameters[key], f"{kind or ('int64' if value < 2**63 else 'uint64')}_param", value)


def read_grpc(body, has):
    request = inference.ModelInferRequest.FromString(body)
    raws, tensors = list(request.raw_input_contents), []
    for entry, raw in zip(request.inputs, raws or [None] * len(request.inputs), strict=True):
        if entry.datatype not in TYPES:
            raise BadInput(f"unknown datatype {entry.datatype}")
        if raw is None:
            values = list(getattr(entry.contents, f"{TYPES[entry.datatype][1]}_contents", ()))
        elif entry.contents.ByteSize():
            raise BadInput("raw and typed contents together")
        else:
            values = _unpack(entry.datatype, raw, has)
        parameters = _read_parameters(entry.parameters)
        tensors.append(Tensor(entry.name, entry.datatype, list(entry.shape), values, parameters))
    return Message(
        tensors,
        request.model_name,
        request.model_version or None,
        request.id or None,
        _read_parameters(request.parameters),
        {entry.name: _read_parameters(entry.parameters) for entry in request.outputs},
        raw=bool(raws),
    )


def write_grpc(reply, request, has):
    message = inference.ModelInferResponse(
        model_name=reply.model, model_version=reply.version, id=reply.id
    )
    _write_parameters(message.parameters, reply.parameters)
    needs_raw = any(tensor.datatype == "FP16" for tensor in reply.tensors)
    is_raw = needs_raw or has("raw_replies") or (request.raw and not has("typed_replies"))
    for tensor in reply.tensors:
        entry = message.outputs.add(name=tensor.name, datatype=tensor.datatype, shape=tensor.shape)
        _write_parameters(entry.parameters, tensor.parameters)
        if is_raw:
            message.raw_output_contents.append(_pack(tensor, has))
        if not is_raw or has("raw_and_typed_replies"):
            getattr(entry.contents, f"{TYPES[tensor.datatype][1]}_contents").extend(tensor.values)
    if has("raw_reversed"):
        message.raw_output_contents.reverse()
    return Reply("OK", message.SerializeToString())
