"""Bodies that are not JSON, replies that are not JSON, and the other servers of V1."""

import csv
import io
import json
import math

import numpy as np
import pytest

from harness.clients import connect
from harness.codecs import bodies
from harness.codecs.reply_formats import answers_in
from harness.data import Dataset
from harness.errors import CannotEncode, MalformedReply
from harness.exchange import Exchange
from harness.init.address import read_address
from harness.rows import Rows
from harness.suite.runner.quoting import transcript
from harness.target import make_target
from harness.target.model import Limits
from tests.support.command import harness
from tests.support.fakes.bodies import form_parts
from tests.support.fakes.serving import Reply, http_server, json_reply

AWKWARD = 'a",b\r\nContent-Type: x\n\\'


def client_for(protocol, url="http://127.0.0.1:1/p", version=None, **keys):
    endpoint = {"protocol": protocol, "url": url} | keys
    return connect(
        make_target({"name": "t", "model": "m", "version": version, "endpoints": [endpoint]})
    )


def test_names_and_contents_cannot_leave_their_part():
    usual = bodies.multipart([])[1].partition("=")[2]
    content = f"\r\n--{usual}--\r\n".encode()
    rows = Rows({"content": [content], "note": [AWKWARD], "gap": [None]})
    data = Dataset("", rows, row_names=np.array([f"cats/{AWKWARD}.png"], object))
    request = client_for("multipart", request_path="file", request_fields={"k": 2}).prepare(data)
    parts = form_parts(request)
    sent = {name: part.get_payload(decode=True) for name, part in parts.items()}
    assert sent == {"k": b"2", "file": content, "note": AWKWARD.encode()}
    assert parts["file"].get_filename() == "a%22,b%0D%0AContent-Type: x%0A%5C.png"
    assert parts["file"].get_content_type() == "image/png"


def test_text_stays_in_its_cell():
    rows = Rows({"t": [AWKWARD, None, "\r"], "v": np.array([[1.5, 2], [np.nan, 3], [0, 0]])})
    lines = list(csv.reader(io.StringIO(client_for("csv").prepare(rows).body.decode(), "")))
    assert lines == [[AWKWARD, "1.5", "2.0"], ["", "", "3.0"], ["\r", "0.0", "0.0"]]
    assert client_for("csv").prepare(Rows({"x": [1.0, None]})).body == b'1.0\n""'


@pytest.mark.parametrize(
    ("protocol", "row"),
    [("csv", {"x": [b"\xff"]}), ("form", {"x": [b"\xff"]}), ("raw", {"x": [1]})],
)
def test_what_a_body_cannot_carry_is_refused(protocol, row):
    with pytest.raises(CannotEncode):
        client_for(protocol).prepare(Rows(row))


def test_a_failure_quotes_an_upload_by_its_parts_and_csv_by_its_wrong_line():
    upload = client_for("multipart").prepare(Rows({"f": [b"\xff\xd8\xff" * 999], "k": ["two"]}))
    sent, _ = transcript(Exchange("", upload))
    assert "f=@file.jpg (image/jpeg) <2,997 bytes" in sent and sent.endswith('k="two"')
    table = client_for("csv").prepare(Rows({"x": np.arange(500), "y": np.arange(500)}))
    sent, _ = transcript(Exchange("", table, wrong_row=250))
    assert '"250,250"' in sent and len(sent) < 300


@pytest.mark.parametrize(
    ("name", "body", "answers"),
    [
        ("csv", b"0.5\r\n1e-3\r\n\r\n", [0.5, 0.001]),
        ("csv", b"0.5,2", [0.5, 2]),
        ("csv", b"[0.1, 0.9],[1, 0]", [[0.1, 0.9], [1, 0]]),
        ("csv", b'007,""\n"a,b",true', [["007", None], ["a,b", True]]),
        ("csv", b"p,q\n1,x\n2,y\n", [{"p": 1, "q": "x"}, {"p": 2, "q": "y"}]),
        ("csv", b"1\n2\n3", [1, 2, 3]),
        ("text", b"1\na, b\n", ["1", "a, b"]),
        ("json-lines", b'{"a": 1}\n\n[2]', [{"a": 1}, [2]]),
    ],
)
def test_a_reply_for_two_rows_is_read(name, body, answers):
    assert answers_in(body, name, 2, Limits()) == answers


@pytest.mark.parametrize("body", [b"", b"<!DOCTYPE html>", b"\xff", b'"open'])
def test_what_is_no_csv_is_malformed(body):
    with pytest.raises(MalformedReply):
        answers_in(body, "csv", 1, Limits())


def tensorflow(call):
    """It serves the label `stable`, and refuses null."""
    route = call.path.removeprefix("/v1/models/m/labels/stable")
    if route == ":predict" and b"null" not in call.body:
        return json_reply({"predictions": [2 * sum(x) for x in json.loads(call.body)["instances"]]})
    shape = {"dim": [{"size": "-1"}, {"size": "3"}]}
    signature = {"serving_default": {"inputs": {"x": {"dtype": "DT_FLOAT", "tensor_shape": shape}}}}
    pages = {
        "": {"model_version_status": [{"version": "1", "state": "AVAILABLE"}]},
        "/metadata": {"metadata": {"signature_def": {"signature_def": signature}}},
    }
    return json_reply(pages[route]) if route in pages else json_reply({"error": "no"}, 400)


def test_tensorflow_serving_gets_bare_nan_and_kserve_null():
    rows = Rows({"x": np.array([[np.nan, 1.0]])})
    with http_server(tensorflow) as url, client_for("v1-rest", url, "labels/stable") as client:
        assert client.prepare(rows).body == b'{"instances":[[NaN,1.0]]}'
        answers = client.predict(Rows({"x": np.array([[-np.inf, 1.0]])})).outputs
        assert answers["predictions"].tolist() == [-math.inf]
    with http_server(lambda _: json_reply({"ready": True})) as url, client_for("v1-rest", url) as c:
        assert c.prepare(rows).body == b'{"instances":[[null,1.0]]}'


def test_init_makes_up_rows_from_the_signature(tmp_path):
    with http_server(tensorflow) as url:
        ended = harness(
            "init", f"{url}/v1/models/m/labels/stable:predict", "--out", tmp_path / "t.toml"
        )
    assert ended.code == 0, ended.text
    assert "speaks v1-rest, and serves m with 1 input" in ended.text


def test_vertex_is_sent_only_its_own_route():
    path = "/v1/projects/p/locations/l/endpoints/7:predict"
    found = read_address(f"http://127.0.0.1:1{path}", None, {})
    with client_for(**found.endpoints[0]) as client:
        assert (client.endpoint.protocol, found.target_keys) == ("v1-rest", {"model": "7"})
        assert (client.prepare(Rows({"x": [1]})).path, client.ready()) == (path, None)


def test_v2_needs_no_model_metadata(tmp_path):
    def torchserve(call):
        if call.path == "/v2/models/m/infer":
            (sent,) = json.loads(call.body)["inputs"]
            return json_reply({"model_name": "m", "outputs": [sent | {"name": "y"}]})
        if call.path == "/v2":
            return json_reply({"name": "Torchserve", "version": "0.12.0"})
        return Reply(404, b'{"type": "ResourceNotFoundException"}')

    (rows := tmp_path / "rows.csv").write_text("a,b\n1,2\n3,4\n")
    with http_server(torchserve) as url:
        ended = harness("init", url, "--model", "m", "--data", rows, "--out", tmp_path / "t.toml")
    assert (ended.code, "speaks v2-rest" in ended.text) == (0, True), ended.text
