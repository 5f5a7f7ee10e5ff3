"""`harness conformance` as a function."""

from collections.abc import Sequence
from pathlib import Path

from harness.asking.window import CONCURRENCY
from harness.reference import expand_folders, open_targets
from harness.results.conformance import ConformanceReport, Settings
from harness.target import Target


def run_conformance(
    targets: Target | str | Path | Sequence[Target | str | Path],
    *,
    checks: Sequence[str] = (),
    endpoints: Sequence[str] = (),
    cases: Sequence[str] = (),
    check_files: Sequence[str | Path] = (),
    seed: int = 0,
    strict: bool = False,
    disruptive: bool = False,
    lifecycle: bool = False,
    concurrency: int = CONCURRENCY,
) -> ConformanceReport:
    """As `harness conformance`. A name is that of a target file, a folder or a reference server."""
    from harness.suite.runner.launcher import run_suite  # this imports pytest

    given = [targets] if isinstance(targets, Target | str | Path) else targets
    given = [
        each for t in given for each in ([t] if isinstance(t, Target) else expand_folders([str(t)]))
    ]
    settings = Settings(
        seed=seed,
        strict=strict,
        disruptive=disruptive,
        lifecycle=lifecycle,
        concurrency=concurrency,
    )
    words = [str(t) for t in given if not isinstance(t, Target)]
    with open_targets(words, probes=True, checks=checks) as named:
        opened = [t if isinstance(t, Target) else named.pop(0) for t in given]
        return run_suite(opened, settings, selection(checks, endpoints, cases), check_files)


def selection(checks: Sequence[str], endpoints: Sequence[str], cases: Sequence[str]) -> list[str]:
    """The plugin's options that select these."""
    chosen = {"check": checks, "endpoint": endpoints, "case": cases}
    return [f"--harness-{option}={value}" for option, values in chosen.items() for value in values]
