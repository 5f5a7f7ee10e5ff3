"""What `accuracy.rows` finds beside wrong rows: a cold start, and a fault of concurrency."""

import threading
import time

import pytest

from harness.asking import window
from harness.results.conformance import Settings
from harness.suite.checks.model import test_accuracy as accuracy
from harness.suite.runner.reporting import report_of
from tests.support.fakes import fake_server
from tests.unit.suite.running import result_of_check

OPTIONS = {"protocols": ["v2-rest"], "probes": None}


def test_a_slow_first_request_is_reported_beside_later_ones(tmp_path):
    pauses = [1.0]

    def cold(answer):
        def serve(call):
            time.sleep(pauses.pop() if pauses and call.path.endswith("infer") else 0)
            return answer(call)

        return serve

    with fake_server(tmp_path, wrap=cold, rows=8, **OPTIONS) as fake:
        result = result_of_check(fake.target, accuracy.test_every_row_gets_its_answer)
    assert result.measured["first_request_ms"] >= 1000 > 3 * result.measured["later_request_ms"]
    (target,) = report_of([fake.target], Settings(), [result]).targets
    assert {"cold-start", "replicas"} <= {note.code for note in target.notes}


@pytest.mark.parametrize("flags", [(), ("slightly_off",)])
def test_a_fault_of_concurrency_is_told_from_a_wrong_model(tmp_path, monkeypatch, flags):
    monkeypatch.setattr(window, "_ALONE_FIRST_S", 0)
    monkeypatch.setattr(window, "_JITTER_S", 10)
    latest, threads = [], set()

    def one_buffer(answer):
        def serve(call):
            if not call.path.endswith("infer"):
                return answer(call)
            latest.append(own := answer(call))
            threads.add(threading.get_ident())
            time.sleep(0.02)
            return own if flags else latest[-1]

        return serve

    with fake_server(tmp_path, *flags, wrap=one_buffer, rows=40, max_batch=1, **OPTIONS) as fake:
        result = result_of_check(fake.target, accuracy.test_every_row_gets_its_answer)
    codes = {statement.code for statement in result.message.statements}
    assert (result.outcome, "concurrency" in codes) == ("failed", not flags), result.message
    assert len(threads) > 1
