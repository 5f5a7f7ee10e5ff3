"""The pytest plugin: `pytest -p harness.plugin --harness-target FILE`.

A test that asks for one of these fixtures runs once on every endpoint of every target.
"""

from contextlib import ExitStack
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from harness.asking.window import CONCURRENCY
from harness.clients import Client
from harness.data import Dataset
from harness.errors import HarnessError
from harness.reference import expand_folders, open_targets
from harness.results.conformance import Settings
from harness.suite.check import Context, Subject, declared_by
from harness.suite.checks.trace.receivers import open_receivers
from harness.suite.kit.run import Run
from harness.suite.runner.catalog import check_files, narrowed
from harness.suite.runner.execution import context_of
from harness.suite.runner.lanes import Lanes, have_lanes
from harness.suite.runner.progress import ProgressLine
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
    add("--harness-concurrency", type=int, default=CONCURRENCY, help="the most requests in flight")
    add("--harness-strict", action="store_true", help="recommended checks fail, not warn")
    add("--harness-disruptive", action="store_true", help="send bad requests and feedback")
    add("--harness-lifecycle", action="store_true", help="overload and restart the server")
    add("--harness-targets", help="a JSON list of targets, as `harness conformance` passes them")
    add("--harness-results", help="append each result to this file, as a line of JSON")


def pytest_sessionstart(session: pytest.Session) -> None:
    config, option = session.config, session.config.option
    if option.harness_lifecycle and getattr(option, "numprocesses", None):
        raise pytest.UsageError("lifecycle checks must run apart from all others; drop -n")
    stack = ExitStack()
    config.add_cleanup(stack.close)
    try:
        words = expand_folders(option.harness_target)
        targets = stack.enter_context(open_targets(words, probes=True, checks=option.harness_check))
    except HarnessError as error:
        raise pytest.UsageError(str(error)) from None
    if option.harness_targets:
        targets += TypeAdapter(list[Target]).validate_json(
            Path(option.harness_targets).read_bytes()
        )
    settings = Settings(
        seed=option.harness_seed,
        strict=option.harness_strict,
        disruptive=option.harness_disruptive,
        lifecycle=option.harness_lifecycle,
        concurrency=max(1, option.harness_concurrency),
    )
    targets = [narrowed(target, option.harness_endpoint) for target in targets]
    run = Run(
        targets, settings.seed, disruptive=settings.disruptive, concurrency=settings.concurrency
    )
    stack.callback(run.close)
    open_receivers(run)
    config.stash[_RECORDER] = recorder = Recorder(config, run, settings)
    config.pluginmanager.register(recorder)
    # Under -v and xdist, pytest's own output stays.
    has_workers = getattr(option, "numprocesses", None) or hasattr(config, "workerinput")
    if option.harness_results and option.verbose < 0 and not has_workers:
        config.pluginmanager.register(ProgressLine())
    # An xdist worker is not told in advance which tests it will get.
    if option.harness_targets and have_lanes(targets) and not has_workers:
        config.pluginmanager.register(Lanes(run, settings))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "harness_subject" not in metafunc.fixturenames:
        return
    recorder = metafunc.config.stash[_RECORDER]
    targets = recorder.run.targets
    if not targets:
        raise pytest.UsageError("the harness_* fixtures need a target: add --harness-target FILE")
    if check := declared_by(metafunc.function):
        # A file of checks that some targets name runs on those alone.
        targets = [target for target in targets if check.file in check_files([target])] or targets
        subjects = recorder.subjects(check, targets)
    else:
        subjects = [Subject(t, t, endpoint) for t in targets for endpoint in t.endpoints]
    metafunc.parametrize("harness_subject", subjects, indirect=True, ids=[s.id for s in subjects])


@pytest.fixture
def harness_subject(request: pytest.FixtureRequest) -> Subject:
    """The target, endpoint and case of this run of the test."""
    subject: Subject = request.param
    return subject


@pytest.fixture
def harness_context(request: pytest.FixtureRequest, harness_subject: Subject) -> Context[Client]:
    """The same as `ctx`, under a name that a user's own fixtures do not hide."""
    return context_of(request.config.stash[_RECORDER].run, harness_subject)


@pytest.fixture
def ctx(harness_context: Context[Client]) -> Context[Client]:
    """All that a check works with."""
    return harness_context


@pytest.fixture
def harness_target(harness_context: Context[Client]) -> Target:
    return harness_context.target


@pytest.fixture
def harness_endpoint(harness_context: Context[Client]) -> Endpoint:
    return harness_context.endpoint


@pytest.fixture
def harness_client(harness_context: Context[Client]) -> Client:
    return harness_context.client


@pytest.fixture
def harness_data(harness_context: Context[Client]) -> Dataset:
    """The rows of the target's first `[[data]]` that the endpoint can be sent."""
    return harness_context.rows().data
