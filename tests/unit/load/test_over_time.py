"""What earlier runs and earlier requests leave behind: a warm cache, a cold start, and memory."""

import time

import numpy as np
import pytest

from harness.data import Dataset
from harness.load import Plan, run_load
from harness.load.figures.memory import memory_trend
from harness.load.pool.novel import novel
from harness.report.layouts.load import layout
from harness.results.load import Percentiles, Second
from harness.rows import Rows, cells, from_values
from harness.target.model import Metrics
from tests.support.fakes import Reply, fake_server
from tests.support.fakes.serving import http_server
from tests.support.load import Front

pytestmark = pytest.mark.slow

REST = {"protocols": ["v2-rest"]}
N = np.arange(16)


def texts(pattern):
    return np.array([pattern.format(n) for n in N], object)


def changed(**columns):
    sample = Dataset("rows", Rows(columns))
    rows = novel(sample.take([3]), sample)
    return rows and {name: cells(column)[0] for name, column in rows.rows.columns.items()}


def test_each_plan_has_a_new_seed():
    assert len({Plan().seed for _ in range(5)}) > 1


def test_a_novel_row_moves_only_its_fractions_and_stays_in_range():
    gaps = np.ma.masked_array(N / 7, N == 3)
    columns = {"x": N / 7, "count": N * 1.0, "gaps": gaps, "kind": np.array(["a", "b"] * 8, object)}
    one, other = changed(**columns), changed(**columns)
    assert one["x"] != other["x"] and 3 / 7 < one["x"] < 3.1 / 7
    assert (one["count"], one["gaps"], one["kind"]) == (3, None, "b")


def test_rows_without_fractions_get_the_mildest_change_that_fits():
    assert changed(text=texts("the review number {}"))["text"].startswith("the review number 3 ")
    assert changed(body=texts('{{"a": {}}}'))["body"].rstrip(" ") == '{"a": 3}'
    assert changed(picture=np.array([b"%d" % n for n in N], object))["picture"][:2] == b"3 "
    crossed = changed(age=N, rooms=N % 2)
    assert crossed["age"] in set(N) - {3} and crossed["rooms"] == 1
    pixels = changed(pixels=np.arange(64).reshape(16, 4))["pixels"]
    assert (np.array(pixels) != [12, 13, 14, 15]).sum() == 1
    sound = changed(sound=from_values([np.linspace(0, 1, n + 2) for n in N]))["sound"]
    assert len(sound) == 5 and 0 < sound[0] < 0.02


@pytest.mark.parametrize("column", [N, texts("http://files/{}"), np.array(["a", "b"] * 8, object)])
def test_an_id_an_address_or_a_category_is_never_made_up(column):
    assert changed(only=column) is None


@pytest.mark.parametrize("is_cached", [True, False])
def test_a_cache_that_holds_the_whole_file_does_not_pass(tmp_path, load, is_cached):
    front, seen, calls = Front(), set(), []

    def server(call):
        time.sleep(0.08 * (is_cached and call.body not in seen))
        seen.add(call.body)
        calls.append(call)
        return front.answer(call)

    with fake_server(tmp_path, rows=40, wrap=front, **REST) as fake:
        cold, warm = (load(fake.target, front.then(server), allow_cache=False) for _ in range(2))
    assert (cold.verdict, cold.pool.warm) == ("pass", 0), cold.reason
    assert warm.verdict == ("inconclusive" if is_cached else "pass"), warm.reason
    assert ("were in it before the run" in warm.reason) == is_cached


def trend(sizes, answered=100):
    keys = {"requests": answered, "answered": answered, "errors": 0, "wrong": 0}
    seconds = [
        Second(second=n, latency_ms=Percentiles(), reported_memory_mb=size, **keys)
        for n, size in enumerate(sizes)
    ]
    return memory_trend(seconds)


@pytest.mark.parametrize(
    ("sizes", "growth_kb"),
    [
        (500 + 25.0 * N, 256),
        (500 + 25.0 * N + 40 * (N % 3 == 1), 256),
        (500 + 0.0 * N, None),
        (500 + 0.1 * N, None),
        (500 + 100.0 * (N > 7), None),
        (500 + 100 * (1 - 0.7**N), None),
        (500 + 25.0 * (N % 6), None),
        ([500.0, 600.0], None),
    ],
    ids=["a leak", "and garbage", "flat", "a trifle", "a jump", "levels off", "sawtooth", "short"],
)
def test_only_memory_that_keeps_growing_is_said_to(sizes, growth_kb):
    assert trend(sizes).growth_kb == growth_kb


def test_the_report_gives_a_cold_start_a_leak_and_the_seed(tmp_path, launcher):
    front, posts = Front(), []

    def cold(call):
        if call.method == "POST":
            posts.append(call)
            time.sleep(0.7 * (len(posts) == 1))
        return front.answer(call)

    def page(_):
        return Reply(200, b"process_resident_memory_bytes %d\n" % ((100 + len(posts)) * 2**20))

    with fake_server(tmp_path, wrap=front, **REST) as fake, http_server(page) as url:
        front.instead = cold
        metrics = Metrics(urls=[url], counter="calls", labels={"model": "m"})
        target = fake.target.model_copy(update={"metrics": metrics, "pid": None})
        report = run_load(target, Plan(rate=20, duration_s=4.3, warmup_s=0), launcher)
    notes = " ".join(layout(report).notes)
    assert report.first_request_ms > 700 and "The first request took" in notes
    assert report.server_memory.growth_kb == pytest.approx(1024, rel=0.3)
    assert "grew with every request" in notes and f"--seed {report.settings.seed}" in notes
