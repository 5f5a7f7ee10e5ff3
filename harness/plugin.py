"""The pytest plugin: `pytest -p harness.plugin --harness-target FILE`.

A test that asks for one of these fixtures runs once on every endpoint of every target.
"""

from contextlib import ExitStack

import pytest

from harness.clients import Client
from harness.data import Dataset
from harness.errors import HarnessError
from harness.reference import open_targets
from harness.results.conformance import Settings
from harness.suite.check import NEEDS_DISRUPTIVE, Notes, Subject, Unsupported, declared_by
from harness.suite.kit.session import Bench
from harness.suite.lifecycle.control import commands_of
from harness.suite.runner.recorder import Recorder
from harness.target import Endpoint, Target

_RECORDER = pytest.StashKey[Recorder]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("harness", "model servers").addoption
    add("--harness-target", action="append", default=[], help="a target file or reference server")
    add("--harness-check", action="append", default=[], help="only checks like this, as 'v2.*'")
    add("--harness-endpoint", action="append", default=[], help="only this endpoint or protocol")
    add("--harness-case", action="append", default=[], help="only this case")
    add("--harness-seed", type=int, default=0, help="picks the sampled rows")
    add("--harness-strict", action="store_true", help="recommended checks fail, not warn")
    add("--harness-disruptive", action="store_true", help="send bad requests and feedback")
    add("--harness-lifecycle", action="store_true", help="overload and restart the server")
    add("--harness-results", help="append each result to this file, as a line of JSON")


def pytest_sessionstart(session: pytest.Session) -> None:
    config, option = session.config, session.config.option
    if option.harness_lifecycle and getattr(option, "numprocesses", None):
        raise pytest.UsageError("lifecycle checks must run apart from all others; drop -n")
    stack = ExitStack()
    config.add_cleanup(stack.close)
    try:
        targets = stack.enter_context(open_targets(option.harness_target, probes=True))
    except HarnessError as error:
        raise pytest.UsageError(str(error)) from None
    settings = Settings(
        seed=option.harness_seed,
        strict=option.harness_strict,
        disruptive=option.harness_disruptive,
        lifecycle=option.harness_lifecycle,
    )
    bench = Bench(targets, settings.seed)
    stack.callback(bench.close)
    config.stash[_RECORDER] = recorder = Recorder(config, bench, settings)
    config.pluginmanager.register(recorder)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "harness_subject" not in metafunc.fixturenames:
        return
    targets = metafunc.config.stash[_RECORDER].bench.targets
    if not targets:
        raise pytest.UsageError("the harness_* fixtures need a target: add --harness-target FILE")
    if check := declared_by(metafunc.function):
        subjects = [subject for target in targets for subject in check.subjects(target)]
    else:
        subjects = [Subject(t, t, endpoint) for t in targets for endpoint in t.endpoints]
    metafunc.parametrize("harness_subject", subjects, indirect=True, ids=[s.id for s in subjects])


@pytest.fixture
def harness_subject(request: pytest.FixtureRequest) -> Subject:
    """The target, endpoint and case of this run of the test."""
    subject: Subject = request.param
    if check := subject.check:
        recorder = request.config.stash[_RECORDER]
        settings = recorder.settings
        if check.probe and subject.hosted is subject.target:
            raise Unsupported(f"needs the {check.probe} probe model")
        if check.disruptive and not (settings.disruptive or subject.target.reference):
            raise Unsupported(NEEDS_DISRUPTIVE)
        if settings.lifecycle and (commands := commands_of(recorder.bench, subject.target)):
            recorder.bench.tried_once(commands.start_for_run, commands.start_for_run)
    return subject


@pytest.fixture
def harness_bench(request: pytest.FixtureRequest) -> Bench:
    """What the tests of a run share."""
    return request.config.stash[_RECORDER].bench


@pytest.fixture
def harness_target(harness_subject: Subject) -> Target:
    """The target file, or the probe model that the check asked for."""
    return harness_subject.hosted


@pytest.fixture
def harness_endpoint(harness_subject: Subject) -> Endpoint:
    return harness_subject.endpoint


@pytest.fixture
def harness_case(harness_subject: Subject) -> str:
    return harness_subject.case


@pytest.fixture
def harness_client(harness_bench: Bench, harness_subject: Subject) -> Client:
    """A client for the endpoint."""
    return harness_bench.client(harness_subject.hosted, harness_subject.endpoint)


@pytest.fixture
def harness_data(harness_bench: Bench, harness_client: Client) -> Dataset:
    """The rows of the target's first `[[data]]` that the endpoint can carry."""
    client, data = harness_client, harness_bench.data(harness_client.target)
    return harness_bench.kept(("encodable", client), lambda: client.encodable(data).data)


@pytest.fixture
def harness_notes(request: pytest.FixtureRequest) -> Notes:
    """Observations and figures to keep in a check's result."""
    notes: Notes = request.node.stash.setdefault(Recorder.NOTES, Notes())
    return notes
