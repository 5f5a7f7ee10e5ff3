"""Nothing crashes Seldon Core's executor unless the run is disruptive."""

import pytest
from google.protobuf.empty_pb2 import Empty

from harness.clients import connect
from harness.errors import Withheld
from harness.report.files import read_report
from tests.support.command import harness
from tests.support.fakes import fake_server
from tests.support.fakes.executor import Executor

pytestmark = pytest.mark.slow

FATAL = [
    ("v2-grpc", "inference.GRPCInferenceService/ServerLive"),
    ("v2-grpc", "inference.GRPCInferenceService/ModelConfig"),
    ("seldon-grpc", "seldon.protos.Seldon/GraphMetadata"),
]


def behind(executor, folder, *protocols, **keys):
    return fake_server(folder, protocols=protocols, wrap=executor.wrap, **keys)


@pytest.mark.parametrize(("protocol", "method"), FATAL)
@pytest.mark.parametrize(
    ("habits", "why"),
    [
        ({}, "which answers here"),
        ({"marks": False}, "which answers here"),
        (
            {"blocked": ("ModelReady", "ModelMetadata", "Model/Metadata")},
            "could not rule one out: gRPC UNAVAILABLE",
        ),
    ],
)
def test_a_fatal_call_is_sent_only_by_a_disruptive_client(tmp_path, protocol, method, habits, why):
    executor = Executor(**habits)
    with behind(executor, tmp_path, protocol) as fake, connect(fake.target) as client:
        request = client.bare_codec.call(method, Empty(), Empty)
        with pytest.raises(Withheld, match=why):
            client.send(request)
        assert executor.crashed_by is None
        client.disruptive = True
        client.send(request)
    assert executor.crashed_by == f"/{method}"


def test_a_default_run_leaves_it_up_and_says_what_was_not_sent(tmp_path):
    executor = Executor()
    known = [{"check": "v2.health.live", "reason": "the executor panics"}]
    with behind(executor, tmp_path, "v2-grpc", "seldon-grpc", known=known) as fake:
        harness("conformance", fake.file, "--report", tmp_path / "out")
    assert executor.crashed_by is None
    results = read_report(tmp_path / "out").results
    assert {(r.check, r.outcome) for r in results if "executor" in r.message} >= {
        (check, "unsupported")
        for check in ("v2.health.live", "v2.metadata.server", "seldon.metadata.graph")
    }
    assert not [r.check for r in results if r.outcome in ("failed", "error")]


def test_a_disruptive_run_sends_them(tmp_path):
    executor = Executor()
    with behind(executor, tmp_path, "v2-grpc") as fake:
        harness("conformance", fake.file, "--disruptive", "--check", "v2.health.live")
    assert executor.crashed_by.endswith("ServerLive")


@pytest.mark.parametrize(
    ("protocol", "words", "said"),
    [
        ("v2-grpc", (), "speaks V2 and does not list its models; name one with --model"),
        ("v2-grpc", ("--model", "risk"), "v2-grpc"),
        ("seldon-grpc", ("--data", "fake.csv", "--expected", "expected"), "seldon-grpc"),
    ],
)
def test_init_recognises_it(tmp_path, monkeypatch, protocol, words, said):
    monkeypatch.chdir(tmp_path)
    executor = Executor()
    with behind(executor, tmp_path, protocol) as fake:
        assert said in harness("init", fake.urls[protocol], *words).text
    assert executor.crashed_by is None


@pytest.mark.parametrize("protocol", ["seldon-rest", "seldon-grpc", "v2-grpc"])
def test_readiness_follows_the_graph(tmp_path, protocol):
    executor = Executor()
    with behind(executor, tmp_path, protocol) as fake, connect(fake.target) as client:
        assert client.ready() is True
        executor.is_ready = False
        assert client.ready() is False


def test_readiness_that_cannot_be_asked_is_unknown_even_in_a_disruptive_run(tmp_path):
    executor = Executor()
    with behind(executor, tmp_path, "v2-grpc", "seldon-grpc", model="no-node") as fake:
        for protocol, call in (("v2-grpc", "server"), ("seldon-grpc", "")):
            with connect(fake.target, protocol) as client:
                client.disruptive = True
                assert client.ready(call=call) is None
    assert executor.crashed_by is None
