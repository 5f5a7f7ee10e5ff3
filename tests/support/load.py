"""What the tests of load share, including one Locust process for all of them."""

import pytest

from harness._util.polling import wait_until
from harness.load import Fleet, Plan
from harness.load.judging.verdict import load_report
from harness.load.launcher import Launcher
from harness.load.measurement import Measurement
from harness.load.pool.workload import build_workload, client_for
from harness.load.run import measure
from harness.target import Endpoint


class Front:
    """Stands before a fake server. Once `instead` is set, it answers in the server's place."""

    instead = None

    def __call__(self, answer):
        self.answer = answer
        return lambda call: (self.instead or answer)(call)

    def then(self, instead):
        return lambda: setattr(self, "instead", instead)


def reaching(fake, **keys):
    """The fake's target, with these keys in its endpoint."""
    endpoint = Endpoint.model_validate(fake.target.endpoint().model_dump() | keys)
    return fake.target.model_copy(update={"endpoints": (endpoint,)})


def pieces(data, sizes):
    at = 0
    while at < len(data):
        yield data[at : (at := at + next(sizes))]


def bodies_of(wire):
    """Each ended call with its reply's body, or with its error."""
    return [(call, r[0] if isinstance(r, tuple) else r) for call, r in wire.ended]


def measured(launcher, client, plan, workload, origin):
    measurement = Measurement(client, plan, workload, origin)
    return load_report(measurement.evidence(interrupted=measure(launcher, [measurement])))


def until(condition):
    assert wait_until(condition, 90)


@pytest.fixture(scope="session")
def launcher():
    with Launcher(Fleet()) as started:
        yield started


@pytest.fixture
def load(launcher):
    """As run_load, on one Locust process for all tests. `then` runs just before the load."""

    def run(target, then=lambda: None, **keys):
        loop = {} if "concurrency" in keys else {"rate": 100}
        # The search for a cache adds requests, and a busy machine can mislead it in so short a run.
        usual = {"duration_s": 0.3, "warmup_s": 0, "seed": 0, "allow_cache": True}
        plan = Plan(**loop | usual | keys)
        with client_for(target, plan) as client:
            workload = build_workload(client, plan)
            then()
            return measured(launcher, client, plan, *workload)

    return run
