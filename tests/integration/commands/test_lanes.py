"""Reference servers are checked side by side, and nothing else is."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import groupby

import pytest

from harness._util.polling import wait_until
from harness.results.conformance import Settings
from harness.suite.kit.run import Run
from harness.suite.runner.lanes import have_lanes
from harness.suite.runner.launcher import run_suite
from tests.support.command import start_harness
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Hangup
from tests.unit.suite.test_runs import Stall

LATENCY = {"objectives": ["p50<5000ms"], "rate": 40, "duration": 0.5, "warmup": 0.05}
CHECKS = ["accuracy.*", "metrics.*", "latency.*", "health.*", "v2.errors.refused"]
FLAGS = {"sound": (), "faulty": ("slightly_off",), "dying": ()}


class Traffic:
    """Records whom each prediction was for. With `meet`, the first ones wait for each other."""

    def __init__(self, meet):
        self.names, self.have_met = [], False
        self._meeting = threading.Barrier(len(FLAGS) if meet else 1)

    def watch(self, name):
        def wrap(answer):
            def watched(call):
                if call.path.endswith("/infer"):
                    if name not in self.names:
                        self.names.append(name)
                        self._meeting.wait(30)
                        self.have_met = True
                    self.names.append(name)
                if name == "dying" and self.names.count(name) > 12:
                    raise Hangup
                return answer(call)

            return watched

        return wrap

    def turns(self):
        return [name for name, _ in groupby(self.names)]


def run(folder, checks, *, references, meet=False):
    traffic = Traffic(meet)
    with ExitStack() as stack:
        targets = []
        for name, flags in FLAGS.items():
            keys = {"reference": name if references else None, "latency": LATENCY}
            keys |= {"protocols": ["v2-rest"], "wrap": traffic.watch(name)}
            targets.append(
                stack.enter_context(fake_server(folder, *flags, name=name, **keys)).target
            )
        options = [f"--harness-check={check}" for check in checks]
        return run_suite(targets, Settings(disruptive=True), options), traffic


def outcomes(report):
    return {(r.check, r.target, r.case): (r.outcome, r.not_run) for r in report.results}


def test_side_by_side_gives_the_outcomes_of_one_at_a_time(tmp_path):
    together, traffic = run(tmp_path, CHECKS, references=True, meet=True)
    in_turn, _ = run(tmp_path, CHECKS, references=False)
    assert traffic.have_met
    assert outcomes(together) == outcomes(in_turn)
    assert {r.target for r in together.results if r.outcome == "failed"} == {"faulty", "dying"}
    assert [r.target for r in together.results if r.outage and not r.not_run] == ["dying"]

    # The load comes after all valid requests of the other checks, and before the bad ones.
    families = [family for family, _ in groupby(r.check.split(".")[0] for r in together.results)]
    assert families[-3:] == ["latency", "v2", "health"]


def test_nothing_runs_beside_a_latency_check(tmp_path):
    checks = ["consistency.repeat/sound", "latency.*/faulty", "v2.errors.refused/sound"]
    _, traffic = run(tmp_path, checks, references=True)
    assert traffic.turns() == ["sound", "faulty", "sound"]


def test_what_lanes_share_is_made_once():
    shared, makers, second_maker = Run([], 0), [], threading.Event()

    def make():
        makers.append(threading.get_ident())
        if len(makers) > 1:
            second_maker.set()
        second_maker.wait(0.2)
        return object()

    with ThreadPoolExecutor(2) as lanes:
        made = set(lanes.map(lambda _: shared.try_once("listener", make), range(2)))
    assert len(made) == len(makers) == 1


@pytest.mark.parametrize(
    ("references", "expected"),
    [(["a", "b"], True), (["a"], False), (["a", "a"], False), (["a", "b", None], False)],
)
def test_only_reference_servers_that_differ_get_lanes(tmp_path, references, expected):
    with fake_server(tmp_path, protocols=["v2-rest"]) as fake:
        targets = [fake.target.model_copy(update={"reference": name}) for name in references]
    assert have_lanes(targets) is expected


def test_ctrl_c_does_not_wait_for_the_lanes(tmp_path):
    stalls = {name: Stall(after=3) for name in ("one", "two")}
    with ExitStack() as stack:
        files = []
        for name, stall in stalls.items():
            keys = {"name": name, "reference": name, "wrap": stall, "timeout": 600}
            fake = stack.enter_context(fake_server(tmp_path, protocols=["v2-rest"], **keys))
            files.append(fake.file)
            stack.callback(stall.released.set)
        process = stack.enter_context(start_harness("conformance", *files, process_group=0))
        stack.callback(process.kill)
        assert wait_until(lambda: all(stall.stalled for stall in stalls.values()), 120)
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate(timeout=120)[0]
    assert "interrupted" in output and "Traceback" not in output, output
