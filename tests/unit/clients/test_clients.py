"""What all five clients promise, against well-behaved servers."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.clients import connect
from harness.data import Dataset
from harness.errors import CannotEncode, Refused, Unreachable
from harness.protocols import TRAITS
from harness.rows import Rows
from harness.target import Target
from tests.integration.hostile.servers import hostile
from tests.support.fakes import PROTOCOLS, fake_server
from tests.support.fakes.model import TAGS, score
from tests.support.fakes.serving import Reply

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
ROWS = Rows({"size": [0.5, 2.0, -1.0], "age": [30, 41, 52]})


def scores(prediction):
    (array,) = prediction.outputs.values()
    return array.ravel().tolist()


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with fake_server(tmp_path_factory.mktemp("clients"), numeric=True) as fake:
        yield fake.target


@pytest.mark.parametrize(
    ("protocol", "encoding"), [(p, e) for p in PROTOCOLS for e in TRAITS[p].default_encodings]
)
def test_rows_and_tags_go_and_answers_come_back(target, protocol, encoding):
    with connect(target, protocol) as client:
        prediction = client.predict(ROWS, encoding, tags={"caller": "é"})
    assert scores(prediction) == [score(0.5, 30), score(2, 41), score(-1, 52)]
    assert prediction.tags == TAGS | {"caller": "é"}
    assert prediction.exchange.response.ok


@every_protocol
def test_threads_that_share_a_client_get_their_own_answers(target, protocol):
    with connect(target, protocol) as client, ThreadPoolExecutor(8) as pool:
        rows = [Rows({"size": [1.0], "age": [age]}) for age in range(40)]
        answers = [scores(prediction) for prediction in pool.map(client.predict, rows)]
    assert answers == [[score(1, age)] for age in range(40)]


@every_protocol
def test_proxy_settings_are_not_followed(target, protocol, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for variable in ("http_proxy", "https_proxy", "grpc_proxy"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        with connect(target, protocol) as client:
            assert len(scores(client.predict(ROWS))) == 3


@every_protocol
def test_an_unknown_encoding_is_named(target, protocol):
    with connect(target, protocol) as client, pytest.raises(CannotEncode, match="'csv'"):
        client.prepare(ROWS, "csv")


@every_protocol
def test_a_closed_port_is_unreachable_and_not_ready(protocol):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"{'grpc' if 'grpc' in protocol else 'http'}://127.0.0.1:{closed.getsockname()[1]}"
        target = Target(name="t", model="m", endpoints=[{"protocol": protocol, "url": url}])
        with connect(target) as client:
            with pytest.raises(Unreachable, match=f"cannot connect to {url}: .*refused"):
                client.predict(ROWS)
            assert not client.ready()


@every_protocol
def test_an_error_status_is_a_refusal_that_is_not_retried(tmp_path, protocol):
    status = "UNAVAILABLE" if "grpc" in protocol else 503
    replies = [Reply(status, b"busy", {"retry-after": "0", "grpc-retry-pushback-ms": "0"})]
    with (
        hostile(tmp_path, protocol, lambda peer, _: peer.answer(*replies), after=0) as server,
        connect(server.target) as client,
        pytest.raises(Refused, match=f"{status}: busy") as caught,
    ):
        client.predict(Rows(ROWS.columns | {"city": ["Oslo"] * 3}))
    assert (caught.value.status, server.predictions) == (status, 1)


def test_rows_that_an_encoding_cannot_carry_are_skipped_and_counted(target):
    data = Dataset("rows", Rows({"size": [1.0, float("inf"), None, 2.0], "age": [1, 2, 3, 4]}))
    with connect(target, "seldon-rest") as client:
        nested, dense = client.codec.encodable(data), client.codec.encodable(data, "tensor")
        assert (nested.encoding, nested.skipped, dense.skipped) == ("ndarray", 1, 2)
        assert dense.data.rows.columns["age"].tolist() == [1, 4]
        assert "cannot carry: inf" in nested.reason
        with pytest.raises(CannotEncode, match="can carry no row"):
            client.codec.encodable(data.take([1]))
