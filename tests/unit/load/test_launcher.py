"""The real Locust process against fake servers, on grpcio and http.server."""

import itertools
import json
import select
import socketserver
import threading
import time

import pytest

from harness.errors import HarnessError
from tests.support.fakes import PROTOCOLS, Reply, fake_server
from tests.support.fakes.serving import Call, Hangup
from tests.support.load import Front

CLIENTS = ["tuned", "stock"]


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    with fake_server(tmp_path_factory.mktemp("load")) as server:
        yield server


@pytest.fixture
def flags(fake):
    yield fake.model.flags
    fake.model.flags.clear()


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_request_is_sent_once_and_verified(load, fake, protocol, client):
    before = []
    keys = {"protocol": protocol, "client": client}
    report = load(fake.target, lambda: before.append(fake.model.requests), **keys)
    assert (report.verdict, report.requests, report.verified) == ("pass", 30, 30), report.reason
    assert fake.model.requests - before[0] == 30
    assert (report.settings.loop, report.checked_against) == ("open", "expected")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_wrong_answers_fail_and_a_few_are_kept(load, fake, flags, protocol):
    report = load(fake.target, lambda: flags.add("slightly_off"), protocol=protocol, batch=3)
    assert (report.verdict, report.wrong, report.errors) == ("fail", 30, 0)
    assert len(report.wrong_examples) == 5
    example = report.wrong_examples[0]
    assert float(example.received) - float(example.expected) == pytest.approx(1e-4, rel=0.01)


def test_another_rows_right_answer_is_wrong(load, tmp_path):
    front, replies = Front(), []

    def once_stale(call):
        replies.append(front.answer(call))
        return replies[-2 if len(replies) == 50 else -1]

    with fake_server(tmp_path, protocols=["v2-rest"], rows=5, wrap=front) as fake:
        report = load(fake.target, front.then(once_stale), rate=200, connections=1)
    assert (report.verdict, report.wrong, report.verified) == ("fail", 1, 59)


def test_the_warm_up_is_sent_but_not_counted(load, fake):
    before = []
    report = load(fake.target, lambda: before.append(fake.model.requests), warmup_s=0.2)
    assert (report.requests, fake.model.requests - before[0]) == (30, 50)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("protocol", ["v2-rest", "v2-grpc"])
def test_a_closed_loop_keeps_exactly_its_callers_in_flight(load, tmp_path, protocol, client):
    front, inside, most, all_in = Front(), [], [], threading.Event()

    def count(call):
        inside.append(call)
        most.append(len(inside))
        all_in.set() if len(inside) == 6 else all_in.wait(10)
        inside.pop()
        return front.answer(call)

    with fake_server(tmp_path, protocols=[protocol], wrap=front) as fake:
        report = load(fake.target, front.then(count), concurrency=6, client=client)
    assert (report.verdict, report.settings.loop, max(most)) == ("pass", "closed", 6)


@pytest.mark.parametrize("protocol", ["v2-rest", "v2-grpc"])
def test_a_stalled_server_is_still_sent_every_request(load, tmp_path, protocol):
    front, thaw = Front(), []

    def frozen(call):
        thaw.append(time.monotonic() + 1)
        time.sleep(max(0, thaw[0] - time.monotonic()))
        return front.answer(call)

    with fake_server(tmp_path, protocols=[protocol], wrap=front) as fake:
        report = load(fake.target, front.then(frozen), objectives=("p50<200ms",))
    assert (report.verdict, report.verified) == ("fail", 30), report.reason
    assert report.latency_ms.p50 > 800


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("protocol", ["v2-rest", "v2-grpc"])
def test_timeouts_stay_in_the_counts_and_percentiles(load, tmp_path, protocol, client):
    front, over = Front(), threading.Event()
    with fake_server(tmp_path, protocols=[protocol], wrap=front) as fake:
        hang = front.then(lambda call: over.wait(30) and front.answer(call))
        report = load(fake.target, hang, client=client, timeout_s=0.4)
        over.set()
    assert (report.verdict, report.requests, report.errors) == ("fail", 30, 30)
    assert report.latency_ms.p50 >= 399


@pytest.mark.parametrize(("protocol", "status"), [("v2-rest", 503), ("v2-grpc", "UNAVAILABLE")])
def test_refusals_are_counted_by_kind_and_never_retried(load, tmp_path, protocol, status):
    front, turns = Front(), itertools.count()
    with fake_server(tmp_path, protocols=[protocol], wrap=front) as fake:
        busy = front.then(lambda c: front.answer(c) if next(turns) % 3 else Reply(status, b"busy"))
        report = load(fake.target, busy)
    [kind] = report.error_kinds
    assert (report.verdict, report.verified, kind.count) == ("fail", 20, 10)
    assert kind.example.endswith(f"{status}: busy")


def test_a_request_that_the_server_read_and_dropped_is_an_error(load, tmp_path):
    front, turns = Front(), itertools.count(1)

    def drop(call):
        if next(turns) % 10 == 0:
            raise Hangup
        return front.answer(call)

    with fake_server(tmp_path, protocols=["v2-rest"], wrap=front) as fake:
        report = load(fake.target, front.then(drop), connections=1)
    assert (report.errors, report.verified, report.generator.resent) == (3, 27, 0)


@pytest.mark.parametrize(
    ("head", "replies"),
    [(b"Content-Length: %d\r\n", 1), (b"X-Unframed: %d\r\n", 1), (b"Content-Length: %d\r\n", 3)],
)
def test_a_server_that_closes_unannounced_is_not_blamed(load, tmp_path, head, replies):
    front = Front()

    class FewReplies(socketserver.StreamRequestHandler):
        def handle(self):
            for _ in range(replies):
                self._reply()
            if replies > 1:  # the next request arrives, and is never read
                select.select([self.connection], [], [], 0.1)
                self.rfile.close()
                self.connection.close()

        def _reply(self):
            if lines := [line.decode().split() for line in iter(self._line, b"")]:
                size = next((int(v[1]) for v in lines if v[0].lower() == "content-length:"), 0)
                body = front.answer(Call(*lines[0][:2], {}, self.rfile.read(size))).body
                self.wfile.write(b"HTTP/1.1 200 OK\r\n" + head % len(body) + b"\r\n" + body)

        def _line(self):
            return self.rfile.readline().strip()

    with (
        fake_server(tmp_path, protocols=["v2-rest"], wrap=front) as fake,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), FewReplies) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        fake.file.write_text(fake.file.read_text().replace(fake.urls["v2-rest"], url))
        try:
            report = load(fake.target, concurrency=2)
        finally:
            server.shutdown()
    assert (report.verdict, report.errors) == ("pass", 0), report.reason


@pytest.mark.parametrize("protocol", ["v2-rest", "v2-grpc"])
def test_messages_of_several_megabytes_travel_both_ways(load, tmp_path, protocol):
    front, sizes = Front(), []

    def bulky(call):
        sizes.append(len(call.body))
        reply = front.answer(call)
        if protocol == "v2-grpc":  # an unknown field of 2**22 bytes
            return Reply("OK", reply.body + b"\x7a\x80\x80\x80\x02" + bytes(2**22))
        return Reply(200, iter([reply.body, b" " * 2**22]))

    with fake_server(tmp_path, protocols=[protocol], wrap=front) as fake:
        rows = [{"size": size, "age": 30, "city": "x" * 3 * 2**20} for size in (1.5, 2.5)]
        (tmp_path / "big.jsonl").write_text("\n".join(map(json.dumps, rows)))
        data = type(fake.target.data[0])(file=tmp_path / "big.jsonl")
        report = load(fake.target.model_copy(update={"data": (data,)}), front.then(bulky), rate=20)
    assert (report.verdict, report.verified, report.checked_against) == ("pass", 6, "self"), (
        report.reason
    )
    assert min(sizes) > 3 * 2**20


def test_an_undeclared_limit_on_batches_is_named_and_not_blamed(load, tmp_path):
    front = Front()
    front.instead = lambda call: Reply(400) if b'"shape":[5' in call.body else front.answer(call)
    with (
        fake_server(tmp_path, protocols=["v2-rest"], wrap=front) as fake,
        pytest.raises(HarnessError, match="max_batch = 4"),
    ):
        load(fake.target, batch=5)


def without_expected(fake, **keys):
    data = fake.target.data[0].model_copy(update={"expected": None, "ignore": ("expected",)})
    return fake.target.model_copy(update={"data": (data,)} | keys)


def test_without_expected_answers_a_batch_is_held_to_its_rows_sent_alone(load, fake, flags):
    assert "self-consistent only" in load(without_expected(fake), batch=4).reason
    flags.add("batch_dependent")
    assert load(without_expected(fake), batch=4).wrong == 30
    assert load(without_expected(fake, rowwise=False), batch=4).verdict == "pass"


def test_a_random_model_is_told_which_key_to_set(load, fake, flags):
    flags.add("random")
    with pytest.raises(HarnessError, match="deterministic = false"):
        load(without_expected(fake))
    assert "well-formed only" in load(without_expected(fake, deterministic=False)).reason


def test_a_command_runs_at_its_second_and_readiness_is_shown(load, fake, tmp_path):
    command = f"touch {tmp_path}/rolled && echo --token=SECRET"
    report = load(fake.target, duration_s=1.5, commands=((0.5, command),))
    [run] = report.commands
    assert (report.verdict, run.exit_code, run.command) == ("pass", 0, "touch")
    assert "SECRET" not in report.model_dump_json()
    assert run.at_s >= 0.5 and (tmp_path / "rolled").exists()
    assert any(second.ready for second in report.seconds)


def test_a_command_that_fails_is_an_error_and_not_the_servers(load, fake):
    report = load(fake.target, duration_s=0.6, commands=((0, "exit 7"),))
    assert (report.verdict, "exited with 7" in report.reason) == ("error", True)
