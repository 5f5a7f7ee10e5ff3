"""Fixtures that run load on one Locust process for all tests."""

import pytest

from harness.clients import connect
from harness.load import Fleet, Plan
from harness.load.launcher import Engine
from harness.load.run import measure
from harness.load.workload import build_workload


@pytest.fixture(scope="session")
def engine():
    with Engine(Fleet()) as started:
        yield started


@pytest.fixture
def load(engine):
    """As run_load, on one Locust process for all tests. `then` runs just before the load."""

    def run(target, then=lambda: None, **keys):
        loop = {} if "concurrency" in keys else {"rate": 100}
        plan = Plan(**loop | {"duration_s": 0.3, "warmup_s": 0} | keys)
        with connect(target, plan.protocol) as client:
            workload = build_workload(client, plan)
            then()
            return measure(engine, client, plan, *workload, None)

    return run
