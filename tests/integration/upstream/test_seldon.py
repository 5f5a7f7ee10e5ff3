"""Our SeldonMessages against seldon-core's own stubs, decoders and encoders."""

import numpy as np
import orjson
import pytest

from harness import payloads, replies
from harness.codecs import strict_json
from harness.codecs.tensors import DATATYPES
from harness.protos import seldon
from harness.rows import Rows
from tests.integration.upstream.asking import ask, differences, extremes, pool_of
from tests.support.strategies import plain

pytestmark = pytest.mark.reference

ENCODINGS = ("ndarray", "tensor", "tftensor")
NUMBERS = [name for name in DATATYPES if name not in ("BOOL", "BYTES")]
TAGS = {"text": "é", "flag": True, "number": 0.5}


def table(values):
    return Rows({"z": values[:, 0], "a": values[:, 1]})


# By encoding and case. Seldon's `tensor` and `ndarray` hold doubles, so 64-bit integers stay out.
SENT = {("tftensor", name): table(extremes(name)) for name in NUMBERS}
SENT |= {(e, n): table(extremes(n)) for e in ENCODINGS[:2] for n in ("FP32", "FP64", "INT32")}
SENT |= {(e, "image"): Rows({"x": np.arange(24.0).reshape(2, 3, 4)}) for e in ENCODINGS}
SENT |= {("ndarray", name): table(extremes(name)) for name in ("BOOL", "BYTES")}
SENT["ndarray", "mixed"] = Rows({"z": ["a", None], "a": [None, 0.1], "m": [3, None]})
SENT["tftensor", "missing"] = Rows({"z": [1, None], "a": [None, 0.1]})
REQUESTS = [(transport, *case) for transport in ("rest", "grpc", "gateway") for case in SENT]

ANSWERS = {(e, "FP64"): extremes("FP64") for e in ENCODINGS}
ANSWERS |= {(e, "vector"): np.array([0.1, 0.9], np.float32) for e in ENCODINGS}
ANSWERS |= {("tftensor", name): extremes(name) for name in NUMBERS}
ANSWERS |= {("tftensor", f"one {name}"): extremes(name)[:1, 1] for name in NUMBERS}  # a typed list
ANSWERS |= {("ndarray", name): extremes(name) for name in ("BOOL", "BYTES")}
OTHERS = {"text": ("é", ["é"]), "bytes": (b"\xff", [b"\xff"]), "json": ({"p": [0.5]}, [0.5])}
REPLIES = [(transport, *case) for transport in ("rest", "grpc") for case in ANSWERS]


def encoded(transport, encoding, rows):
    if transport == "grpc":
        return payloads.seldon_proto(rows, encoding, tags=TAGS).SerializeToString()
    return orjson.dumps(payloads.seldon_json(rows, encoding, tags=TAGS))


def decoded(transport, body):
    assert isinstance(body, bytes), body
    if transport == "grpc":
        return replies.seldon_proto(replies.parse_proto(seldon.SeldonMessage, body))
    return replies.seldon_json(strict_json.parse(body))


@pytest.fixture(scope="module")
def upstream():
    def answering(transport, encoding, values, dtype=None):
        return transport, encoded(transport, encoding, Rows({"x": [1.0]})), values, dtype, TAGS

    read = {(t, e, case): (t, encoded(t, e, SENT[e, case])) for t, e, case in REQUESTS}
    write = {
        (t, e, case): answering(t, e, ANSWERS[e, case].tolist(), ANSWERS[e, case].dtype.name)
        for t, e, case in REPLIES
    }
    for case, (answer, _) in OTHERS.items():
        write |= {(t, case): answering(t, "ndarray", answer) for t in ("rest", "grpc")}
    return ask("seldon", "with_seldon", {"read": read, "write": write, "schema": {"": ()}})


@pytest.mark.parametrize(("transport", "encoding", "case"), REQUESTS)
def test_seldon_reads_what_we_send(upstream, transport, encoding, case):
    read, rows = upstream["read"][transport, encoding, case], SENT[encoding, case]
    assert isinstance(read, dict), read
    columns = [plain(column) for column in rows.columns.values()]
    sent = columns[0] if case == "image" else plain(list(zip(*columns, strict=True)))
    assert plain(read["values"]) == sent
    assert (read["names"], read["tags"]) == ([] if case == "image" else rows.names, TAGS)
    if encoding == "tftensor" and case in DATATYPES:
        assert read["dtype"] == DATATYPES[case].dtype.name


@pytest.mark.parametrize(("transport", "encoding", "case"), REPLIES)
def test_we_read_what_seldon_answers(upstream, transport, encoding, case):
    prediction = decoded(transport, upstream["write"][transport, encoding, case])
    (answer,), given = prediction.outputs.values(), ANSWERS[encoding, case]
    assert plain(answer) == plain(given)
    assert prediction.tags == TAGS


@pytest.mark.parametrize("transport", ["rest", "grpc"])
@pytest.mark.parametrize("case", OTHERS)
def test_we_read_the_other_payloads(upstream, transport, case):
    (answer,) = decoded(transport, upstream["write"][transport, case]).outputs.values()
    assert plain(answer) == OTHERS[case][1]


def test_our_messages_are_declared_as_seldons(upstream):
    theirs = pool_of(upstream["schema"][""])
    for ours in seldon.SeldonMessage.DESCRIPTOR.file.message_types_by_name.values():
        assert not differences(ours, theirs.FindMessageTypeByName(ours.full_name))
