"""An encoding carries every value exactly or refuses it. The readers here share no code with it."""

import base64
import io
import json
import struct

import numpy as np
import orjson
import pytest
from hypothesis import given

from harness import payloads
from harness.codecs import binary_data, layout
from harness.errors import CannotEncode
from harness.protocols import WHOLE_MESSAGES
from harness.protos import inference, seldon
from harness.rows import Rows
from harness.target.data import Input
from harness.target.endpoint import ENCODINGS
from tests.support.strategies import plain, quick, tables

_STRUCT = {"BOOL": "?", "FP16": "e", "FP32": "f", "FP64": "d"}
_STRUCT |= {f"INT{bits}": code for bits, code in zip((8, 16, 32, 64), "bhiq", strict=True)}
_STRUCT |= {f"U{name}": code.upper() for name, code in _STRUCT.items() if "INT" in name}
_TF_STRUCT = dict(zip((1, 2, 3, 4, 5, 6, 9, 17, 19, 22, 23), "fdiBhbqHeIQ", strict=True))
NUMBERS = tuple(name for name in _STRUCT if name != "BOOL")


def through_json(document):
    return json.loads(orjson.dumps(document), parse_constant=pytest.fail)


def unpacked(code, raw):
    return [value for (value,) in struct.iter_unpack(f"<{code}", raw)]


def folded(flat, width):
    return [list(flat[start : start + width]) for start in range(0, len(flat), width)]


def via_seldon_rest(rows, encoding):
    data = through_json(payloads.seldon_json(rows, encoding))["data"]
    assert data["names"] == rows.names
    body = data[encoding]
    if encoding == "tensor":
        return folded(body["values"], body["shape"][1])
    if encoding == "tftensor":
        flat = unpacked(_TF_STRUCT[body["dtype"]], base64.b64decode(body["tensorContent"]))
        return folded(flat, int(body["tensorShape"]["dim"][1]["size"]))
    return body


def via_seldon_grpc(rows, encoding):
    body = payloads.seldon_proto(rows, encoding).SerializeToString()
    data = seldon.SeldonMessage.FromString(body).data
    assert data.names == rows.names
    if encoding == "tensor":
        return folded(data.tensor.values, data.tensor.shape[1])
    if encoding == "tftensor":
        flat = unpacked(_TF_STRUCT[data.tftensor.dtype], data.tftensor.tensor_content)
        return folded(flat, data.tftensor.tensor_shape.dim[1].size)
    return [list(row.items()) for row in data.ndarray.items()]


def _v2_rows(tensors):
    if len(tensors[0][0]) == 2:
        return folded(tensors[0][1], tensors[0][0][1])
    return list(zip(*(flat for _, flat in tensors), strict=True))


def via_v2_rest(rows, encoding):
    tensors = layout.input_tensors(rows, null=encoding == "json")
    if encoding == "json":
        request = through_json(payloads.v2_json(tensors))
        return _v2_rows([(tensor["shape"], tensor["data"]) for tensor in request["inputs"]])
    names = [tensor.name for tensor in tensors]
    body, headers = binary_data.join(*payloads.v2_rest(tensors, binary_inputs=names))
    stream, arrived = io.BytesIO(body), []
    for entry in json.loads(stream.read(int(headers["inference-header-content-length"])))["inputs"]:
        raw, code = (
            stream.read(entry["parameters"]["binary_data_size"]),
            _STRUCT.get(entry["datatype"]),
        )
        flat = unpacked(code, raw) if code else [text.decode() for text in _raw_texts(raw)]
        arrived.append((entry["shape"], flat))
    assert not stream.read()
    return _v2_rows(arrived)


def _raw_texts(raw):
    while raw:
        end = 4 + int.from_bytes(raw[:4], "little")
        yield raw[4:end]
        raw = raw[end:]


def via_v2_grpc(rows, encoding):
    sent = payloads.v2_proto(layout.input_tensors(rows, null=False), "m", raw=encoding == "raw")
    request, tensors = inference.ModelInferRequest.FromString(sent.SerializeToString()), []
    for position, tensor in enumerate(request.inputs):
        if encoding == "raw":
            assert not tensor.HasField("contents")
            raw, code = request.raw_input_contents[position], _STRUCT.get(tensor.datatype)
            flat = unpacked(code, raw) if code else _raw_texts(raw)
        else:
            ((_, flat),) = tensor.contents.ListFields()
        tensors.append((tensor.shape, [v.decode() if isinstance(v, bytes) else v for v in flat]))
    return _v2_rows(tensors)


def via_dataframe(rows, orient):
    frame, labels = through_json(payloads.dataframe_json(rows, orient)), range(len(rows))
    cell = {
        "dict": lambda row, name: frame[name][str(row)],
        "list": lambda row, name: frame[name][row],
        "records": lambda row, name: frame[row][name],
        "index": lambda row, name: frame[str(row)][name],
        "split": lambda row, name: frame["data"][row][frame["columns"].index(name)],
    }[orient]
    return [[cell(row, name) for name in rows.names] for row in labels]


_VIA = {
    "v2-rest": via_v2_rest,
    "v2-grpc": via_v2_grpc,
    "seldon-rest": via_seldon_rest,
    "seldon-grpc": via_seldon_grpc,
    "dataframe": via_dataframe,
}
EVERY = [
    (protocol, encoding)
    for protocol in _VIA
    for encoding in ENCODINGS[protocol]
    if encoding not in WHOLE_MESSAGES
]


def carry(protocol, encoding, rows):
    return plain(_VIA[protocol](rows, encoding))


def as_rows(rows):
    return plain(list(zip(*(plain(column) for column in rows.columns.values()), strict=True)))


@pytest.mark.parametrize(("protocol", "encoding"), EVERY)
@quick
@given(rows=tables() | tables(NUMBERS))
def test_values_arrive_exactly_or_are_refused(protocol, encoding, rows):
    try:
        arrived = carry(protocol, encoding, rows)
    except CannotEncode as error:
        for position in error.positions or range(len(rows)):
            with pytest.raises(CannotEncode):
                carry(protocol, encoding, rows.take([position]))
    else:
        assert arrived == as_rows(rows)


@pytest.mark.parametrize(("protocol", "encoding"), EVERY)
def test_ordinary_numbers_are_never_refused(protocol, encoding):
    rows = Rows({"z": [0.1, -1e300, 5e-324], "a": [1, -(2**53), 0]})
    assert carry(protocol, encoding, rows) == [[0.1, 1], [-1e300, -(2**53)], [5e-324, 0]]


_TENSORS = {f"seldon-{t} {e}" for t in ("rest", "grpc") for e in ("tensor", "tftensor")}
_V2_BINARY = {"v2-grpc typed", "v2-grpc raw", "v2-rest binary"}
_JSON = {f"{p} {e}" for p, e in EVERY if "grpc" not in p and e not in ("tftensor", "binary")}
_ALL = {f"{p} {e}" for p, e in EVERY}
REFUSED_BY = {
    "text": (["a", "東京"], _TENSORS),
    "missing text": (["a", None], _TENSORS | _V2_BINARY),
    "boolean": ([True, False], _TENSORS),
    "missing float": ([0.5, None], {"seldon-rest tensor"}),
    "missing integer": ([1, None], {"seldon-rest tensor"} | _V2_BINARY),
    "infinity": ([0.5, np.inf], _JSON),
    "past 2^53": ([2**53 + 1], {"seldon-rest tensor", "seldon-grpc tensor", "seldon-grpc ndarray"}),
    "past 64 bits": ([2**64], _ALL),
    "bytes": ([b"abc"], _ALL - _V2_BINARY),
    "half a surrogate pair": (["\ud800"], _ALL),
    "text and numbers": (["a", 1], _TENSORS | _V2_BINARY | {"v2-rest json"}),
    "date": (np.array(["2020-01-01"], "datetime64[D]"), _ALL),
    "complex": (np.array([1j]), _ALL),
    "half precision": (np.array([0.5], np.float16), {"v2-grpc typed"}),
}


@pytest.mark.parametrize("kind", REFUSED_BY)
def test_refusals_are_those_that_the_docs_list(kind):
    column, expected = REFUSED_BY[kind]
    refused = set()
    for protocol, encoding in EVERY:
        try:
            carry(protocol, encoding, Rows({"x": column}))
        except CannotEncode:
            refused.add(f"{protocol} {encoding}")
    assert refused == expected


def test_a_refusal_names_the_column_the_value_and_the_rows():
    with pytest.raises(
        CannotEncode, match="column 'x' holds a value which JSON cannot carry: inf"
    ) as caught:
        payloads.seldon_json(Rows({"x": [1.0, np.inf, 2.0, -np.inf]}))
    assert caught.value.positions == [1, 3]


def test_a_lone_column_of_images_keeps_its_shape_and_order():
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 4).transpose(0, 2, 1)
    rows, flat = Rows({"image": images}), images.flatten().tolist()
    assert payloads.seldon_json(rows)["data"] == {"names": [], "ndarray": images.tolist()}
    tensor = payloads.seldon_json(rows, "tensor")["data"]["tensor"]
    assert tensor == {"shape": [2, 4, 3], "values": flat}
    tensors = layout.input_tensors(rows, null=False)
    assert payloads.v2_json(tensors)["inputs"][0]["data"] == flat
    assert payloads.v2_proto(tensors, "m", raw=True).raw_input_contents == [bytes(flat)]


def test_a_v2_request_carries_its_id_version_outputs_and_tags():
    spec = Input(name="x", datatype="FP32", shape=(-1, 1))
    tensors = layout.input_tensors(Rows({"x": [1.5]}), [spec], null=True)
    tags = {"s": "é", "b": False, "i": -1, "u": 2**63, "d": 0.5}
    assert payloads.v2_json(tensors, outputs=["p"], request_id="7", tags=tags) == {
        "id": "7",
        "parameters": tags,
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 1], "data": [1.5]}],
        "outputs": [{"name": "p"}],
    }
    request = payloads.v2_proto(tensors, "m", version="2", outputs=["p"], request_id="7", tags=tags)
    assert (request.model_version, request.id, request.outputs[0].name) == ("2", "7", "p")
    kinds = [request.parameters[key].WhichOneof("parameter_choice") for key in tags]
    assert kinds == [f"{kind}_param" for kind in ("string", "bool", "int64", "uint64", "double")]


@pytest.mark.parametrize(
    ("encode", "value"),
    [
        (lambda rows, tags: payloads.seldon_json(rows, tags=tags), float("nan")),
        (lambda rows, tags: payloads.seldon_proto(rows, tags=tags), 2**53 + 1),
        (lambda rows, tags: payloads.v2_json([], tags=tags), float("inf")),
        (lambda rows, tags: payloads.v2_json([], tags=tags), 2**64),
        (lambda rows, tags: payloads.v2_proto([], "m", tags=tags), 2**64),
    ],
)
def test_a_tag_that_would_change_is_refused(encode, value):
    with pytest.raises(CannotEncode, match="tag 't'"):
        encode(Rows({"x": [1]}), {"t": value})


@pytest.mark.parametrize("orient", ["dict", "index"])
def test_rows_that_share_a_label_are_not_merged(orient):
    with pytest.raises(CannotEncode, match="share a label"):
        payloads.dataframe_json(Rows({"x": [1, 2]}), orient, labels=[1, "1"])


@pytest.mark.parametrize(
    "encode", [payloads.seldon_json, payloads.seldon_proto, payloads.dataframe_json]
)
def test_an_unknown_encoding_is_named(encode):
    with pytest.raises(CannotEncode, match="'csv'; use"):
        encode(Rows({"x": [1]}), "csv")
