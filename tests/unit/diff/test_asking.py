"""Rate limits and expired credentials say nothing about the rows."""

from itertools import count

import pytest

from harness.clients import retries
from harness.diff import record, run_diff
from harness.errors import HarnessError
from tests.support.fakes import Reply, fake_server

LIMITS = [("v2-rest", 429), ("v2-grpc", "RESOURCE_EXHAUSTED")]


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(retries, "sleep", (pauses := []).append)
    return pauses


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    with fake_server(tmp_path_factory.mktemp("sound"), protocols=["v2-rest"]) as fake:
        yield fake.target


def refusing(folder, protocol, refusal, when, max_batch=4):
    """A server that sends `refusal` if `when` holds for the call's number and the call."""
    numbers = count()

    def wrap(answer):
        return lambda call: refusal if when(next(numbers), call) else answer(call)

    return fake_server(folder, protocols=[protocol], wrap=wrap, max_batch=max_batch)


@pytest.mark.parametrize(("protocol", "status"), LIMITS)
def test_a_rate_limit_is_waited_out(tmp_path, sound, pauses, protocol, status):
    with refusing(tmp_path, protocol, Reply(status), lambda n, _: 4 <= n % 20 < 11) as new:
        report = run_diff(sound, new.target)
        assert (report.verdict, report.rows) == ("pass", 40)
        assert pauses[:7] == [0.2, 0.4, 0.8, 1.6, 3.2, 5, 5]
        assert record(new.target, tmp_path / "answers.parquet").answered == 40


@pytest.mark.parametrize(("protocol", "status"), [*LIMITS, ("v2-rest", 503)])
def test_retry_after_is_honoured(tmp_path, sound, pauses, protocol, status):
    refusal = Reply(status, headers={"retry-after": "9"})
    with refusing(tmp_path, protocol, refusal, lambda n, _: 4 <= n < 7) as new:
        assert (run_diff(sound, new.target).verdict, pauses) == ("pass", [9, 9, 9])


@pytest.mark.parametrize("headers", [{}, {"retry-after": "0"}, {"retry-after": "86400"}])
def test_the_wait_for_a_quota_is_bounded(tmp_path, sound, pauses, headers):
    with refusing(tmp_path, "v2-rest", Reply(429, headers=headers), lambda n, _: n > 4) as new:
        report = run_diff(sound, new.target)
    assert (report.verdict, report.differing) == ("error", 0)
    assert "rate limit" in report.reason and sum(pauses) <= 75


def test_a_message_that_is_too_large_is_halved_without_a_pause(tmp_path, sound, pauses):
    refusal = Reply("RESOURCE_EXHAUSTED", b"grpc: received message larger than max (900 vs. 400)")
    with refusing(tmp_path, "v2-grpc", refusal, lambda _, call: len(call.body) > 400, 40) as new:
        report = run_diff(sound, new.target)
        assert (report.verdict, report.rows, pauses) == ("pass", 40, [])
        assert new.model.last_batch < 40


@pytest.mark.parametrize(
    ("protocol", "status"), [("v2-rest", 401), ("v2-rest", 302), ("v2-grpc", "UNAUTHENTICATED")]
)
def test_credentials_that_expire_are_named(tmp_path, sound, protocol, status):
    with refusing(tmp_path, protocol, Reply(status), lambda n, _: n > 4) as new:
        report = run_diff(sound, new.target)
    assert (report.verdict, report.differing) == ("error", 0)
    assert "credentials stopped working" in report.reason
    with (
        refusing(tmp_path, protocol, Reply(status), lambda n, _: n > 4) as old,
        pytest.raises(HarnessError, match=r"credentials stopped working.*was not written"),
    ):
        record(old.target, tmp_path / "answers.parquet")


def test_an_extra_answer_in_a_batch_fails_though_each_row_alone_is_right(tmp_path):
    options = {"protocols": ["v2-rest"], "rows": 4}
    with (
        fake_server(tmp_path, name="old", **options) as old,
        fake_server(tmp_path, "extra_row", name="new", **options) as new,
    ):
        report = run_diff(old.target, new.target)
    assert report.verdict == "fail" and "wrong number of answers" in report.reason
