"""Runs checks in this process, which is much quicker than a whole run."""

from contextlib import closing
from functools import partial
from pathlib import Path

from harness.results.conformance import Settings
from harness.suite.check import Check, declared_by
from harness.suite.kit.run import Run
from harness.suite.runner.execution import context_of, run_check


def results_of_checks(target, *functions):
    """One run on the first endpoint. A function without `@check` counts as a user's own check."""
    results = []
    with closing(Run([target], 0)) as run:
        for function in functions:
            check = declared_by(function) or Check("own.rule", "required", "", file=Path("own.py"))
            ctx = context_of(run, subject := next(check.subjects(target)))
            results.append(run_check(subject, Settings(), ctx, partial(function, ctx)))
    return results


def result_of_check(target, function):
    return results_of_checks(target, function)[0]
