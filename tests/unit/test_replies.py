"""Every legal form of a reply is read, and every other is named as malformed."""

import base64
import json
import math
import struct

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st

from harness import replies
from harness.codecs import outputs, strict_json
from harness.codecs.tensors import DATATYPES, Tensor, as_bytes, to_raw
from harness.errors import MalformedReply, Refused
from harness.protos import inference, seldon
from tests.support.strategies import arrays, plain, quick

SCORES = [0.25, 0.75]
PACKED = struct.pack("<2f", *SCORES)
LABELS = ["0", "1"]


def v2(datatype, shape, data):
    return {"outputs": [{"name": "p", "datatype": datatype, "shape": shape, "data": data}]}


def v2_message(datatype, shape, raw=(), **contents):
    output = {"name": "p", "datatype": datatype, "shape": shape, "contents": contents}
    return inference.ModelInferResponse(outputs=[output], raw_output_contents=raw)


def tf(shape, dtype=1, **values):
    dims = [{"size": size} for size in shape]
    return {"data": {"tftensor": {"dtype": dtype, "tensor_shape": {"dim": dims}, **values}}}


def only(prediction):
    (array,) = prediction.outputs.values()
    return plain(array)


@pytest.mark.parametrize("datatype", DATATYPES)
@quick
@given(data=st.data())
def test_v2_forms_of_one_tensor_read_alike(datatype, data):
    values = data.draw(arrays(datatype, finite=True))
    shape, flat = list(values.shape), values.ravel().tolist()
    read = [
        replies.v2_json(strict_json.parse(json.dumps(v2(datatype, shape, form)).encode()))
        for form in (flat, values.tolist())
    ]
    raw = to_raw(Tensor("p", datatype, values))
    read.append(replies.v2_proto(v2_message(datatype, shape, [raw])))
    if field := DATATYPES[datatype].contents_field:
        typed = list(map(as_bytes, flat)) if datatype == "BYTES" else flat
        read.append(replies.v2_proto(v2_message(datatype, shape, **{field: typed})))
    for prediction in read:
        array = prediction.outputs["p"]
        assert (array.dtype, array.shape, plain(array)) == (
            values.dtype,
            values.shape,
            plain(values),
        )


@pytest.mark.parametrize(
    ("datatype", "shape", "data", "expected"),
    [
        ("FP32", [], 0.5, 0.5),
        ("FP32", [], [0.5], 0.5),
        ("FP64", [2], [1, None], [1.0, None]),
        ("FP64", [3], ["NaN", "Infinity", "-Infinity"], [None, math.inf, -math.inf]),
        ("FP32", [1], [3.4028235e38], [3.4028234663852886e38]),
        ("INT32", [2], [1.0, None], [1, None]),
        ("BOOL", [2], [1, 0], [True, False]),
        ("BYTES", [2], ["NaN", None], ["NaN", None]),
    ],
)
def test_v2_json_as_servers_write_it(datatype, shape, data, expected):
    assert only(replies.v2_json(v2(datatype, shape, data))) == expected


@pytest.mark.parametrize(("shape", "expected"), [([], -1.5), ([1, 1], [[-1.5]])])
def test_bf16_is_read_as_fp32(shape, expected):
    assert only(replies.v2_proto(v2_message("BF16", shape, [b"\xc0\xbf"]))) == expected
    assert only(replies.v2_json(v2("BF16", shape, [-1.5]))) == expected


def test_v2_optional_fields_may_be_null_or_absent():
    nulls = dict.fromkeys(("model_version", "parameters", "id", "error"))
    for prediction in (
        replies.v2_json(v2("FP32", [0], []) | nulls),
        replies.v2_proto(v2_message("FP32", [0])),
    ):
        assert (prediction.tags, prediction.model_version, prediction.id) == ({}, None, None)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ([], "should be an object"),
        ({}, "`outputs` should be a list, but is missing"),
        ({"error": "no GPU"}, "success status: 'no GPU'"),
        ({"outputs": [1]}, "an output should be an object"),
        ({"outputs": v2("FP32", [0], [])["outputs"] * 2}, "twice"),
        (v2("fp32", [1], [1]), "unknown datatype"),
        (v2("FP32", [-1], [1]), "impossible shape"),
        (v2("FP32", [True], [1]), "impossible shape"),
        (v2("FP32", [1] * 33, [1]), "impossible shape"),
        (v2("FP32", [2**31, 0], []), "impossible shape"),
        (v2("FP32", [3], [1, 2]), r"shape \[3\] but 2 elements"),
        (v2("FP32", [3], [[1, 2], [3]]), "unevenly"),
        (v2("FP32", [1], None), "`data` of output 'p'"),
        (v2("FP32", [1], ["0.5"]), "is FP32 but holds another type: '0.5'"),
        (v2("FP32", [1], [True]), "holds another type: True"),
        (v2("FP32", [1], [1e39]), "outside the range"),
        (v2("INT8", [1], [128]), "outside the range"),
        (v2("UINT64", [1], [-1]), "outside the range"),
        (v2("INT32", [1], [1.5]), "holds another type: 1.5"),
        (v2("BOOL", [1], [2]), "holds another type: 2"),
        (v2("BYTES", [1], [1]), "holds another type: 1"),
    ],
)
def test_malformed_v2_json(reply, cause):
    with pytest.raises(MalformedReply, match=cause):
        replies.v2_json(reply)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (v2_message("FP32", [2], [PACKED, PACKED]), "2 raw entries"),
        (v2_message("FP32", [2], [PACKED], fp32_contents=SCORES), "typed contents in a reply"),
        (v2_message("FP64", [2], [PACKED]), "8 raw bytes"),
        (v2_message("FP64", [2], fp32_contents=SCORES), "0 elements"),
        (v2_message("FP16", [2], fp32_contents=SCORES), "0 elements"),
        (v2_message("INT8", [1], int_contents=[300]), "outside the range"),
    ],
)
def test_malformed_v2_messages(reply, cause):
    with pytest.raises(MalformedReply, match=cause):
        replies.v2_proto(reply)


def as_seldon_message(document):
    return json_format.ParseDict(document, seldon.SeldonMessage())


_B64 = base64.b64encode(PACKED).decode()
_CAMEL = {"dtype": "DT_FLOAT", "tensorShape": {"dim": [{"size": "2"}]}, "tensorContent": _B64}


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"data": {"ndarray": SCORES}}, SCORES),
        ({"data": {"ndarray": [[0.25], [0.75]]}}, [[0.25], [0.75]]),
        ({"data": {"ndarray": [["a", 1], [None, True]]}}, [["a", 1], [None, True]]),
        ({"data": {"ndarray": [[1, 2], [3]]}}, [[1, 2], [3]]),
        ({"data": {"tensor": {"shape": [2, 1], "values": SCORES}}}, [[0.25], [0.75]]),
        ({"data": {"tensor": {"values": SCORES}}}, SCORES),
        ({"data": {"tensor": {"shape": [0]}}}, []),
        ({"data": {"tensor": {"shape": [1], "values": ["NaN"]}}}, [None]),
        ({"data": {"tftensor": _CAMEL}}, SCORES),
        (tf([2], float_val=SCORES), SCORES),
        (tf([3], float_val=SCORES), [0.25, 0.75, 0.75]),
        (tf([2]), [0, 0]),
        (tf([1], 9, int64_val=[str(2**63 - 1)]), [2**63 - 1]),
        (tf([1], 19, half_val=[0x3C00]), [1.0]),
        (tf([2], 7, string_val=["w6k="]), ["é", "é"]),
        ({"jsonData": SCORES}, SCORES),
        ({"jsonData": {"p": SCORES}}, SCORES),
        ({"jsonData": 0}, [0]),
        ({"strData": ""}, [""]),
        ({"binData": "/w=="}, [b"\xff"]),
        ({"status": {"code": 200, "status": "SUCCESS"}, "data": {"ndarray": [1]}}, [1]),
    ],
)
def test_seldon_forms_read_alike_in_json_and_protobuf(document, expected):
    assert only(replies.seldon_json(document)) == expected
    assert only(replies.seldon_proto(as_seldon_message(document))) == expected


def test_the_largest_float_is_read_as_protobuf_prints_it():
    assert only(replies.seldon_json(tf([1], floatVal=[-3.4028235e38]))) == [-3.4028234663852886e38]


def test_seldon_meta_reads_alike_in_json_and_protobuf():
    meta = {"puid": "7", "tags": {"t": [1, {"k": None}]}, "routing": {"ab": 1}}
    document = {"data": {"names": ["p"], "ndarray": [[1]]}, "meta": meta}
    for read in (replies.seldon_json(document), replies.seldon_proto(as_seldon_message(document))):
        assert (read.id, read.tags, read.routing, read.column_names) == (*meta.values(), ["p"])


def test_a_seldon_failure_is_a_refusal_over_grpc_and_malformed_under_http_200():
    document = {"status": {"code": 418, "info": "teapot", "status": 1}}
    with pytest.raises(Refused, match="418: teapot"):
        replies.seldon_proto(as_seldon_message(document))
    with pytest.raises(MalformedReply, match=r"success status.*teapot"):
        replies.seldon_json(document)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({}, "no payload"),
        ({"data": []}, "`data` should be an object"),
        ({"data": {"ndarray": 1}}, "`ndarray` should be a list"),
        ({"data": {"tensor": {"shape": [3], "values": SCORES}}}, "2 elements"),
        ({"data": {"tensor": {"shape": [1], "values": ["a"]}}}, "holds another type: 'a'"),
        ({"data": {"tftensor": {"tensorShape": 3}}}, "cannot be read"),
        (tf([1], float_val=SCORES), "2 elements"),
        (tf([2**40], float_val=[1]), "1 elements"),
        (tf([1], 8), "dtype 8"),
        (tf([1], True, floatVal=[1]), "`dtype` of `tftensor` holds a boolean"),
        (tf([1], floatVal=[True]), "`floatVal` of `tftensor` holds a boolean"),
        ({"strData": "a", "meta": {"tags": []}}, "`meta.tags` should be"),
    ],
)
def test_malformed_seldon_json(reply, cause):
    with pytest.raises(MalformedReply, match=cause):
        replies.seldon_json(reply)


@pytest.mark.parametrize(
    "frame",
    [
        SCORES,
        {"1": 0.75, "0": 0.25},
        {"p": SCORES},
        {"p": {"1": 0.75, "0": 0.25}},
        {"0": {"1": 0.75, "0": 0.25}},
        [{"p": 0.25}, {"p": 0.75}],
        {"1": {"p": 0.75}, "0": {"p": 0.25}},
        {"columns": ["p"], "data": [[0.25], [0.75]]},
        {"columns": [0], "index": [1, 0], "data": [[0.75], [0.25]]},
        {"p": SCORES, "model": "risk", "timing": {"ms": 3}},
    ],
)
def test_a_frame_in_any_orient_is_put_in_the_order_sent(frame):
    assert only(replies.dataframe_json(frame, LABELS)) == SCORES
    assert only(replies.dataframe_json({"predictions": frame}, LABELS)) == SCORES
    assert only(replies.dataframe_json({"a": {"b": frame}}, LABELS, "a.b")) == SCORES


@pytest.mark.parametrize(
    "frame",
    [
        "ok",
        {"error": "no GPU"},
        {"0": [0.25]},
        {"0": [0.25], "1": [0.75], "2": [0.5]},
        {"p": SCORES, "q": {"0": 1}},
        {"columns": ["p"], "index": [0, 0, 1], "data": [[1], [2], [3]]},
        {"columns": ["p", "p"], "data": [[1, 2], [3, 4]]},
        {"columns": ["p"], "data": ["a", "b"]},
    ],
)
def test_a_frame_without_one_answer_for_each_label_is_malformed(frame):
    with pytest.raises(MalformedReply):
        replies.dataframe_json(frame, LABELS)


def test_a_wrong_reply_path_is_named():
    with pytest.raises(MalformedReply, match=r"no `a\.b`"):
        replies.dataframe_json({"a": SCORES}, LABELS, "a.b")


@pytest.mark.parametrize("shape", [[2], [2, 1]])
def test_a_vector_and_a_column_both_answer_each_row(shape):
    prediction = replies.v2_json(v2("FP32", shape, SCORES))
    assert outputs.select(prediction, {}, 2)["p"].ravel().tolist() == SCORES
    with pytest.raises(MalformedReply, match="for 3 rows"):
        outputs.select(prediction, {}, 3)
