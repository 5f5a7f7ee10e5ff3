"""Schedules, histograms, sample sizes and the search, none of which needs a server."""

import itertools
import weakref

import numpy as np
import pytest
from hdrh.histogram import HdrHistogram

from harness.errors import HarnessError
from harness.load import Bounds, Fleet, Plan
from harness.load.capacity.search import RateSearch
from harness.load.figures.histogram import Histogram
from harness.load.judging.confidence import samples_needed, supports
from harness.load.schedule import due_times
from harness.objectives import parse_objective


def first(count, *arguments):
    return list(itertools.islice(due_times(*arguments), count))


def test_an_even_schedule_does_not_drift():
    assert first(3001, 300, "even", 0)[::1500] == [0, 5, 10]


def test_poisson_gaps_are_exponential_and_seeded():
    gaps = np.diff(first(20_000, 100, "poisson", 1))
    assert (gaps.mean(), gaps.std()) == pytest.approx((0.01, 0.01), rel=0.03)
    assert first(5, 100, "poisson", 1) == first(5, 100, "poisson", 1) != first(5, 100, "poisson", 2)


@pytest.mark.parametrize("arrivals", ["even", "poisson"])
def test_workers_share_one_schedule(arrivals):
    shares = [time for worker in range(3) for time in first(700, 50, arrivals, 4, worker, 3)]
    assert sorted(shares) == pytest.approx(first(2100, 50, arrivals, 4))


def test_percentiles_keep_three_digits_and_never_flatter():
    seconds = np.random.default_rng(0).lognormal(-3, 2, 20_000).round(6)
    (histogram := Histogram()).record(seconds)
    exact = np.sort(seconds * 1000)[[9_999, 19_799, 19_979, 19_999]]
    ratios = np.array(histogram.at([50, 99, 99.9, 100])) / exact
    assert ((ratios >= 1 - 1e-9) & (ratios <= 1.001)).all()


def test_batches_merge_into_what_the_library_would_record_one_by_one():
    micros = np.random.default_rng(1).integers(0, 5_000_000, 3000)
    encoded, one_by_one = "", HdrHistogram(1, 2**37, 3)
    for part in np.array_split(micros, 4):
        (histogram := Histogram(encoded)).record(part / 1e6)
        encoded = histogram.encoded()
    for value in micros.tolist():
        one_by_one.record_value(value)
    assert list(HdrHistogram.decode(encoded.encode()).counts) == list(one_by_one.counts)


@pytest.mark.parametrize(("over", "needed"), [(0, 299), (1, 473), (5, 1049), (10, 1693)])
def test_samples_needed_for_a_p99_follow_the_exact_binomial(over, needed):
    assert samples_needed(over, 0.01) == needed
    assert not supports(over, needed - 1, 0.01)


def test_large_runs_are_judged_too():
    assert supports(99_000, 10_000_000, 0.01)
    assert not supports(99_990, 10_000_000, 0.01)


def searched(passes, start=50, cap=10_000):
    search, tried = RateSearch(start, cap, 0.1), []
    while (rate := search.next_rate()) is not None:
        search.note(rate, passes(rate, tried.count(rate)))
        tried.append(rate)
        assert len(tried) < 30
    return search, tried


@pytest.mark.parametrize("limit", [1.5, 7, 49, 50, 333, 9000])
def test_the_search_ends_within_its_precision_and_confirms(limit):
    search, tried = searched(lambda rate, _: rate <= limit)
    assert limit / 1.1 <= search.best <= limit
    assert tried.count(search.best) == 2


def test_the_search_never_passes_its_cap():
    search, tried = searched(lambda *_: True, cap=300)
    assert (tried, search.confirmed) == ([50, 100, 200, 300, 300], True)


def test_a_rate_that_passes_only_once_is_not_the_capacity():
    search, _ = searched(lambda rate, before: rate <= (100 if before else 200))
    assert (search.confirmed, 0 < search.best <= 100) == (True, True)


def test_the_search_gives_up_at_one_request_a_second():
    search, tried = searched(lambda *_: False)
    assert (search.best, tried[-1]) == (0, 1)


@pytest.mark.parametrize(
    ("text", "percentile", "bound"),
    [("p99<50ms", 99, 50), ("P99.9 <= 1 s", 99.9, 1000), ("p999<500us", 99.9, 0.5)],
)
def test_objectives_are_read_as_people_write_them(text, percentile, bound):
    objective = parse_objective(text)
    assert (objective.percentile, objective.bound) == (percentile, bound)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Plan(rate=1, concurrency=1), "not both"),
        (lambda: Plan(rate=0), "--rate must be"),
        (lambda: Plan(rate=float("nan")), "--rate must be"),
        (lambda: Plan(concurrency=10**6), "--concurrency must be"),
        (lambda: Plan(concurrency=1, arrivals="poisson"), "needs --rate"),
        (lambda: Plan(rate=1, objectives=("p99<50",)), "not an objective"),
        (lambda: Plan(rate=1, objectives=("errors<0%",)), "never be met"),
        (lambda: Plan(rate=1, duration_s=5, commands=((9, "true"),)), "--run-at must be"),
        (lambda: Fleet(processes=0), "--processes must be"),
        (lambda: Fleet(workers=1, listen="a:b"), "not an address"),
        (lambda: Bounds(step_s=10, max_time_s=5), "--step must be"),
    ],
)
def test_bad_settings_are_named(make, cause):
    with pytest.raises(HarnessError, match=cause):
        make()


def test_a_histogram_is_freed_without_the_collector():
    histogram = Histogram(Histogram().encoded())
    inside = weakref.ref(histogram._hdr)
    del histogram
    assert inside() is None
