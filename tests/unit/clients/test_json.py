"""Where rows go in a JSON request, and where the answers are found in its reply."""

import json

import pytest

from harness.clients import Response, connect
from harness.errors import CannotEncode, MalformedReply, TargetError, WrongRowCount
from harness.rows import Rows, cells
from harness.target import make_target
from tests.support.fakes.serving import http_server, json_reply

ROWS = Rows({"a": [1, 2], "b": ["x", None]})
RECORDS = [{"a": 1, "b": "x"}, {"a": 2, "b": None}]
TABLE, COLUMNS = [[1, "x"], [2, None]], {"a": [1, 2], "b": ["x", None]}
SPLIT = {"index": [0, 1], "columns": ["a", "b"], "data": TABLE}


def client_of(protocol="json", encoding=None, target=(), url="http://127.0.0.1:1/p", **keys):
    keys |= {"encodings": [encoding]} if encoding else {}
    endpoint = {"protocol": protocol, "url": url} | keys
    return connect(
        make_target({"name": "t", "model": "m", "endpoints": [endpoint], **dict(target)})
    )


def read(client, document, count):
    return client.codec.read(
        Response(status=200, body=json.dumps(document).encode(), headers={}), count
    )


def answers(client, document, count):
    return {name: cells(column) for name, column in read(client, document, count).outputs.items()}


@pytest.mark.parametrize(
    ("protocol", "encoding", "path", "body"),
    [
        ("json", "records", "/p", RECORDS),
        ("json", "list", "/p", COLUMNS),
        ("json", "split", "/p", SPLIT),
        ("json", "values", "/p", TABLE),
        ("mlflow", "dataframe_split", "/p/invocations", {"dataframe_split": SPLIT}),
        ("mlflow", "dataframe_records", "/p/invocations", {"dataframe_records": RECORDS}),
        ("mlflow", "instances", "/p/invocations", {"instances": RECORDS}),
        ("mlflow", "inputs", "/p/invocations", {"inputs": COLUMNS}),
        ("mlflow", "values", "/p/invocations", {"inputs": TABLE}),
        ("v1-rest", "instances", "/p/v1/models/m:predict", {"instances": RECORDS}),
        ("v1-rest", "values", "/p/v1/models/m:predict", {"instances": TABLE}),
        ("v1-rest", "inputs", "/p/v1/models/m:predict", {"inputs": COLUMNS}),
    ],
)
def test_each_encoding_has_its_route_and_body(protocol, encoding, path, body):
    request = client_of(protocol, encoding).prepare(ROWS)
    assert (request.path, json.loads(request.body)) == (path, body)


@pytest.mark.parametrize(
    ("encoding", "path", "fields", "body"),
    [
        ("record", "", {}, RECORDS[0]),
        ("record", "", {"k": 1}, {"k": 1} | RECORDS[0]),
        ("row", "x", {}, {"x": TABLE[0]}),
        ("record", "x.0.y", {}, {"x": [{"y": RECORDS[0]}]}),
        (
            "records",
            "x.y",
            {"x": {"k": [1]}, "z": True},
            {"x": {"k": [1], "y": RECORDS[:1]}, "z": True},
        ),
        ("values", "x.0.data", {"x": [{"name": "n"}]}, {"x": [{"name": "n", "data": TABLE[:1]}]}),
    ],
)
def test_rows_go_at_their_path_beside_constant_fields(encoding, path, fields, body):
    client = client_of("json", encoding, request_path=path, request_fields=fields)
    client.prepare(ROWS.take([1]))  # It must leave nothing behind in the fields.
    assert json.loads(client.prepare(ROWS.take([0])).body) == body


@pytest.mark.parametrize(
    ("encoding", "path", "fields"),
    [("records", "", {"k": 1}), ("record", "", {"a": 1}), ("records", "k.x", {"k": 1})],
)
def test_fields_in_the_place_of_the_rows_are_refused(encoding, path, fields):
    client = client_of("json", encoding, request_path=path, request_fields=fields)
    with pytest.raises(TargetError, match="request_fields"):
        client.prepare(ROWS.take([0]))


def test_a_key_of_another_protocol_is_refused():
    with pytest.raises(TargetError, match=r"mlflow takes no `request_path`; it is for .*json"):
        client_of("mlflow", request_path="x")


def test_a_record_holds_one_row():
    client = client_of("json", "record")
    assert client.codec.takes_one_row
    with pytest.raises(CannotEncode, match="one row"):
        client.prepare(ROWS)


@pytest.mark.parametrize(
    ("protocol", "encoding", "body"),
    [
        ("v1-rest", "instances", {"instances": [{"b64": "/wA="}]}),
        ("v1-rest", "inputs", {"inputs": [{"b64": "/wA="}]}),
        ("v1-rest", "records", {"instances": [{"image": {"b64": "/wA="}}]}),
        ("mlflow", "dataframe_records", {"dataframe_records": [{"image": "/wA="}]}),
        ("json", "record", {"image": "/wA="}),
    ],
)
def test_bytes_are_base64(protocol, encoding, body):
    request = client_of(protocol, encoding).prepare(Rows({"image": [b"\xff\x00"]}))
    assert json.loads(request.body) == body


@pytest.mark.parametrize(
    ("reply", "path", "outputs", "found"),
    [
        (0.5, None, [], {"output": [0.5]}),
        ([0.5, 0.25], None, [], {"output": [[0.5, 0.25]]}),
        ({"s": 0.5, "l": "x"}, None, [], {"s": [0.5], "l": ["x"]}),
        ({"r": [{"s": 0.5}]}, "r.0", [], {"s": [0.5]}),
        ({"r": {"s": 0.5}, "ms": 3}, "r.s", [], {"s": [0.5]}),
        ({"p": {"x": 0.5}, "l": "x", "ms": 3}, None, ["p.x", "l"], {"p.x": [0.5], "l": ["x"]}),
    ],
)
def test_one_rows_answer(reply, path, outputs, found):
    client = client_of("json", "record", {"outputs": outputs}, reply_path=path)
    assert answers(client, reply, 1) == found


@pytest.mark.parametrize(
    ("reply", "outputs", "found"),
    [
        ([1, 2], [], {"output": [1, 2]}),
        ({"s": [1, 2], "l": ["x", "y"], "v": "7"}, [], {"s": [1, 2], "l": ["x", "y"]}),
        ([{"p": {"x": 1}}, {"p": {"x": 2}}], ["p.x"], {"p.x": [1, 2]}),
        ({"a": {"s": [1, 2]}, "b": {"s": [3, 4]}}, ["a.s", "b.s"], {"a.s": [1, 2], "b.s": [3, 4]}),
    ],
)
def test_several_rows_answers(reply, outputs, found):
    assert answers(client_of(target={"outputs": outputs}), reply, 2) == found


def test_a_bare_answer_does_for_one_row_only():
    assert answers(client_of(target={"max_batch": 1}), {"s": 0.5}, 1) == {"s": [0.5]}
    with pytest.raises(MalformedReply):
        read(client_of(), {"s": 0.5}, 2)
    with pytest.raises(WrongRowCount):
        read(client_of(), [0.5], 2)


def test_an_error_is_no_output():
    client = client_of("json", "record")
    with pytest.raises(MalformedReply, match="an error came with a success status"):
        read(client, {"error": "no model"}, 1)
    assert answers(client, {"error": 0.5}, 1) == {"error": [0.5]}


@pytest.mark.parametrize(
    ("reply", "name", "tag"),
    [
        ({"s": [1, 2], "v": "6"}, "v", "6"),
        ({"s": [1, 2], "meta": {"v": "7"}}, "meta.v", "7"),
        ([{"s": 1, "v": "7"}, {"s": 2, "v": "7"}], "v", "7"),
        ([{"s": 1, "v": "7"}, {"s": 2, "v": "6"}], "v", "6"),
    ],
)
def test_a_field_that_is_held_to_a_value_is_a_tag_and_no_output(reply, name, tag):
    prediction = read(client_of(target={"tags": {"expected": {name: "7"}}}), reply, 2)
    assert (prediction.tags, list(prediction.outputs)) == ({name: tag}, ["s"])


def test_v1_reads_both_forms_with_bytes_and_nan():
    client = client_of("v1-rest")
    for key in ("predictions", "outputs"):
        assert answers(client, {key: [{"b64": "/wA="}]}, 1) == {"predictions": [b"\xff\x00"]}
        assert answers(client, {key: [float("nan"), 1.5]}, 2) == {"predictions": [None, 1.5]}
    assert answers(client, {"outputs": {"a": [1], "b": [2]}}, 1) == {"a": [1], "b": [2]}
    with pytest.raises(MalformedReply, match="Base64"):
        read(client, {"predictions": [{"b64": "!"}]}, 1)
    with pytest.raises(MalformedReply, match="not JSON"):
        read(client_of(), [float("nan"), 1.5], 2)


@pytest.mark.parametrize(
    ("status", "ready"),
    [
        ({"name": "m", "ready": True}, True),
        ({"name": "m", "ready": False}, False),
        ({"name": "m", "ready": "False"}, False),
        ({"model_version_status": [{"state": "END"}, {"state": "AVAILABLE"}]}, True),
        ({"model_version_status": [{"state": "LOADING"}]}, False),
    ],
)
def test_v1_asks_whether_its_version_is_ready(status, ready):
    def answer(call):
        return json_reply(status, 200 if call.path == "/v1/models/m/versions/3" else 404)

    with http_server(answer) as url, client_of("v1-rest", None, {"version": "3"}, url) as client:
        assert client.ready() is ready
        assert client.codec.path == "/v1/models/m/versions/3:predict"
