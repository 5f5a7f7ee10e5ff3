"""What a worker is told of the target, and what its decoder is told of each reply."""

from dataclasses import replace

import msgpack
import numpy as np
import pytest

from harness.clients import connect
from harness.errors import MalformedReply
from harness.load import Plan
from harness.load.checking.checker import Checker
from harness.load.messages import Job
from harness.load.pool.workload import build_workload
from harness.target import Target
from harness.target.model import Tolerance
from tests.support.fakes import fake_server
from tests.support.load import Front

PLAN = Plan(rate=10, duration_s=1, warmup_s=0)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    with fake_server(folder, protocols=["dataframe"]) as fake, connect(fake.target) as client:
        workload, _ = build_workload(client, PLAN)
        yield client, workload, client.send(workload.requests[0]).body


def test_a_worker_gets_every_table_but_those_that_may_hold_secrets(prepared, tmp_path):
    client, workload, _ = prepared
    other = {"protocol": "dataframe", "url": "http://127.0.0.1:1/?key=SECRET", "name": "other"}
    private = {
        "lifecycle": {"restart": "restart --token SECRET"},
        "metrics": {"urls": ["http://127.0.0.1:1/?key=SECRET"], "counter": "calls"},
        "probes": [{"kind": "echo", "endpoints": [other]}],
        "endpoints": [client.endpoint, other],
    }
    target = Target.model_validate(dict(client.target) | private | {"rowwise": False})
    plan = Plan(rate=10, commands=((1, "deploy --token SECRET"),))
    sent = msgpack.packb(Job.pack(target, client.endpoint, plan, workload))
    assert b"SECRET" not in sent
    received = Job.unpack(msgpack.unpackb(sent), tmp_path).target
    assert {key for key, value in target if getattr(received, key) != value} == {*private, "data"}


def test_a_remembered_body_is_decoded_again_when_a_header_that_was_read_changes(prepared):
    client, workload, body = prepared
    checker = Checker(client, workload)
    assert checker.mistake(0, (body, {b"date": b"1", b"x-request-id": b"1"})) is None
    assert checker.is_known(0, (body, {b"date": b"2", b"x-request-id": b"2"}))
    assert not checker.is_known(0, (body + b" ", {}))
    assert not checker.is_known(0, (body, {b"x-tags": b"["}))
    with pytest.raises(MalformedReply):
        checker.mistake(0, (body, {b"x-tags": b"["}))
    assert checker.mistake(0, (body, {b"x-tags": b"{}"})) is None
    assert checker.is_known(0, (body, {b"x-tags": b"{}"}))
    assert not checker.is_known(0, (body, {}))


def test_no_body_is_remembered_for_a_decoder_that_lists_the_headers(prepared, monkeypatch):
    client, workload, body = prepared
    codec = type(client.codec)
    read = codec.read
    monkeypatch.setattr(codec, "read", lambda c, r, rows: (dict(r.headers), read(c, r, rows))[1])
    checker = Checker(client, workload)
    assert checker.mistake(0, (body, {})) is None
    assert not checker.is_known(0, (body, {}))


@pytest.mark.parametrize("client", ["tuned", "stock"])
def test_both_senders_hand_a_replys_headers_to_the_decoder(load, tmp_path, client):
    front, replies = Front(), []

    def spoil_the_last(call):
        replies.append(reply := front.answer(call))
        reply.headers["x-tags"] = "[" if len(replies) == 30 else "{}"
        return reply

    with fake_server(tmp_path, protocols=["dataframe"], rows=5, wrap=front) as fake:
        report = load(fake.target, front.then(spoil_the_last), client=client)
    assert (report.verified, report.errors) == (29, 1)


def test_a_reply_is_wrong_only_once_more_rows_differ_than_may(prepared, monkeypatch):
    client, workload, body = prepared
    tolerance = Tolerance(max_differing="50%")
    monkeypatch.setattr(client, "target", client.target.model_copy(update={"tolerance": tolerance}))
    expected = {name: output + 1000 for name, output in workload.expected.items()}
    workload = replace(workload, expected=expected, positions=np.arange(len(workload.requests)))
    checker, half = Checker(client, workload), len(workload.requests) // 2
    assert [checker.mistake(request, (body, {})) for request in range(half)] == [None] * half
    assert not checker.is_known(0, (body, {}))
    assert "more than max_differing = 50%" in checker.mistake(half, (body, {}))[2]
