"""Which rows share a request, and what travels with them."""

import json

import numpy as np
import pytest
from google.protobuf import json_format

from harness import payloads, replies
from harness.clients import batching, connect
from harness.codecs.tensors import Tensor, convert, to_raw
from harness.data import Dataset, load_data
from harness.errors import CannotEncode, MalformedReply, TargetError
from harness.protos import seldon
from harness.rows import Rows, cells, from_values
from harness.target import make_target
from tests.support.fakes.serving import http_server, json_reply
from tests.support.fakes.shapes import shaped_server


def of_lengths(*lengths, **keys):
    values = [np.full(length, row) for row, length in enumerate(lengths)]
    return Dataset("rows", Rows({"ids": from_values(values)}), **keys)


def seldon_client(url="http://127.0.0.1:1", encodings=(), **keys):
    endpoint = {"protocol": "seldon-rest", "url": url, "encodings": encodings}
    return connect(make_target({"name": "t", "endpoints": [endpoint]} | keys))


def test_only_rows_of_one_shape_share_a_batch():
    data = of_lengths(2, 3, 2, 2, 3, 1)
    assert [list(places) for places in batching.split(data, 2)] == [[0, 2], [3], [1, 4], [5]]
    assert list(batching.one_batch(data, 4, start=2).positions) == [2, 3, 0, 2]
    assert list(batching.full_batches(data, 2).positions) == [0, 2, 1, 4, 3, 0, 5, 5]
    with seldon_client() as client, pytest.raises(CannotEncode, match="cannot share a request"):
        client.prepare(data)


def test_only_rows_with_equal_parameters_share_a_batch():
    own = np.array([{"id": 1}, {"id": True}, {"id": 1}])
    groups = batching.groups(of_lengths(2, 2, 2, parameters=own))
    assert [list(places) for places in groups] == [[0, 2], [1]]


def test_answers_come_back_in_the_order_of_the_rows():
    with (
        http_server(lambda call: json_reply(json.loads(call.body))) as url,
        seldon_client(url) as client,
    ):
        answers = client.predict(of_lengths(2, 1, 2, 0)).outputs["output"]
    assert cells(answers) == [[0, 0], [1], [2, 2], []]


def test_a_batch_is_sized_by_its_inputs_and_by_the_replies_seen():
    wide = Dataset("wide", Rows({"x": np.zeros((3, 2**17))}))
    narrow = Dataset("narrow", Rows({"x": [1.0]}))
    with (
        http_server(lambda _: json_reply({"strData": "a" * 10**6})) as url,
        seldon_client(url) as client,
    ):
        assert (client.max_batch(wide), client.max_batch(narrow)) == (8, 256)
        client.predict(narrow)
        assert (client.max_batch(wide), client.max_batch(narrow)) == (4, 8)
    with seldon_client(limits={"batch_mb": 0.1}) as client:
        assert (client.max_batch(wide), client.codec.row_limit(wide)) == (2, 256)


@pytest.mark.parametrize(
    ("encoding", "columns", "sent"),
    [
        ("binData", {"image": [b"\x89PNG"]}, "iVBORw=="),
        ("strData", {"text": ["é"]}, "é"),
        (
            "jsonData",
            {"zone": ["a"], "at": [{"x": 1}], "v": [[1, 2]]},
            {"zone": "a", "at": {"x": 1}, "v": [1, 2]},
        ),
    ],
)
def test_a_seldon_payload_that_is_not_an_array_holds_one_row(encoding, columns, sent):
    data = Dataset("rows", Rows(columns))
    with seldon_client(encodings=[encoding]) as client:
        assert json.loads(client.prepare(data).body) == {encoding: sent}
        assert client.max_batch(data) == 1
        with pytest.raises(CannotEncode, match="holds one row"):
            client.prepare(data.take([0, 0]))
    wanted = json_format.ParseDict({encoding: sent}, seldon.SeldonMessage())
    assert payloads.seldon_proto(data.rows, encoding) == wanted


@pytest.mark.parametrize("columns", [{"a": [b"\xff"]}, {"a": [1]}, {"a": ["x"], "b": ["y"]}])
def test_strdata_is_one_text(columns):
    with pytest.raises(CannotEncode):
        payloads.seldon_json(Rows(columns), "strData")


def test_seldon_gets_the_rows_own_array_without_a_batch_axis():
    with seldon_client(batch_axis=False) as client:
        assert json.loads(client.prepare(of_lengths(2)).body)["data"]["ndarray"] == [0, 0]


def test_bf16_rounds_fractions_to_the_nearest_and_refuses_to_change_a_whole_number():
    values = convert("x", np.array([1 + 2**-8, 1 + 3 * 2**-8, -0.1, np.nan]), "BF16", null=False)
    assert to_raw(Tensor("x", "BF16", values))[:6].hex() == "803f823fcdbd"
    assert np.isnan(values[3])
    for column in (np.array([257]), np.array([257], np.float32), np.array([3.4e38])):
        with pytest.raises(CannotEncode, match="BF16 would change"):
            convert("x", column, "BF16", null=False)


@pytest.mark.parametrize(("size", "raw"), [(4, b"abc"), (4, b"abcde"), (-4, b""), ("4", b"abcd")])
def test_binary_data_must_be_as_long_as_declared(size, raw):
    entry = {"name": "y", "datatype": "FP32", "shape": [1]}
    with pytest.raises(MalformedReply):
        replies.v2_json({"outputs": [entry | {"parameters": {"binary_data_size": size}}]}, raw)


def test_json_falls_back_to_binary_only_for_what_it_cannot_carry(tmp_path):
    with shaped_server(tmp_path, "nan") as fake, connect(fake.target) as client:
        data = load_data(fake.target.data[0])
        whole, gap = (client.prepare(data.take([row])) for row in (0, 1))
    assert whole.headers == {"content-type": "application/json"}
    head = json.loads(gap.body[: int(gap.headers["inference-header-content-length"])])
    assert ["data" in entry for entry in head["inputs"]] == [False, True]


@pytest.mark.parametrize(
    ("model", "keys", "advice"),
    [
        ("no_batch_axis", {"batch_axis": True}, "put batch_axis = false"),
        ("fp16", {"outputs": ["yy"]}, "did you mean 'y'"),
    ],
)
def test_a_target_that_does_not_fit_is_told_what_to_change(tmp_path, model, keys, advice):
    with (
        shaped_server(tmp_path, model, **keys) as fake,
        connect(fake.target) as client,
        pytest.raises(TargetError, match=advice),
    ):
        client.predict(load_data(fake.target.data[0]))


@pytest.mark.parametrize("fault", ["absent-column", "false-shape"])
def test_a_request_with_binary_data_can_be_spoiled(tmp_path, fault):
    with shaped_server(tmp_path, "nan") as fake, connect(fake.target) as client:
        data = load_data(fake.target.data[0]).take([0, 1])
        sound = client.prepare(data)
        statuses = [
            client.send(r).status for r in (sound, *client.codec.bad_pair(data, sound, fault))
        ]
    assert statuses == [200, 400, 400]
