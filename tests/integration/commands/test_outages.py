"""One cause gives one finding, and what could not run is not blamed."""

import threading
import time
from collections import Counter
from dataclasses import replace

import pytest

from harness.errors import Refused, TimedOut
from harness.report.layouts.conformance import layout
from harness.report.redaction import without_rows
from harness.results.conformance import Settings
from harness.suite.kit.attempts import callers_within
from harness.suite.kit.outage import NotRun, Outage
from harness.suite.kit.run import Journal, Run
from harness.suite.runner.launcher import run_suite
from tests.support.command import harness
from tests.support.fakes import fake_server
from tests.support.fakes.refusing import Refusing
from tests.support.fakes.serving import Hangup, Reply

REST, V2 = ("v2-rest",), ("v2-rest", "v2-grpc")
INVALID, CRASH = (400, "INVALID_ARGUMENT"), (500, "INTERNAL")
EXPIRED = (401, "UNAUTHENTICATED")


class HangingAfterBadRequest:
    """Its health routes go on answering."""

    def __init__(self):
        self.since, self.last, self.released = None, None, threading.Event()

    def __call__(self, answer):
        def hanging(call):
            if not call.path.lower().endswith("infer"):
                return answer(call)
            if self.since is None and (reply := answer(call)).status not in INVALID:
                return reply
            self.last = time.monotonic()
            self.since = self.since or self.last
            self.waits += 1
            self.released.wait()
            raise Hangup

        self.waits = 0
        return hanging


def problems(report):
    return next(block for block in layout(report).blocks if block.title == "Problems").rows


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Of one run on several broken servers, by the name of each."""
    folder, hanging = tmp_path_factory.mktemp("outages"), HangingAfterBadRequest()
    options = {"protocols": V2, "probes": None, "rows": 8}
    with (
        fake_server(folder, name="refuses", wrap=Refusing(INVALID), **options) as refuses,
        fake_server(folder, name="crashes", wrap=Refusing(CRASH), **options) as crashes,
        fake_server(folder, name="breaks", wrap=Refusing(CRASH, 3), **options) as breaks,
        fake_server(folder, name="expires", wrap=Refusing(EXPIRED, 3), **options) as expires,
        fake_server(folder, name="hangs", wrap=hanging, timeout=2, protocols=V2) as hangs,
    ):
        with fake_server(folder, name="absent", **options) as absent:
            pass
        fakes = (refuses, crashes, breaks, expires, hangs, absent)
        checks = [f"--harness-check=[ac]*/{f.target.name}" for f in fakes if f is not hangs]
        checks += ["--harness-check=v2.errors.*/hangs", "--harness-check=v2.datatypes.*/hangs"]
        report = run_suite([fake.target for fake in fakes], Settings(disruptive=True), checks)
        hanging.released.set()
    return report, hanging


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("refuses", "error", ("HTTP 400: no such column", "`columns`")),
        ("crashes", "failed", ("first valid request", "HTTP 500")),
        ("breaks", "failed", ("stopped answering", "no such column")),
        ("expires", "error", ("credentials stopped working",)),
        ("hangs", "failed", ("stopped answering",)),
        ("absent", "error", ("127.0.0.1",)),
    ],
)
def test_one_cause_on_two_endpoints_gives_one_finding(results, name, outcome, words):
    own = [result for result in results[0].results if result.target == name]
    (finding,) = [r for r in own if r.standing in ("failed", "error", "inconclusive")]
    assert finding.outcome == outcome
    assert all(word in finding.message for word in words), finding.message
    assert Counter(result.standing for result in own)["not run"] > 5


def test_what_did_not_run_buries_no_finding(results):
    report = results[0]
    assert len([row for row in problems(report) if row[0].text != "warned"]) == 6
    assert sum(finding.verdict not in (None, "pass") for finding in report.findings()) == 6


def test_an_outage_is_still_named_without_rows(results):
    said = [row[3] for row in problems(without_rows(results[0]))]
    assert "the server fails the first valid request: HTTP 500: ..." in said


def test_a_hang_costs_few_deadlines(results):
    # The bad request, the good one after it and half a deadline; then the other endpoint's.
    assert 2 <= results[1].waits <= 5


def test_an_outage_is_recorded_with_what_readiness_said(tmp_path):
    with fake_server(tmp_path, protocols=REST, wrap=Refusing(CRASH, after=2)) as fake:
        run, place = Run([target := fake.target], 0), (target, target.endpoint())
        run.client(*place, Journal("some.check"))
        assert not run.has_stopped_answering(*place) and run.outages(*place) == []
        assert run.has_stopped_answering(*place)
        with pytest.raises(NotRun):
            run.client(*place, Journal("some.check"))
        run.reconnect(target)
        run.close()
    (outage,) = run.outages(*place)
    assert (outage.has_predicted, outage.during, outage.ready) == (True, "some.check", True)
    assert isinstance(outage.error, Refused) and outage.exchange.response.status == 500
    assert outage.ready_exchange.request.path.endswith("/ready")


@pytest.mark.parametrize(
    "refusing",
    [Refusing(INVALID, times=2), Refusing((503,), times=9), Refusing((429,))],
    ids=["some rows", "busy for a moment", "rate limit"],
)
def test_legal_refusals_are_no_outage(tmp_path, monkeypatch, refusing):
    monkeypatch.setattr("harness.clients.retries.sleep", lambda seconds: None)
    with fake_server(tmp_path, protocols=REST, wrap=refusing) as fake:
        run = Run([target := fake.target], 0)
        assert not run.has_stopped_answering(target, target.endpoint())
        run.close()


@pytest.mark.parametrize(("statuses", "code"), [(INVALID, 2), (CRASH, 1)])
@pytest.mark.parametrize("command", ["load", "capacity", "record", "diff"])
def test_other_commands_blame_the_first_request_alike(tmp_path, command, statuses, code):
    data = [{"file": "fake.csv", "ignore": ["expected", "label"]}]
    with fake_server(tmp_path, protocols=REST, wrap=Refusing(statuses), data=data, rows=8) as fake:
        url = f'"{fake.urls["v2-rest"]}"'
        routed = fake.file.read_text().replace(url, f'{url}, headers = {{ x-route = "new" }}')
        (other := tmp_path / "new.toml").write_text(routed)
        options = {
            "load": ("--rate", "5"),
            "capacity": ("--slo", "p99<1s"),
            "record": ("--out", tmp_path / "out.parquet"),
            "diff": (other,),
        }
        ended = harness(command, fake.file, *options[command])
    assert ended.code == code, ended.text
    assert f"HTTP {statuses[0]}: no such column" in ended.text
    assert ("`columns`" in ended.text) == (code == 2)


def test_a_load_that_cannot_begin_leaves_a_failing_report(tmp_path):
    data, folder = [{"file": "fake.csv", "ignore": ["expected", "label"]}], tmp_path / "report"
    with fake_server(tmp_path, protocols=REST, wrap=Refusing(CRASH), data=data, rows=8) as fake:
        ended = harness("load", fake.file, "--rate", "5", "--report", folder, "--without-rows")
    assert ended.code == 1 and "no load was sent" in ended.text, ended.text
    assert harness("report", folder).code == 1
    assert not any("no such column" in file.read_text() for file in folder.iterdir())


def test_a_rate_limit_is_waited_out_and_never_blamed(tmp_path, capfd):
    def exhausted(answer):
        limit = Reply(429, headers={"retry-after": "3600"})
        return lambda call: limit if call.path.endswith("infer") else answer(call)

    options = {"protocols": REST, "probes": None, "rows": 8}
    with (
        fake_server(tmp_path, name="brief", wrap=Refusing((429,), 3, 2), **options) as brief,
        fake_server(tmp_path, name="lasting", wrap=exhausted, **options) as lasting,
    ):
        checks = ["--harness-check=consistency.re*", "--harness-check=v2.infer.*", "-v"]
        report = run_suite([brief.target, lasting.target], Settings(), checks)
    ran = {(r.target, r.standing) for r in report.results if r.level != "observed"}
    assert ran - {(name, "unsupported") for name in ("brief", "lasting")} == {
        ("brief", "passed"),
        ("lasting", "inconclusive"),
    }
    assert "raise the quota" in report.reason and len(problems(report)) == 1
    printed = capfd.readouterr().out
    assert " inconclusive" in printed and " failed" not in printed


def test_concurrent_callers_try_again_in_bursts_that_fit_a_quota(tmp_path):
    # The first contact and a sample of 8 rows, asked twice, come before the 48 concurrent calls.
    limit = Refusing((429,), after=17, times=48)
    with fake_server(tmp_path, protocols=REST, wrap=limit, rows=8, probes=None) as fake:
        report = run_suite([fake.target], Settings(), ["--harness-check=consistency.concurrent"])
    (result,) = report.results
    assert (result.outcome, result.measured["answered"]) == ("passed", 24), result.message


def test_a_model_that_crashes_is_not_hidden_by_a_neighbour_that_hangs(tmp_path):
    with fake_server(tmp_path, protocols=REST) as fake:
        target = fake.target
    hang = Outage(target, target.endpoint(), TimedOut("no reply"), None, True, "some.check")
    other = replace(hang, target=target.model_copy(update={"name": "other"}), has_predicted=False)
    assert other.shares_cause_with(hang)
    assert replace(other, error=Refused(504, "")).shares_cause_with(hang)
    assert not replace(other, error=Refused(500, "")).shares_cause_with(hang)


@pytest.mark.parametrize(("seconds", "callers"), [(0, 6), (2, 6), (5, 3), (20, 2)])
def test_a_slow_model_gets_fewer_callers_at_once(seconds, callers):
    assert callers_within(30, seconds) == callers
