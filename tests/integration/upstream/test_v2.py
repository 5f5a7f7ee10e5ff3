"""Our V2 messages against MLServer's and Triton's own stubs, decoders and encoders."""

import orjson
import pytest

from harness import payloads, replies
from harness.codecs import layout, strict_json
from harness.codecs.tensors import DATATYPES, Tensor
from harness.protos import inference
from harness.rows import Rows
from tests.integration.upstream.asking import ask, differences, extremes, pool_of
from tests.support.strategies import plain

pytestmark = pytest.mark.reference

ENCODINGS = ("json", "typed", "raw")
CASES = [(e, name) for e in ENCODINGS for name in DATATYPES if (e, name) != ("typed", "FP16")]
TAGS = {"text": "é", "flag": True, "number": -3}
FRAME = Rows({"z": [0.1, None, 3.0], "a": [2**63 - 1, 0, -1], "city": ["Zürich", "", "x"]})


def encoded(encoding, tensors):
    extras = {"outputs": ["p", "q"], "request_id": "7", "tags": TAGS}
    if encoding == "json":
        return orjson.dumps(payloads.v2_json(tensors, **extras))
    return payloads.v2_proto(tensors, "m", raw=encoding == "raw", **extras).SerializeToString()


def decoded(encoding, body):
    assert isinstance(body, bytes), body
    if encoding == "json":
        return replies.v2_json(strict_json.parse(body))
    return replies.v2_proto(replies.parse_proto(inference.ModelInferResponse, body))


def one_tensor(encoding, datatype):
    return encoded(encoding, [Tensor("x", datatype, extremes(datatype))])


def answer(datatype):
    return extremes(datatype).tolist(), extremes(datatype).dtype.name


@pytest.fixture(scope="module")
def mlserver():
    frames = {e: layout.input_tensors(FRAME, null=e == "json") for e in ENCODINGS}
    questions = {
        "read": {(e, name): (e, one_tensor(e, name)) for e, name in CASES},
        "read_frame": {e: (e, encoded(e, tensors)) for e, tensors in frames.items()},
        "write": {(e, name): (e, *answer(name), TAGS) for e, name in CASES},
        "schema": {"": ()},
    }
    return ask("mlserver", "with_mlserver", questions)


@pytest.fixture(scope="module")
def triton():
    questions = {
        "read": {name: (one_tensor("raw", name),) for name in DATATYPES},
        "write": {name: (*answer(name), name) for name in DATATYPES},
        "schema": {"": ()},
    }
    return ask("mlserver", "with_triton", questions)


@pytest.mark.parametrize(("encoding", "datatype"), CASES)
def test_mlserver_reads_what_we_send(mlserver, encoding, datatype):
    values, dtype = answer(datatype)
    expected = {"values": values, "dtype": dtype, "id": "7", "outputs": ["p", "q"], "tags": TAGS}
    assert mlserver["read"][encoding, datatype] == expected


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_mlserver_makes_a_frame_of_our_columns(mlserver, encoding):
    frame = mlserver["read_frame"][encoding]
    assert list(frame) == FRAME.names, frame
    frame["city"] = [city if isinstance(city, str) else city.decode() for city in frame["city"]]
    assert plain(list(frame.values())) == plain(list(FRAME.columns.values()))


@pytest.mark.parametrize(("encoding", "datatype"), CASES)
def test_we_read_what_mlserver_answers(mlserver, encoding, datatype):
    read = decoded(encoding, mlserver["write"][encoding, datatype])
    assert (read.outputs["p"].tolist(), read.outputs["p"].dtype.name) == answer(datatype)
    assert (read.model_name, read.model_version, read.id, read.tags) == ("m", "2", "7", TAGS)


@pytest.mark.parametrize("datatype", DATATYPES)
def test_raw_tensors_agree_with_tritons_in_both_directions(triton, datatype):
    assert triton["read"][datatype] == extremes(datatype).tolist()
    read = decoded("raw", triton["write"][datatype]).outputs["p"]
    assert (read.tolist(), read.dtype.name) == answer(datatype)


@pytest.mark.parametrize(
    ("package", "lacks"), [("triton", ()), ("mlserver", ("double_param", "uint64_param"))]
)
def test_our_messages_are_declared_as_theirs(request, package, lacks):
    theirs, found = pool_of(request.getfixturevalue(package)["schema"][""]), set()
    for name, ours in inference.InferTensor.DESCRIPTOR.file.message_types_by_name.items():
        is_other_dialect = (package, name) == ("mlserver", "ModelStreamInferResponse")
        if name.endswith(("Request", "Response")) and not is_other_dialect:
            found |= differences(ours, theirs.FindMessageTypeByName(ours.full_name))
    assert found == {f"inference.InferParameter.{name}" for name in lacks}
