"""One real run with everything at once: two targets, stages, two workers, and a soak's figures."""

import json
import os
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from harness.errors import HarnessError
from harness.load import Plan
from harness.load.live_metrics import serving_metrics
from harness.load.run import split
from harness.reference import ports
from harness.report.files import read_report
from harness.report.redaction import without_rows
from tests.support.command import start_harness
from tests.support.fakes import fake_server
from tests.support.load import until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traffic")
    with ExitStack() as stack:
        good = fake_server(folder, protocols=["v2-rest"], name="good", pid=os.getpid())
        bad = fake_server(folder, "inverted", protocols=["v2-grpc"], name="bad")
        files, port = [stack.enter_context(fake).file for fake in (good, bad)], ports.reserve(stack)
        options = "--weight=3 --weight=1 --stage=2s:40 --stage=2s:40-120 --slo=p50<20s --warmup=0s"
        options += f" --processes=2 --prometheus={port} --save-every=1s"
        process = start_harness("load", *files, *options.split(), "--report", folder)
        stack.enter_context(process)
        stack.callback(process.kill)
        web = stack.enter_context(requests.Session())
        web.trust_env = False
        seen = SimpleNamespace(folder=folder)

        def is_under_way():
            assert process.poll() is None, process.stdout.read()
            return (folder / "report.json").exists()

        until(is_under_way)
        seen.saved = json.loads((folder / "report.json").read_text())
        seen.metrics = web.get(f"http://127.0.0.1:{port}/metrics").text
        links = psutil.Process(process.pid).net_connections()
        seen.listening = {link.laddr.ip for link in links if link.status == "LISTEN"}
        seen.output, seen.status = process.communicate()[0], process.returncode
    seen.report = read_report(folder)
    return seen


def test_each_target_gets_its_share_of_each_stage_and_its_own_verdict(run):
    good, bad = run.report.reports
    assert (run.status, good.verdict, bad.verdict) == (1, "pass", "fail"), run.output
    assert run.report.reason == "fail in bad"
    assert [[s.requests for s in one.stages] for one in (good, bad)] == [[60, 120], [20, 40]]
    assert (good.wrong, sum(stage.wrong for stage in bad.stages)) == (0, bad.wrong)
    assert (good.generator.workers, bad.generator.workers) == (2, 2)
    assert "Side by side" in run.output and "30 to 90" in run.output
    assert "p50&lt;20s in stage 2" in (run.folder / "junit.xml").read_text()
    assert without_rows(run.report).reports[0].stages == good.stages


def test_a_report_saved_on_the_way_passes_nothing(run):
    assert run.saved["verdict"] == "inconclusive"
    assert [one["in_progress"] for one in run.saved["reports"]] == [True, True]
    assert [one.in_progress for one in run.report.reports] == [False, False]


def test_live_figures_are_served_on_loopback(run):
    figures = {
        (sample.name, sample.labels["target"], sample.labels.get("outcome")): sample.value
        for family in text_string_to_metric_families(run.metrics)
        for sample in family.samples
    }
    right = figures["harness_requests_total", "good", "right"]
    assert 0 < right == figures["harness_latency_seconds_count", "good", None]
    assert figures["harness_requests_total", "bad", "wrong"] > 0
    assert run.listening == {"127.0.0.1"}


def test_a_server_with_a_pid_has_its_usage_by_second(run):
    good, bad = (
        [s.server_usage for s in one.seconds if s.server_usage] for one in run.report.reports
    )
    size_mb = psutil.Process().memory_info().rss / 2**20
    assert (len(good) >= 2, good[0].memory_mb > size_mb / 2, bad) == (True, True, [])
    assert "The server&#39;s memory" in (run.folder / "report.html").read_text()


def test_a_port_that_cannot_be_used_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for address, reason in [(str(taken.getsockname()[1]), "cannot serve"), ("x", "takes a")]:
            with pytest.raises(HarnessError, match=reason), serving_metrics(address, []):
                pass


def test_a_share_too_small_to_send_is_named():
    with pytest.raises(HarnessError, match="each target's share of the rate"):
        split(Plan(rate=1), 2, [0.001, 1000])


@pytest.mark.parametrize("address", ["0", "99999", ":9464"])
def test_no_other_port_stands_in_for_a_bad_one(address):
    with pytest.raises(HarnessError, match="takes a port"), serving_metrics(address, []):
        pass
