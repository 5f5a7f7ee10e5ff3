"""What a call leaves as evidence, what the client asks for itself, and what a codec needs."""

import gzip
import socket
from contextlib import contextmanager
from dataclasses import FrozenInstanceError, replace

import numpy as np
import orjson
import pytest

from harness.clients import Request, connect, retries
from harness.clients.codec import Codec
from harness.codecs.outputs import Prediction
from harness.errors import MalformedReply, Refused, Unreachable
from harness.load.wire import http1
from harness.protocols import TRAITS
from harness.rows import Rows
from harness.target import make_target
from tests.support.fakes.serving import Reply, http_server, json_reply

ROWS = Rows({"a": [1.0], "b": [2.0]})
METADATA = {"name": "m", "inputs": [{"name": "both", "datatype": "FP32", "shape": [-1, 2]}]}
ANSWER = {"outputs": [{"name": "y", "datatype": "FP32", "shape": [1], "data": [3]}]}
MODEL, INFER = "/v2/models/m", "/v2/models/m/infer"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retries, "sleep", lambda _: None)


def client_of(url, protocol="v2-rest", **keys):
    endpoint = {"protocol": protocol, "url": url, **keys}
    return connect(make_target({"name": "t", "model": "m", "endpoints": [endpoint]}))


@contextmanager
def v2_client(failures=(), answer=None, **keys):
    """The model takes only its declared input. Its metadata first fails with these statuses."""
    failures, seen = list(failures), []

    def handle(asked):
        seen.append(asked)
        if asked.path == MODEL:
            return Reply(failures.pop(0), b"not now") if failures else json_reply(METADATA)
        if asked.path != INFER:
            return Reply(404, b"")
        if orjson.loads(asked.body)["inputs"][0]["name"] != "both":
            return Reply(400, b"no such input")
        return answer or json_reply(ANSWER)

    with http_server(handle) as url, client_of(url, **keys) as client:
        yield client, seen


@pytest.mark.parametrize("status", [503, 429, 502, 404])
def test_one_failure_of_the_metadata_is_overcome(status):
    with v2_client([status]) as (client, _):
        assert client.predict(ROWS).outputs["y"] == [3]


def test_metadata_that_stays_busy_is_raised_and_not_remembered():
    with v2_client([503] * 5) as (client, _):
        with pytest.raises(Refused, match="503") as raised:
            client.predict(ROWS)
        assert raised.value.exchange.request.path == MODEL
        assert client.predict(ROWS).outputs["y"] == [3]


def test_absent_metadata_is_asked_for_again_after_a_refused_prediction():
    with v2_client([404] * 3) as (client, _):
        with pytest.raises(Refused, match="no such input"):
            client.predict(ROWS)
        assert client.predict(ROWS).outputs["y"] == [3]


def test_only_the_callers_own_calls_are_told_and_metadata_is_fetched_once():
    with v2_client() as (client, seen):
        told = []
        client.on_exchange = told.append
        client.predict(ROWS)
        client.predict(ROWS)
    assert [exchange.request.path for exchange in told] == [INFER, INFER]
    assert [asked.path for asked in seen].count(MODEL) == 1


def test_a_kept_codec_calls_no_server_and_cannot_change():
    with v2_client() as (client, seen):
        client.keep_codec()
        with pytest.raises(FrozenInstanceError):
            client.codec.lists_binary = True
    assert not seen


@pytest.mark.parametrize("protocol", ["seldon-rest", "seldon-grpc"])
def test_a_call_that_reaches_nobody_carries_its_exchange_and_connection(protocol):
    closed = socket.socket()
    closed.bind(("127.0.0.1", 0))
    url = f"{TRAITS[protocol].transport}://127.0.0.1:{closed.getsockname()[1]}"
    with closed, client_of(url, protocol) as client:
        told, request = [], client.prepare(ROWS)
        client.on_exchange = told.append
        client.spread()
        with pytest.raises(Unreachable) as raised:
            client.send(request)
    assert told == [raised.value.exchange]
    assert (told[0].request, told[0].response, told[0].connection) == (request, None, 1)


def test_unmarked_gzip_is_named_with_its_evidence():
    body = gzip.compress(orjson.dumps(ANSWER))
    with v2_client(answer=Reply(200, body)) as (client, _), pytest.raises(MalformedReply) as raised:
        client.predict(ROWS)
    assert raised.value.reason.code == "gzip-unmarked"
    assert raised.value.exchange.response.body == body


def test_what_a_server_said_is_left_out_without_rows():
    with (
        v2_client(answer=Reply(200, b"Ada")) as (client, _),
        pytest.raises(MalformedReply) as raised,
    ):
        client.predict(ROWS)
    reason = raised.value.reason
    assert "Ada" in reason and "Ada" not in reason.without_rows()
    assert "is not JSON" in reason.without_rows()


@pytest.mark.parametrize(
    ("headers", "sent"), [({}, "identity"), ({"Accept-Encoding": "gzip"}, "gzip")]
)
def test_checks_and_load_send_the_same_accept_encoding(headers, sent):
    with v2_client(headers=headers) as (client, seen):
        client.predict(ROWS)
    (tuned,) = http1.encode("host", INFER, client.address.headers(), b"")
    assert seen[-1].headers["accept-encoding"] == sent
    assert tuned.count(b"accept-encoding") == tuned.count(f"encoding: {sent}\r".encode()) == 1


class CsvCodec(Codec):
    def _encode(self, data, encoding, tags, request_id):
        lines = (",".join(map(str, row)) for row in zip(*data.rows.columns.values(), strict=True))
        return Request("/", "\n".join(lines).encode(), {"content-type": "text/csv"})

    def _decode(self, response, row_count):
        return Prediction({"sum": np.array(response.body.split(), float)})


def test_two_methods_make_a_codec_for_another_kind_of_body(monkeypatch):
    def add_up(asked):
        sums = (sum(map(float, line.split(b","))) for line in asked.body.split())
        return Reply(200, "\n".join(map(str, sums)).encode())

    monkeypatch.setitem(TRAITS, "json", replace(TRAITS["json"], codec=f"{__name__}:CsvCodec"))
    with http_server(add_up) as url, client_of(url, "json") as client:
        assert client.predict(Rows({"a": [1, 2], "b": [3, 5]})).outputs["sum"].tolist() == [4, 7]
