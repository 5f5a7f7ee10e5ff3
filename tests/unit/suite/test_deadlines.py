"""A lifecycle check waits as long as its deadline says, however long a call may take."""

import threading
import time
from contextlib import closing

import pytest

from harness.errors import HarnessError
from harness.suite.checks.lifecycle import test_batching as batching
from harness.suite.checks.lifecycle.control.commands import ShellControl
from harness.suite.kit.run import Run
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Hangup
from tests.unit.suite.running import result_of_check

OPTIONS = {"protocols": ["v2-rest"], "probes": None, "rows": 4}


class Hanging:
    """Answers so many predictions, and then no other."""

    def __init__(self, after):
        self.left, self.released = after, threading.Event()

    def __call__(self, answer):
        def serve(call):
            self.left -= call.path.endswith("infer")
            if self.left < 0 and call.path.endswith("infer"):
                self.released.wait()
                raise Hangup
            return answer(call)

        return serve


def test_all_who_wait_for_one_start_share_its_deadline(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.suite.checks.lifecycle.control.base.LINGER_S", 0.1)
    keys = {"timeout": 30, "lifecycle": {"restart": "true", "timeout": 1}}
    with (
        fake_server(tmp_path, wrap=(hanging := Hanging(0)), **keys, **OPTIONS) as fake,
        closing(Run([fake.target], 0)) as run,
    ):
        control, began = ShellControl(run, fake.target), time.monotonic()
        with pytest.raises(HarnessError, match="does not answer 1 s after"):
            control.stop()
        first_s = time.monotonic() - began
        with pytest.raises(HarnessError):
            control.wait_up()
        hanging.released.set()
    assert 1 <= first_s < 10 and time.monotonic() - began - first_s < 1


def test_callers_stop_after_the_first_round_that_times_out(tmp_path):
    # The first contact and a sample of 4 rows, asked twice, come before the rounds.
    with fake_server(tmp_path, wrap=(hanging := Hanging(9)), timeout=1, **OPTIONS) as fake:
        result = result_of_check(fake.target, batching.test_callers_get_their_own_rows)
        hanging.released.set()
    assert (result.outcome, -hanging.left) == ("failed", 6 + 1), result.message
