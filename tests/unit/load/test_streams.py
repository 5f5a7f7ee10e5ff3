"""Load on streams: every event is checked and timed, and our own lag decides nothing."""

import gzip
import math
import struct

import numpy as np
import pytest

from harness.errors import HarnessError, LimitExceeded, MalformedReply
from harness.load import Bounds, Fleet, Plan, find_capacity, run_load
from harness.load.figures.totals import Totals
from harness.load.figures.waits import reading_s, waits_of
from harness.load.judging.objectives import Stretch, judge_objective
from harness.load.live_metrics import LiveFigures, _Page
from harness.load.messages import SAMPLE, WAIT, WorkerReport
from harness.load.wire import grpc_messages
from harness.load.wire.base import inflated
from harness.objectives import parse_objective
from harness.results.load import LoadReport
from tests.support.command import harness
from tests.support.fakes import fake_server
from tests.support.fakes.streams import DIALECTS, stream_server

pytestmark = pytest.mark.slow

REST, GRPC = "v2-rest", "v2-grpc"
everywhere = pytest.mark.parametrize("protocol", [REST, GRPC])
either_client = pytest.mark.parametrize("client", ["tuned", "stock"])
TEXTS = [f"cab {number} to pier" for number in range(8)]
"""Each is answered in four events."""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    with (
        stream_server(folder, "mlserver", name="mlserver", texts=TEXTS) as mlserver,
        stream_server(folder, "triton", name="triton", texts=TEXTS) as triton,
        stream_server(folder, "triton", name="risk", model="risk") as risk,
    ):
        yield {"mlserver": mlserver, "triton": triton, "risk": risk}


@pytest.fixture
def fakes(servers):
    yield servers
    for fake in servers.values():
        fake.model.flags.clear()


def plant(fake, *flags):
    return lambda: fake.model.flags.update(flags)


@everywhere
@either_client
@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_event_is_counted_and_timed(fakes, load, dialect, protocol, client):
    fake, goals = fakes[dialect], ("first_event.p50<9s", "gap.p50<9s", "end.p50<9s")
    keys = {"protocol": protocol, "client": client, "rate": 40, "objectives": goals}
    report = load(fake.target, plant(fake, "paced"), **keys)
    assert (report.verdict, report.verified, report.settings.client) == ("pass", 12, client)
    for figures in (report.streams, report.seconds[0].streams):
        assert (figures.events, figures.first_event.count, figures.gap.count) == (48, 12, 36)
    assert 30 <= report.streams.first_event.ms.p50 <= report.latency_ms.p50 >= 120


@everywhere
def test_a_server_that_holds_events_back_misses_the_first_event(fakes, load, protocol):
    fake = fakes["triton"]
    hold = plant(fake, "paced", "buffers_sse", "buffers_grpc")
    goals = ("first_event.p50<40ms",)
    report = load(fake.target, hold, protocol=protocol, rate=20, objectives=goals)
    assert (report.verdict, report.wrong, report.errors) == ("fail", 0, 0)
    assert report.streams.first_event.ms.p50 >= 120


@pytest.mark.parametrize(
    ("dialect", "protocol", "flag", "kind"),
    [
        ("mlserver", REST, "drops_an_event", None),
        ("triton", GRPC, "drops_an_event", None),
        ("mlserver", REST, "ends_within_event", "connection lost"),
        ("triton", GRPC, "no_final", "connection lost"),
        ("triton", REST, "not_sse", "malformed reply"),
        ("mlserver", REST, "drips", "timed out"),
        ("mlserver", GRPC, "drips", "timed out"),
    ],
)
@either_client
def test_a_spoiled_stream_is_no_success(fakes, load, dialect, protocol, flag, kind, client):
    fake, timeout_s = fakes[dialect], 0.5 if flag == "drips" else None
    keys = {"protocol": protocol, "client": client, "rate": 10, "timeout_s": timeout_s}
    report = load(fake.target, plant(fake, flag), **keys)
    assert (report.verdict, report.verified) == ("fail", 0)
    assert (report.wrong, report.errors) == ((0, 3) if kind else (3, 0))
    assert [error.kind for error in report.error_kinds] == ([kind] if kind else [])


@pytest.mark.parametrize(
    ("protocol", "flags", "kind"),
    [(REST, (), "error event"), (REST, ("cuts_on_error",), "connection lost"), (GRPC, (), "gRPC")],
)
def test_an_error_after_some_events_is_an_error(tmp_path, load, protocol, flags, kind):
    rows = "start,count,pause_ms,fail_after\n1,3,0,-1\n2,3,0,2\n"
    (tmp_path / "ticks.csv").write_text(rows)
    keys = {"data": [{"file": "ticks.csv"}], "deterministic": False}
    with stream_server(tmp_path, "triton", *flags, **keys) as fake:
        target = fake.target.model_copy(update={"model": "ticker"})
        report = load(target, protocol=protocol, rate=20)
    assert (report.verdict, report.verified, report.errors) == ("fail", 3, 3)
    assert report.error_kinds[0].kind.startswith(kind)


def test_messages_and_compressed_events_may_be_cut_anywhere():
    def bytewise(data):
        return (data[at : at + 1] for at in range(len(data)))

    messages, packed = [b"", b"one", bytes(300)], gzip.compress(b"two")
    data = b"".join(struct.pack(">BI", 0, len(each)) + each for each in messages)
    data += struct.pack(">BI", 1, len(packed)) + packed
    assert list(grpc_messages.split(bytewise(data), 1000)) == [*messages, b"two"]
    with pytest.raises(MalformedReply, match="broken message"):
        list(grpc_messages.split(bytewise(data[:-1]), 1000))
    head, body = {b"content-encoding": b"gzip"}, gzip.compress(bytes(500))
    assert b"".join(inflated(bytewise(body), head, 500)) == bytes(500)
    with pytest.raises(LimitExceeded):
        list(inflated(bytewise(body), head, 499))


def test_without_expected_streams_are_asked_again(fakes, load):
    fake = fakes["mlserver"]
    data = fake.target.data[0].model_copy(update={"expected": None, "ignore": ("expected",)})
    report = load(fake.target.model_copy(update={"data": (data,)}), concurrency=2)
    assert (report.verdict, report.checked_against) == ("pass", "self")
    assert report.streams.events == 4 * report.requests


def test_a_gap_objective_needs_gaps(fakes, load):
    report = load(fakes["risk"].target, stream=True, objectives=("gap.max<9s",))
    assert (report.verdict, report.verified, report.streams.gap.count) == ("inconclusive", 30, 0)
    assert "no stream had a second event" in report.reason


def test_without_the_flag_a_model_that_can_do_both_is_unary(fakes, load):
    target = fakes["risk"].target
    stream = target.stream.model_copy(update={"data": "rows"})
    report = load(target.model_copy(update={"stream": stream}))
    assert (report.verdict, report.streams, report.settings.client) == ("pass", None, "tuned")


def test_waiting_for_our_connection_is_not_the_servers_time(fakes, load):
    fake, goals = fakes["triton"], ("first_event.p50<500ms",)
    report = load(fake.target, plant(fake, "paced"), rate=40, connections=1, objectives=goals)
    assert (report.verdict, report.limit) == ("inconclusive", "generator")
    assert "raise --connections above 1" in report.reason


@either_client
def test_no_stream_queues_unseen_behind_the_servers_limit_for_a_connection(tmp_path, load, client):
    texts = [f"{number}" + " word" * 9 for number in range(4)]
    with stream_server(tmp_path, "triton", "one_stream_a_connection", texts=texts) as fake:
        wide = load(fake.target, plant(fake, "paced"), protocol=GRPC, concurrency=12, client=client)
        narrow = load(fake.target, protocol=GRPC, rate=20, connections=1, client=client)
    assert wide.verdict == "pass" and wide.connections.used >= 12
    assert narrow.verdict == "inconclusive" and "raise --connections above 1" in narrow.reason


def test_stages_workers_and_traces(fakes):
    plan = Plan(
        stages=((0.25, 20, 20), (0.25, 40, 40)),
        warmup_s=0.1,
        protocol=GRPC,
        objectives=("gap.p50<9s",),
        trace_share=1,
    )
    report = run_load(fakes["triton"].target, plan, Fleet(2))
    assert (report.verdict, report.generator.workers, report.traces.traced) == ("pass", 2, 15)
    assert [stage.streams.gap.count for stage in report.stages] == [15, 30]


def test_capacity_holds_streams_to_their_objectives(fakes):
    plan = Plan(rate=1, warmup_s=0, stream=True, objectives=("gap.p50<9s",))
    report = find_capacity([fakes["risk"].target], plan, Bounds(start_rate=50, step_s=0.2))
    assert (report.verdict, report.steps[0].settings.stream) == ("inconclusive", True)
    assert "no stream had a second event" in report.reason


def test_the_command_prints_and_saves_the_figures(fakes, tmp_path):
    words = "--rate 20 --duration 0.5 --warmup 0 --slo events>1/s --report".split()  # noqa: SIM905
    ended = harness("load", fakes["mlserver"].file, *words, tmp_path, "--without-rows")
    assert (ended.code, "first event" in ended.text, "10 streams were right" in ended.text) == (
        0,
        True,
        True,
    )
    saved = LoadReport.model_validate_json((tmp_path / "report.json").read_text())
    assert saved.streams.gap.histogram and saved.generator.cpu_us_per_event


def test_what_does_not_fit_is_refused(fakes, load, tmp_path):
    with pytest.raises(HarnessError, match=r"end\.p99<1s is about streams.*; give --stream"):
        load(fakes["risk"].target, objectives=("end.p99<1s",))
    with pytest.raises(HarnessError, match="leave out --batch"):
        load(fakes["triton"].target, batch=2)
    with pytest.raises(HarnessError, match="a lower rate brings fewer events"):
        find_capacity([fakes["triton"].target], Plan(rate=1, objectives=("events>5/s",)))
    with (
        fake_server(tmp_path, protocols=[REST]) as fake,
        pytest.raises(HarnessError, match="declares no stream"),
    ):
        load(fake.target, stream=True)


@pytest.mark.parametrize("text", ["gap<5ms", "gap.errors<1%", "events<5/s", "events>0/s", "p9>1s"])
def test_a_malformed_objective_is_refused(text):
    with pytest.raises(ValueError, match=r"not an objective|demands nothing"):
        parse_objective(text)


def one_stream(seconds, lag_s=0.0, earlier_lag_s=0.0):
    """A report of a stream whose 100 events each came after so many seconds."""
    waits, sample = np.zeros(100, WAIT), np.zeros(1, SAMPLE)
    waits["seconds"], waits["lag_allowance"], waits["earlier_lag"] = seconds, lag_s, earlier_lag_s
    waits["arrived"], waits["is_first"][0] = waits["seconds"].cumsum(), True
    sample["done"] = 100 * seconds
    return WorkerReport(
        "w", sample.tobytes(), waits=waits.tobytes(), measured_s=math.ceil(101 * seconds)
    )


def added(objective, progress):
    (totals := Totals([objective], streams=True)).add(progress)
    return totals


@pytest.mark.parametrize(
    ("waits", "verdict", "limit"),
    [
        ((0.04,), "pass", None),
        ((0.06,), "fail", None),
        ((0.06, 0.005), "fail", None),
        ((0.06, 0.02), "inconclusive", "generator"),
        ((0.04, 0, 0.02), "inconclusive", "generator"),
    ],
)
def test_our_lag_counts_neither_against_a_gap_nor_for_it(waits, verdict, limit):
    objective = parse_objective("gap.p90<50ms")
    result = judge_objective(
        objective, Stretch(added(objective, one_stream(*waits)), 0, 1)
    ).result()
    assert (result.verdict, result.limit) == (verdict, limit)


@pytest.mark.parametrize(
    ("waits", "is_open_loop", "verdict"),
    [
        ((0.009,), True, "pass"),
        ((0.019,), False, "fail"),
        ((0.019,), True, "inconclusive"),
        ((0.019, 0.01), False, "inconclusive"),
    ],
)
def test_too_few_events_are_the_servers_fault_only_if_it_was_the_limit(
    waits, is_open_loop, verdict
):
    objective = parse_objective("events>=100/s")
    totals = added(objective, one_stream(*waits))
    result = judge_objective(
        objective, Stretch(totals, 0, totals.measured_s, is_open_loop)
    ).result()
    assert result.verdict == verdict


@pytest.mark.parametrize(
    ("gap_s", "lag_s", "ours_s"), [(0.02, 0.001, 0), (0.0005, 0, 0.05), (0.02, 0.015, 2)]
)
def test_reading_a_backlog_of_events_is_our_time(gap_s, lag_s, ours_s):
    times = [0.1 + gap_s * number for number in range(101)]
    assert reading_s(waits_of(0, 0, times, [lag_s] * 101)) == pytest.approx(ours_s)


def test_prometheus_gets_the_waits():
    figures = LiveFigures(["t", "e"], Plan(rate=1, objectives=("gap.p99<45ms",)), streams=True)
    figures.add(one_stream(0.04))
    samples = [sample for family in _Page([figures]).collect() for sample in family.samples]
    values = {(sample.name, sample.labels.get("le")): sample.value for sample in samples}
    assert values["harness_gap_seconds_bucket", "0.045"] == 99
    assert values["harness_first_event_seconds_count", None] == 1
