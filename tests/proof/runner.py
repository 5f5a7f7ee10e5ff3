"""Runs checks against many fake servers in one pytest session."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from harness.results.conformance import Settings
from harness.suite.runner.catalog import all_checks
from harness.suite.runner.launcher import run_suite
from tests.support.fakes import fake_server


@dataclass
class Trial:
    """One fake server and the checks to run on it. `options` go to `fake_server`."""

    flags: tuple = ()
    checks: tuple = ("*",)
    options: dict = field(default_factory=dict)


def run_trials(folder, trials, *, lifecycle=False, **options):
    """The results of each trial, by its name. `options` go to every `fake_server`."""
    with ExitStack() as stack:
        targets = [
            stack.enter_context(
                fake_server(folder, *t.flags, name=name, **options | t.options)
            ).target
            for name, t in trials.items()
        ]
        selection = [f"--harness-check={c}/{name}" for name, t in trials.items() for c in t.checks]
        report = run_suite(targets, Settings(disruptive=True, lifecycle=lifecycle), selection)
    results = defaultdict(list)
    for result in report.results:
        results[result.target].append(result)
    assert set(results) == set(trials), report.reason
    return results


def fault_trials(faults):
    """From {fault: the check, or checks, that must catch it}."""
    return {f: Trial((f,), (c,) if isinstance(c, str) else tuple(c)) for f, c in faults.items()}


def _listing(results):
    return "\n".join(f"{r.outcome} {r.check} {r.place}: {r.message} {r.received}" for r in results)


def assert_all_pass(results, *, allow=()):
    others = [result for result in results if result.outcome not in ("passed", *allow)]
    assert not others, _listing(others)
    assert any(result.verified for result in results)


def assert_caught(results, trial):
    for check in trial.checks:
        own = [result for result in results if result.check == check]
        assert any(result.outcome in ("failed", "warned") for result in own), _listing(own)
    assert not [result for result in results if result.outcome == "error"], _listing(results)


def checks_without_fault(trials, *patterns):
    """The required or recommended checks like `patterns` that no trial is meant to break."""
    broken = {check for trial in trials.values() if trial.flags for check in trial.checks}
    return [
        check.id
        for check in all_checks()
        if check.level != "observed"
        and any(fnmatchcase(check.id, pattern) for pattern in patterns)
        and check.id not in broken
    ]
