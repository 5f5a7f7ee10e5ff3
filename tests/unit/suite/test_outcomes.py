"""From the way a check ends to its outcome, and from outcomes to the verdict."""

import pytest

from harness.errors import CannotEncode, DataError, LimitExceeded, Refused, TimedOut
from harness.report.layouts.conformance import layout
from harness.results.conformance import Settings
from harness.suite.check import (
    NEEDS_DISRUPTIVE,
    Check,
    Inconclusive,
    Notes,
    Subject,
    Unsupported,
    Violation,
)
from harness.suite.runner.catalog import all_checks
from harness.suite.runner.execution import result_of
from harness.suite.runner.reporting import report_of
from harness.target import Target

BROKEN = Violation("it broke the rule")
REPEAT, ROWS = "consistency.repeat", "accuracy.rows"


def target_with(*known, name="risk"):
    endpoints = [
        {"protocol": "v2-rest", "url": "http://127.0.0.1:1"},
        {"protocol": "v2-grpc", "url": "grpc://127.0.0.1:1"},
    ]
    data = [{"name": "rows", "file": "rows.csv"}]
    known = [{"reason": "a reason"} | keys for keys in known]
    table = {"name": name, "model": "m", "endpoints": endpoints, "data": data, "known": known}
    return Target.model_validate(table)


def ended(error=None, *, target=None, check=REPEAT, level="required", on="v2-rest", strict=False):
    target, check = target or target_with(), Check(check, level, "A rule.")
    subject = Subject(target, target, target.endpoint(on), "rows", check)
    if error:
        with pytest.raises(type(error)):  # gives it a traceback
            raise error
    return result_of(check, subject, Settings(strict=strict), Notes(), error, None)


def report(target, *results, trouble=""):
    return report_of([target], Settings(), results, trouble)


@pytest.mark.parametrize(
    ("error", "level", "strict", "standing"),
    [
        (None, "required", False, "passed"),
        (BROKEN, "required", False, "failed"),
        (TimedOut("no reply"), "required", False, "failed"),
        (Refused(500, ""), "recommended", False, "warned"),
        (BROKEN, "recommended", True, "failed"),
        (BROKEN, "observed", True, "observed"),
        (Violation("an error with status 200", level="required"), "recommended", False, "failed"),
        (Unsupported("no tags"), "required", True, "unsupported"),
        (CannotEncode("no null"), "required", True, "unsupported"),
        (Inconclusive("too few"), "required", False, "inconclusive"),
    ],
)
def test_outcome(error, level, strict, standing):
    assert ended(error, level=level, strict=strict).standing == standing


@pytest.mark.parametrize("level", ["required", "recommended", "observed"])
@pytest.mark.parametrize(
    "error",
    [KeyError("x"), AssertionError(), MemoryError(), DataError("no file"), LimitExceeded("large")],
    ids=repr,
)
def test_a_fault_of_ours_is_an_error_even_where_a_deviation_is_known(error, level):
    target = target_with({"check": REPEAT})
    result = ended(error, target=target, level=level, strict=True)
    assert result.outcome == "error"
    assert report(target, ended(check=ROWS), result).verdict.exit_code == 2


@pytest.mark.parametrize(
    ("errors", "exit_code"),
    [
        ([None], 0),
        ([None, Unsupported("")], 0),
        ([None, Inconclusive("few")], 3),
        ([None, Inconclusive("few"), KeyError()], 2),
        ([None, Inconclusive("few"), KeyError(), BROKEN], 1),
        ([Unsupported("")], 2),
        ([], 2),
    ],
)
def test_exit_code(errors, exit_code):
    assert report(target_with(), *map(ended, errors)).verdict.exit_code == exit_code


def test_observations_and_warnings_alone_are_no_pass():
    made = report(target_with(), ended(level="observed"), ended(BROKEN, level="recommended"))
    assert made.verdict == "error"
    assert made.reason == "nothing was verified on risk (1 warned, 1 observed)"


def test_one_target_cannot_pass_for_another():
    made = report_of([target_with(), target_with(name="idle")], Settings(), [ended()])
    assert made.verdict == "error" and "idle" in made.reason


def test_an_incomplete_run_is_no_pass_and_says_so_even_when_it_fails():
    assert report(target_with(), ended(), trouble="interrupted").verdict == "error"
    failed = report(target_with(), ended(BROKEN), trouble="interrupted")
    assert (failed.verdict, failed.trouble) == ("fail", "interrupted")


@pytest.mark.parametrize("level", ["required", "recommended"])
def test_a_known_deviation_covers_a_failure_or_a_warning(level):
    target = target_with({"check": REPEAT})
    result = ended(BROKEN, target=target, level=level)
    assert (result.outcome, result.known) == ("known", "a reason")
    assert report(target, result, ended(check=ROWS)).verdict == "pass"


def test_a_known_deviation_covers_only_what_it_names():
    target = target_with({"check": REPEAT, "endpoint": "v2-grpc"}, {"check": ROWS, "case": "other"})
    assert ended(BROKEN, target=target, on="v2-grpc").outcome == "known"
    assert ended(BROKEN, target=target, on="v2-rest").outcome == "failed"
    assert ended(BROKEN, target=target, check=ROWS).outcome == "failed"


def test_a_known_deviation_that_passes_fails_the_run():
    result = ended(target=target_with({"check": REPEAT}))
    assert result.outcome == "failed" and "no longer happens" in result.message


@pytest.mark.parametrize(("error", "outcome"), [(None, "passed"), (BROKEN, "known")])
def test_an_intermittent_deviation_may_or_may_not_happen(error, outcome):
    target = target_with({"check": REPEAT, "intermittent": True})
    assert ended(error, target=target).outcome == outcome


@pytest.mark.parametrize(
    ("known", "why"),
    [
        ({"check": "consistency.repaet"}, "did you mean 'consistency.repeat'"),
        ({"check": "consistency.repaet", "intermittent": True}, "no such check"),
        ({"check": REPEAT, "endpoint": "seldon-rest"}, "no such endpoint or case"),
        ({"check": REPEAT, "case": "other"}, "no such endpoint or case"),
        ({"check": REPEAT, "endpoint": "v2-rest"}, "unsupported there"),
    ],
)
def test_a_known_deviation_that_matches_nothing_fails_the_run(known, why):
    target = target_with(known)
    made = report(target, ended(check=ROWS), ended(Unsupported("no rows"), target=target))
    assert made.verdict == "fail" and why in made.results[-1].message


def test_a_known_deviation_that_was_left_out_of_the_run_is_no_failure():
    assert {REPEAT, "lifecycle.overload"} <= {check.id for check in all_checks()}
    target = target_with({"check": REPEAT, "endpoint": "v2-rest"}, {"check": "lifecycle.overload"})
    assert report(target, ended(check=ROWS)).verdict == "pass"
    skipped = ended(Unsupported(NEEDS_DISRUPTIVE), target=target)
    assert report(target, ended(check=ROWS), skipped).verdict == "pass"


def test_reproducing_a_known_deviation_passes():
    target = target_with({"check": REPEAT})
    made = report(target, ended(BROKEN, target=target))
    assert (made.verdict, made.reason) == ("pass", "1 known")


def test_the_closing_line_leads_with_what_passed():
    made = report(target_with(), *[ended(Unsupported(""))] * 3, ended())
    assert made.reason == "1 passed, 3 unsupported"


@pytest.mark.parametrize(
    ("in_file", "in_metadata", "is_listed"),
    [
        ("mlserver 1.7.1", None, True),
        (None, "1.7.1", True),
        ("mlserver 1.7.1", "1.8.0", False),
        ("other 1.7.1", None, False),
        (None, None, False),
    ],
)
def test_a_listed_deviation_is_recognised_by_server_and_version(in_file, in_metadata, is_listed):
    target = target_with().model_copy(update={"server": in_file})
    about = ended(check="v2.metadata.server")
    if in_metadata:
        about.measured = {"name": "mlserver", "version": in_metadata, "extensions": ""}
    listed, other = ended(BROKEN, check="v2.infer.id"), ended(BROKEN, check="v2.infer.id")
    listed.case = "non_ascii"
    made = report(target, about, listed, other)
    assert made.verdict == "fail" and not other.listed
    assert ("MLServer 1.7.1" in listed.listed, "--accept" in made.reason) == (is_listed, is_listed)


def problem_rows(targets, results):
    blocks = layout(report_of(targets, Settings(), results)).blocks
    return next(block for block in blocks if block.title == "Problems").rows


def test_a_status_alone_groups_no_failures():
    crashes = [ended(Refused(500, "Internal Server Error"), check=c) for c in (REPEAT, ROWS)]
    assert len(problem_rows([target_with()], crashes)) == 2
    crashes[0].request = crashes[1].request = "POST /the/same"
    assert len(problem_rows([target_with()], crashes)) == 1


def test_a_failure_of_a_shared_server_is_printed_once():
    targets = [target_with(name=name) for name in ("one", "two")]
    (row,) = problem_rows(targets, [ended(BROKEN, target=target) for target in targets])
    assert "also on two" in row[2]
