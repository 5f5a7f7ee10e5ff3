"""The tuned client against nginx, whose HTTP/2 is neither ours nor grpcio's."""

import json
from contextlib import contextmanager

import pytest

from harness import load_target
from tests.support.fakes import Reply, fake_server
from tests.support.load import Front
from tests.support.nginx import Gate, ingress

pytestmark = pytest.mark.nginx


@contextmanager
def behind_nginx(folder, protocol, directives, *, tls=False, wrap=None):
    with (
        fake_server(folder, protocols=[protocol], wrap=wrap or Front()) as fake,
        ingress(folder / "nginx", fake.target, Gate(tls=tls, directives=directives)) as file,
    ):
        yield fake, load_target(file)


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("protocol", ["v2-grpc", "v2-rest"])
def test_connections_that_last_three_requests_lose_and_repeat_none(load, tmp_path, protocol, tls):
    before = []
    with behind_nginx(tmp_path, protocol, "keepalive_requests 3;", tls=tls) as (fake, target):
        report = load(target, lambda: before.append(fake.model.requests), rate=200)
        assert (report.verdict, report.verified) == ("pass", 60), report.error_kinds
        assert fake.model.requests - before[0] == 60


def test_the_stock_client_loses_no_call_to_a_goaway(load, tmp_path):
    with behind_nginx(tmp_path, "v2-grpc", "keepalive_requests 50;") as (_, target):
        report = load(target, concurrency=8, client="stock", duration_s=2)
    assert (report.verdict, report.errors) == ("pass", 0), report.error_kinds
    assert report.verified > 50


def test_a_call_may_be_passed_over_by_many_goaways_while_others_are_served(load, tmp_path):
    with behind_nginx(tmp_path, "v2-grpc", "keepalive_requests 2;") as (_, target):
        report = load(target, concurrency=100)
    assert (report.verdict, report.errors) == ("pass", 0), report.error_kinds
    assert report.generator.resent > report.verified >= 100


def test_a_low_stream_limit_is_kept(load, tmp_path):
    with behind_nginx(tmp_path, "v2-grpc", "http2_max_concurrent_streams 2;") as (_, target):
        report = load(target, concurrency=20)
    assert (report.verdict, report.generator.resent) == ("pass", 0), report.error_kinds
    assert report.verified >= 20


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("protocol", ["v2-grpc", "v2-rest"])
def test_messages_of_several_megabytes_pass_both_ways(load, tmp_path, protocol, tls):
    front, sizes = Front(), []

    def bulky(call):
        sizes.append(len(call.body))
        reply = front.answer(call)
        if protocol == "v2-grpc":  # an unknown field of 2**22 bytes
            return Reply("OK", reply.body + b"\x7a\x80\x80\x80\x02" + bytes(2**22))
        return Reply(200, iter([reply.body, b" " * 2**22]))

    directives = "keepalive_requests 4; client_body_buffer_size 8m; proxy_buffering off;"
    with behind_nginx(tmp_path, protocol, directives, tls=tls, wrap=front) as (_, target):
        rows = [{"size": size, "age": 30, "city": "x" * 3 * 2**20} for size in (1.5, 2.5)]
        (tmp_path / "big.jsonl").write_text("\n".join(map(json.dumps, rows)))
        data = type(target.data[0])(file=tmp_path / "big.jsonl")
        target = target.model_copy(update={"data": (data,)})
        report = load(target, front.then(bulky), rate=30)
    assert (report.verdict, report.verified) == ("pass", 9), report.error_kinds
    assert len(sizes) == 9 + report.pool.asked_again and min(sizes) > 3 * 2**20
